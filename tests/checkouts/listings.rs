//! A large tree's folders are listed again only where they have changed.

use crate::support::{SECRET, World};

tests![a_remembered_listing_hides_no_change_and_holds_no_credential];

const CACHE: &str = r#"grep -l 'proctor listing cache' "$PROCTOR_HOME"/caches/*"#;

fn a_remembered_listing_hides_no_change_and_holds_no_credential(world: &World) {
    world.set("REGISTRY_TOKEN", SECRET);
    world.sh(r#"echo '*.log' > .gitignore && mkdir many && cd many && seq 300 | xargs mkdir
        for folder in *; do echo $folder > $folder/file; done; touch 9/ignored.log "10/$REGISTRY_TOKEN.log""#);
    world.commit();
    let settled_capture = || {
        world.sh("sleep 0.06");
        world.capture()
    };
    let mut last = settled_capture();
    assert_ne!(world.stored_files_with("ignored.log"), "");
    assert_eq!(world.stored_files_with(SECRET), "");

    let damage = format!("sed -i s/ignored.log/ignored.lag/ $({CACHE}) && echo 0 > 8/file");
    for change in [
        "touch -r 1 ../../date && touch 1/new && touch -r ../../date 1",
        "mv 2/file 2/renamed",
        "rm 3/file && mkdir 3/file && touch 3/file/inner",
        "rm -r 4",
        "mv 5 away && mv 6 5 && mv away 6",
        ": > ../.gitignore && rm 10/*.log",
        &damage,
    ] {
        world.sh(&format!("cd many && {change}"));
        let now = settled_capture();
        let from_nothing = format!(
            "PROCTOR_HOME=$(mktemp -dp ..) {} --json capture",
            world.binary.display()
        );
        assert!(
            now != last && world.sh(&from_nothing).contains(&now),
            "after {change}"
        );
        last = now;
    }
}
