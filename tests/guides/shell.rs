//! One shell that takes a guide's commands in turn, and keeps its folder, its variables and its jobs between them.

use std::fs;
use std::io::Write as _;
use std::os::unix::process::CommandExt as _;
use std::process::{Child, Stdio};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::transcript::as_shown;
use crate::support::{World, eventually};

pub struct Shell<'a> {
    world: &'a World,
    process: Child,
}

impl<'a> Shell<'a> {
    pub fn start(world: &'a World) -> Self {
        let process = world
            .command("bash")
            .stdin(Stdio::piped())
            .process_group(0)
            .spawn()
            .unwrap();
        Self { world, process }
    }

    /// Returns the output and the exit status, as a page would show them.
    pub fn run(&mut self, command: &str) -> String {
        let script = self.world.path(&format!("steps/{}", fastrand::u64(..)));
        self.world.write(&script, format!("{command}\n"));
        // Files, since a server in the background would hold a pipe open.
        let input = self.process.stdin.as_mut().unwrap();
        writeln!(
            input,
            ". {script} </dev/null >{script}.output 2>&1; echo $? >{script}.status"
        )
        .unwrap();
        let status = eventually(&format!("`{command}` to end"), || {
            fs::read_to_string(format!("{script}.status"))
                .ok()?
                .strip_suffix('\n')?
                .parse()
                .ok()
        });
        as_shown(
            &fs::read_to_string(format!("{script}.output")).unwrap(),
            status,
        )
    }
}

impl Drop for Shell<'_> {
    /// The group holds the shell, and any server that a failed guide had yet to stop.
    fn drop(&mut self) {
        let _ = killpg(
            Pid::from_raw(self.process.id().cast_signed()),
            Signal::SIGKILL,
        );
        let _ = self.process.wait();
    }
}
