//! SIGKILL for a server, at random moments from an upload to a prune.

use std::fs::{self, File};
use std::process::Child;

use serde_json::{Value, json};

use super::crashes::Aim;
use super::witness::Witness;
use super::{borrowed, finish, grow_tree, rounds, seeded};
use crate::support::{Ran, World, eventually};

tests![a_server_killed_at_any_moment_keeps_its_promises];

const TEAM: &str = "crew";

/// Dropping it kills it.
struct Server<'a> {
    world: &'a World,
    process: Child,
    url: String,
    token: &'a str,
}

impl<'a> Server<'a> {
    fn start(world: &'a World, token: &'a str) -> Self {
        let log = world.path("server.log");
        let policy = world.policy("[retention]\nsnapshots = '1ms'");
        let mut serve = world.command(&world.binary);
        serve
            .args(["serve", "--listen", "127.0.0.1:0", "--policy", &policy])
            .stderr(File::create(&log).unwrap());
        let mut server = Self {
            world,
            process: serve.spawn().unwrap(),
            url: String::new(),
            token,
        };
        server.url = eventually("the server's address", || {
            let log = fs::read_to_string(&log).unwrap();
            assert!(
                server.process.try_wait().unwrap().is_none(),
                "the server has stopped: {log}"
            );
            let address_in = |line| {
                Some(
                    serde_json::from_str::<Value>(line).ok()?["address"]
                        .as_str()?
                        .to_owned(),
                )
            };
            log.lines()
                .find_map(address_in)
                .map(|address| format!("http://{}", address.trim_start_matches("http://")))
        });
        server
    }

    fn client(&self, arguments: &[&str]) -> Child {
        let mut client = self.world.command(&self.world.binary);
        client
            .env("PROCTOR_HOME", self.world.path("client"))
            .env("PROCTOR_SERVER", &self.url);
        client
            .env("PROCTOR_TOKEN", self.token)
            .arg("--json")
            .args(arguments);
        client
            .stdout(std::process::Stdio::piped())
            .stderr(std::process::Stdio::piped())
            .spawn()
            .unwrap()
    }

    fn ask(&self, arguments: &[&str]) -> Ran {
        finish(self.client(arguments))
    }

    /// Once this is answered, the server owes the run, with nobody waiting for it.
    fn order_run(&self, id: &str) {
        let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        let order = agent.post(format!(
            "{}/api/v1/teams/{TEAM}/requests/{id}/run",
            self.url
        ));
        let order = order
            .header("authorization", format!("Bearer {}", self.token))
            .content_type("application/json");
        order.send(json!({}).to_string()).unwrap();
    }
}

impl Drop for Server<'_> {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn a_server_killed_at_any_moment_keeps_its_promises(world: &World) {
    grow_tree(world);
    let created = world
        .plain(&[
            "token",
            "create",
            "--team",
            TEAM,
            "--name",
            "ann",
            "--role",
            "requester",
        ])
        .exits(0);
    let token = created.stdout.trim();
    let mut witness = Witness::new(world, Some(TEAM));
    let mut random = seeded();
    let mut aims = [Aim::new(world); 2];
    let prune_marker = format!(r#""$PROCTOR_HOME/teams/{TEAM}/pruned""#);
    let mut server = Server::start(world, token);
    let first = server.ask(&[&["run"], &*borrowed(&witness.new_work())].concat());
    witness.hear(&first.exits(1).json);
    for _ in 0..rounds(26) {
        let work = witness.new_work();
        let is_ordered = random.bool();
        let mut client = if is_ordered {
            let snapshot = server.ask(&["capture"]).exits(0).id();
            let created = server.ask(
                &[
                    &["request", "create", "--snapshot", &snapshot],
                    &*borrowed(&work),
                ]
                .concat(),
            );
            witness.hear(&created.json);
            // A prune is then due when the run ends.
            world.sh(&format!("touch -d '2 days ago' {prune_marker}"));
            server.order_run(&created.id());
            server.client(&["logs", &created.id(), "--check", "3", "--follow"])
        } else {
            server.client(&[&["run"], &*borrowed(&work)].concat())
        };
        aims[usize::from(is_ordered)].wait(&mut client, &mut random);
        drop(server);
        client.kill().unwrap();
        witness.hear(&finish(client).json);
        world.sh(&format!("touch {prune_marker}"));

        // A restart alone must do, so half of the time nothing else opens the store first.
        if random.bool() {
            witness.audit();
        }
        server = Server::start(world, token);
        eventually("the promised runs", || {
            let listed = server.ask(&["list"]).exits(0);
            listed.json["requests"]
                .as_array()
                .unwrap()
                .iter()
                .all(|one| one["state"] == "settled")
                .then_some(())
        });
        drop(server);
        assert_eq!(witness.audit(), [""; 0]);
        server = Server::start(world, token);
    }
    let last = server.ask(&[&["run"], &*borrowed(&witness.new_work())].concat());
    witness.hear(&last.outcomes(&["succeeded", "failed", "timed_out"]).json);
    drop(server);
    world.proctor(&["list"]).exits(0);
    witness.audit();
}
