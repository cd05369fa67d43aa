//! Keys that proctor cannot read, in a real SoftHSM and a real Vault.

pub mod in_a_token;
pub mod in_vault;
pub mod outages;
mod vault;

use super::{export_request, verify};
use crate::support::World;

/// Signs a receipt, a remark, a checkpoint and a manifest, and verifies them under the key in `../expected.pem`.
fn signs_everything(world: &World) -> String {
    let id = world.run(&["true", "--again"]).passes().id();
    world.sh(&format!(
        "PROCTOR_USER=pat ../../proctor accept {id} --reason Read"
    ));
    export_request(world, &id);
    assert_eq!(world.sh("cat ../key.pem"), world.sh("cat ../expected.pem"));
    verify(world, &[]).has("/remarks/status", "ok").exits(0);
    assert_eq!(world.stored_files_with("PRIVATE KEY"), "");
    id
}

/// Neither the variables, nor the file, nor the value by chance.
fn keeps_from_checks(world: &World, secret: &str, file: &str) {
    let (head, tail) = secret.split_at(4);
    let prying = format!("env; cat {file} /proc/*/environ; printf '%s%s\\n' '{head}' '{tail}'");
    world.run(&[&prying]).never_says(secret).passes();
    world
        .run(&["true", "--env", &format!("COPY={secret}")])
        .refused("protected_credential")
        .never_says(secret);
    assert_eq!(world.stored_files_with(secret), "");
}
