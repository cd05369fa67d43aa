//! Witnesses: `proctor witness`, and a server that sends it checkpoints.

pub mod following;
pub mod protocol;

use std::cell::RefCell;
use std::fs::{self, File};
use std::process::Child;

use serde_json::Value;

use crate::support::{Ran, World, eventually};

/// A `proctor witness serve` that belongs to one test. It follows the keys in `../followed.pem`.
struct Witness<'a> {
    world: &'a World,
    name: &'static str,
    key: String,
    address: String,
    process: RefCell<Option<Child>>,
}

impl<'a> Witness<'a> {
    fn start(world: &'a World, name: &'static str, arguments: &[&str]) -> Self {
        let made = world.plain(&[
            "witness",
            "key",
            "--state",
            &world.path(name),
            "--name",
            name,
        ]);
        let mut witness = Self {
            world,
            name,
            key: made.exits(0).stdout.trim().to_owned(),
            address: "127.0.0.1:0".to_owned(),
            process: RefCell::new(None),
        };
        witness.address = witness.restart(arguments);
        witness
    }

    /// Returns the address that it listens on.
    fn restart(&self, arguments: &[&str]) -> String {
        self.kill();
        let log = self.world.path(&format!("{}.log", self.name));
        let mut command = self.world.command(&self.world.binary);
        command
            .args(["witness", "serve", "--state", &self.world.path(self.name)])
            .args(["--listen", &self.address, "--key", "../followed.pem"])
            .args(arguments)
            .stderr(File::create(&log).unwrap());
        *self.process.borrow_mut() = Some(command.spawn().unwrap());
        eventually("the witness", || {
            let log = fs::read_to_string(&log).unwrap();
            assert!(!log.contains("Remedy"), "{log}");
            let first: Value = serde_json::from_str(log.lines().next()?).ok()?;
            assert_eq!(first["key"], self.key);
            Some(first["address"].as_str()?.to_owned())
        })
    }

    fn kill(&self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// Its entry in `witnesses.toml`.
    fn entry(&self) -> String {
        entry(&self.address, &self.key)
    }

    fn status(&self) -> Ran {
        let state = self.world.path(self.name);
        self.world
            .proctor(&["witness", "status", "--state", &state])
    }

    fn causes(&self) -> Vec<String> {
        let status = self.status();
        let refusals = status.json["refusals"].as_array().unwrap().iter();
        let mut causes =
            Vec::from_iter(refusals.map(|one| one["cause"].as_str().unwrap().to_owned()));
        causes.dedup();
        causes
    }
}

impl Drop for Witness<'_> {
    fn drop(&mut self) {
        self.kill();
    }
}

fn entry(address: &str, key: &str) -> String {
    format!("[[witness]]\nurl = 'http://{address}'\nkey = '{key}'\n")
}

fn publish_keys(world: &World) {
    let keys = world.plain(&["key", "show", "--all"]).exits(0).stdout;
    world.write("../followed.new", keys);
    world.sh("mv ../followed.new ../followed.pem");
}
