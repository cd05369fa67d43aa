//! A small file system under the store, which only this thread and its children see.

use std::fs::{self, File};
use std::io::Write as _;
use std::path::PathBuf;
use std::process::Command;

use nix::sched::{CloneFlags, setns, unshare};

use crate::support::{Ran, World};

pub const SIZE: u64 = 32 << 20;

pub struct SmallDisk {
    folder: PathBuf,
    earlier_mounts: File,
    earlier_folder: PathBuf,
}

impl SmallDisk {
    pub fn mount(world: &World) -> Self {
        let earlier_mounts = File::open("/proc/thread-self/ns/mnt");
        let earlier_folder = std::env::current_dir();
        let earlier_mounts = earlier_mounts.unwrap();
        let earlier_folder = earlier_folder.unwrap();
        unshare(CloneFlags::CLONE_NEWNS).unwrap();
        let disk = Self {
            folder: world.store.clone(),
            earlier_mounts,
            earlier_folder,
        };
        let script = format!(
            "mount --make-rslave / && mkdir store && truncate -s {SIZE} disk && mkfs.ext4 -q -m 0 -b 4096 disk &&
             mount -o loop disk store && rmdir store/lost+found && chown --reference . store"
        );
        Ran::from(
            Command::new("sh")
                .args(["-c", &script])
                .current_dir(&world.root)
                .output()
                .unwrap(),
        )
        .exits(0);
        assert!(disk.room() < SIZE);
        disk
    }

    pub fn room(&self) -> u64 {
        let found = rustix::fs::statvfs(&self.folder).unwrap();
        found.f_bavail * found.f_frsize
    }

    pub fn fill_but_for(&self, bytes: u64) {
        let mut ballast = File::create(self.folder.join("ballast")).unwrap();
        // Writing back frees what the file system had set aside for it.
        for block in [1 << 20, 4096, 4096] {
            while ballast.write_all(&vec![0; block]).is_ok() {}
            rustix::fs::syncfs(&ballast).unwrap();
        }
        ballast
            .set_len(ballast.metadata().unwrap().len() - bytes)
            .unwrap();
        rustix::fs::syncfs(&ballast).unwrap();
    }

    pub fn make_room(&self) {
        fs::remove_file(self.folder.join("ballast")).unwrap();
    }
}

impl Drop for SmallDisk {
    /// The mount and its loop device go with the namespace.
    fn drop(&mut self) {
        setns(&self.earlier_mounts, CloneFlags::CLONE_NEWNS).unwrap();
        std::env::set_current_dir(&self.earlier_folder).unwrap();
    }
}
