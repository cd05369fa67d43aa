//! What proctor asks of an engine when nobody has chosen anything.

use std::io::{Read as _, Write as _};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Mutex};

use crate::support::World;

tests![
    each_call_names_a_version_that_the_engine_speaks,
    a_check_has_a_memory_limit_that_is_no_part_of_its_environment
];

/// Passes everything on to the engine, and keeps what clients have sent.
fn start_tap(world: &World) -> Arc<Mutex<Vec<u8>>> {
    let engine = world
        .target
        .engine()
        .unwrap()
        .strip_prefix("unix://")
        .unwrap()
        .to_owned();
    let listener = UnixListener::bind(world.path("tap.sock")).unwrap();
    let sent = Arc::new(Mutex::new(Vec::new()));
    let shared = sent.clone();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut server = UnixStream::connect(&engine).unwrap();
            let [mut to_client, mut from_server] =
                [&client, &server].map(|end| end.try_clone().unwrap());
            std::thread::spawn(move || {
                (
                    std::io::copy(&mut from_server, &mut to_client),
                    to_client.shutdown(Shutdown::Both),
                )
            });
            let sent = shared.clone();
            std::thread::spawn(move || {
                let mut chunk = [0; 4096];
                while let Ok(count @ 1..) = client.read(&mut chunk) {
                    sent.lock()
                        .unwrap()
                        .extend([b"\n", &chunk[..count]].concat());
                    let _ = server.write_all(&chunk[..count]);
                }
                server.shutdown(Shutdown::Write)
            });
        }
    });
    sent
}

fn each_call_names_a_version_that_the_engine_speaks(world: &World) {
    let newest = world.sh("docker version --format '{{.Server.APIVersion}}'");
    let sent = start_tap(world);
    world.set("DOCKER_HOST", &format!("unix://{}", world.path("tap.sock")));
    world.run(&["touch new"]).passes();
    let sent = String::from_utf8_lossy(&sent.lock().unwrap()).into_owned();
    let paths = sent
        .lines()
        .filter_map(|line| line.strip_suffix(" HTTP/1.1")?.split(' ').nth(1));
    let paths: Vec<_> = paths.filter(|path| *path != "/_ping").collect();
    let prefix = format!("/v{}/", newest.as_str().min("1.53"));
    assert!(
        paths.len() > 5 && paths.iter().all(|path| path.starts_with(&prefix)),
        "{paths:#?}"
    );
}

fn a_check_has_a_memory_limit_that_is_no_part_of_its_environment(world: &World) {
    let machine: u64 = world
        .sh("docker info --format '{{.MemTotal}}'")
        .parse()
        .unwrap();
    let ran = world
        .run(&["cd /sys/fs/cgroup; cat memory.max 2>/dev/null || cat memory/memory.limit_in_bytes"])
        .passes();
    let limit: u64 = ran.tail().trim().parse().unwrap();
    assert!(
        (machine / 2..=machine / 8 * 7).contains(&limit),
        "{limit} of {machine}"
    );
    ran.has("/environment/enforced/memory", limit)
        .has("/environment/limits/memory", ());
}
