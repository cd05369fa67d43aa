//! A native step's own files become its layer's cached copy.

use crate::support::World;

tests![
    a_layer_is_the_same_whether_it_was_adopted_or_unpacked,
    an_edit_to_an_adopted_layer_is_never_tested,
];

const PASSWORD: &str = "hunter-of-the-second-kind";
/// All that a stored tree cannot hold.
const ODDITIES: &str = r#"mkdir -p deps/empty deps/locked spare && cd deps
seq 9 > plain && ls -i plain > inode && echo 1 > one.py && touch -d @1000000 one.py
echo 2 > setuid && chmod 4711 setuid
echo 3 > locked/secret && chmod 0 locked/secret && chmod 100 locked
echo 4 > first && ln first second && ln first ../spare/third
echo 5 > build-script-a && chmod +x build-script-a && ln build-script-a build_script_a
mkfifo pipe && ln -s plain link
python3 -c 'import os; [os.setxattr(path, "user.note", b"x") for path in ("plain", "empty")]'"#;
const DESCRIBE: &str = r#"find deps ! -type l -printf '%p %y %m %n %U %T@\n' -o -printf '%p %l\n' | sort
cat deps/locked/secret deps/second deps/link
find deps -samefile deps/first -o -samefile deps/build-script-a | sort
python3 -c 'import os; print(os.listxattr("deps/plain"), os.listxattr("deps/empty"))'
ls"#;

fn declare(world: &World, script: &str) {
    let table = format!(
        "[setup]\ncommand = '''{script} '''\ninputs = []\noutputs = ['/deps']\nnetwork = false"
    );
    world.write("proctor.toml", table);
}

fn a_layer_is_the_same_whether_it_was_adopted_or_unpacked(world: &World) {
    let (start, end) = PASSWORD.split_at(5);
    declare(
        world,
        &format!("{ODDITIES}\necho _authToken={start}\"{end}\" > .npmrc"),
    );
    let adopted = world.run(&[DESCRIBE]).passes();
    let is_the_steps_own =
        r#"cd "$PROCTOR_HOME"/bases/*-setup/*/tree/deps && ls -i plain | cmp - inode"#;
    world.sh(is_the_steps_own);
    assert_eq!(world.stored_files_with(PASSWORD), "");
    world.proctor(&["store", "check"]).exits(0);

    world.sh(r#"rm -r "$PROCTOR_HOME"/bases"#);
    let unpacked = world.run(&[DESCRIBE, "--again"]).passes();
    assert_eq!(adopted.tail(), unpacked.tail());
    assert!(adopted.tail().contains("deps/setuid f 755"), "{adopted}");
}

fn an_edit_to_an_adopted_layer_is_never_tested(world: &World) {
    declare(world, "mkdir deps && echo 1 > deps/number");
    let run = || world.run(&["cat deps/number", "--again"]);
    assert_eq!(run().passes().tail(), "1\n");
    world.sh(r#"cd "$PROCTOR_HOME"/bases/*-setup/*/tree && echo 2 > deps/number"#);
    assert_eq!(run().passes().tail(), "1\n");
}
