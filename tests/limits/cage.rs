//! A memory cgroup that stands for a small machine, so that a hog which proctor fails to stop harms nothing.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use crate::support::{World, eventually};

pub const SIZE: u64 = 256 << 20;

pub struct Cage {
    folder: PathBuf,
    is_v1: bool,
}

impl Cage {
    pub fn new() -> Self {
        let own = fs::read_to_string("/proc/self/cgroup").unwrap();
        let v1 = own
            .lines()
            .find_map(|line| line.split_once(":memory:/"))
            .map(|(_, path)| path);
        let parent = v1.map_or("/sys/fs/cgroup".into(), |path| {
            Path::new("/sys/fs/cgroup/memory").join(path)
        });
        let cage = Self {
            folder: parent.join(format!("proctor-test-{}", fastrand::u64(..))),
            is_v1: v1.is_some(),
        };
        fs::create_dir(&cage.folder).unwrap();
        let limit = cage.folder.join(if cage.is_v1 {
            "memory.limit_in_bytes"
        } else {
            "memory.max"
        });
        fs::write(&limit, SIZE.to_string()).unwrap();
        assert_eq!(fs::read_to_string(limit).unwrap().trim(), SIZE.to_string());
        cage
    }

    /// The program starts only once it is inside.
    pub fn spawn(&self, world: &World, program: &Path, arguments: &[&str]) -> Child {
        // Its pages in the file cache are then not the cage's.
        fs::read(program).unwrap();
        let mut command = world.command("sh");
        command
            .args(["-c", r#"read -r _; exec "$@""#, "sh"])
            .arg(program)
            .args(arguments);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        fs::write(self.folder.join("cgroup.procs"), child.id().to_string()).unwrap();
        drop(child.stdin.take());
        child
    }

    pub fn spawn_run(&self, world: &World, arguments: &[&str]) -> Child {
        self.spawn(
            world,
            &world.binary,
            &[&["--json", "run"], arguments].concat(),
        )
    }

    #[track_caller]
    pub fn assert_it_was_never_full(&self) {
        let file = if self.is_v1 {
            "memory.max_usage_in_bytes"
        } else {
            "memory.peak"
        };
        let peak: u64 = fs::read_to_string(self.folder.join(file))
            .unwrap()
            .trim()
            .parse()
            .unwrap();
        assert!(peak < SIZE, "all of the memory was taken");
    }
}

impl Drop for Cage {
    /// It cannot be removed while proctor has left a process or a cgroup in it.
    fn drop(&mut self) {
        if std::thread::panicking() {
            let _ = fs::remove_dir(&self.folder);
        } else {
            eventually("the cage to empty", || fs::remove_dir(&self.folder).ok());
        }
    }
}
