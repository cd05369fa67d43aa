//! Images from a registry that needs a login.

use std::process::Stdio;

use crate::support::{SECRET, World, eventually};

tests![an_image_is_pulled_with_the_clients_login_which_no_check_sees];

fn an_image_is_pulled_with_the_clients_login_which_no_check_sees(world: &World) {
    let address = world.listener().local_addr().unwrap();
    let root = world.root.display();
    world.sh(&format!(
        "htpasswd -Bbc {root}/users me {SECRET} 2>/dev/null"
    ));
    let settings = format!("version: 0.1\nstorage: {{filesystem: {{rootdirectory: {root}/images}}}}\nhttp: {{addr: '{address}'}}
auth: {{htpasswd: {{realm: test, path: {root}/users}}}}\n");
    world.write("../registry.yml", settings);
    let mut registry = world.command("timeout");
    registry.args(["120", "docker-registry", "serve", "../registry.yml"]);
    let mut registry = registry
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    eventually("the registry", || {
        std::net::TcpStream::connect(address).ok()
    });

    let image = format!("{address}/team/tests:1");
    let own = world.derive_image("true", "ENV PATH=/bin");
    world.sh(&format!(
        "docker save {own} > ../image.tar && docker rmi {own} &&
        skopeo copy -q --dest-tls-verify=false --dest-creds me:{SECRET} docker-archive:../image.tar docker://{image}"
    ));
    let run = || world.proctor(&["run", "env && ls -a ~", "--image", &image]);
    run().refused("image_unavailable").says("docker login");
    world.sh(&format!(
        r#"mkdir ~/.docker && echo '{{"auths": {{"{address}": {{"auth": "'$(printf me:{SECRET} | base64)'"}}}}}}' > ~/.docker/config.json"#
    ));
    run().outcomes(&["succeeded"]).never_says(SECRET);
    assert_eq!(world.stored_files_with(SECRET), "");
    world.sh(&format!("kill {}", registry.id()));
    registry.wait().unwrap();
}
