//! What a running sandbox holds that no folder on the disk shows: memory, and files without a name.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Seek as _};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use super::usage::{Pause, Usage};
use crate::sandbox::headroom::Holding;
use crate::sandbox::native::protocol::{receive_file, receive_optional_file, send_file};
use crate::sandbox::{field, paths_in};

/// The kernel's flag for a process that has forked and not executed, and so shares pages with its parent.
const PF_FORKNOEXEC: u64 = 0x40;
/// The kernel memory behind a file in a tmpfs.
pub const BYTES_PER_INODE: u64 = 1024;
/// Pipes and sockets hold kernel memory that only a cgroup counts. This many may hold tens of mebibytes.
const MANY_BUFFERS: usize = 256;
const DELETED: &str = " (deleted)";

/// The supervisor's handles on the inside of its sandbox.
pub struct View {
    proc: OwnedFd,
    shm: File,
    /// The list of System V segments, which belongs to the IPC namespace of whoever opened it.
    segments: Option<File>,
}

/// Files that live on only because a process has them open or mapped.
#[derive(Default)]
struct Nameless {
    /// Bytes, by device and inode.
    on_disk: BTreeMap<(u64, u64), u64>,
    in_memory: BTreeMap<(u64, u64), u64>,
    buffers: usize,
    may_be_more_on_disk: bool,
    may_be_more_in_memory: bool,
}

impl View {
    /// For `init`, once the file system is built.
    pub fn send(supervisor: &UnixStream) -> io::Result<()> {
        let files = [
            Some(File::open("/proc")?),
            Some(File::open("/dev/shm")?),
            File::open("/proc/sysvipc/shm").ok(),
        ];
        files
            .iter()
            .try_for_each(|file| send_file(supervisor, file.as_ref().map(AsFd::as_fd)))
    }

    pub fn receive(init: &UnixStream) -> io::Result<Self> {
        Ok(Self {
            proc: receive_file(init)?,
            shm: receive_file(init)?.into(),
            segments: receive_optional_file(init)?.map(File::from),
        })
    }

    /// For a check without a cgroup.
    pub(super) fn memory(&self, pause: Pause) -> Holding {
        let mut private = 0;
        let mut mapped = 0;
        for process in self.processes().take_while(|_| pause()) {
            let pages = Pages::of(&process);
            private += pages.private;
            mapped += pages.shared;
        }
        let nameless = self.nameless(pause);
        let files =
            self.shm_bytes() + self.segment_bytes() + nameless.in_memory.values().sum::<u64>();
        let is_partial = nameless.may_be_more_in_memory || nameless.buffers > MANY_BUFFERS;
        // What is mapped is mostly those same files.
        Holding {
            amount: private + files.max(mapped),
            is_partial,
        }
    }

    pub(super) fn unlinked_files(&self, pause: Pause) -> Usage {
        let nameless = self.nameless(pause);
        Usage {
            bytes: nameless.on_disk.values().sum(),
            inodes: nameless.on_disk.len() as u64,
            is_partial: nameless.may_be_more_on_disk,
        }
    }

    /// The folder of one live thread of each of the check's processes. A process outlives its first thread.
    fn processes(&self) -> impl Iterator<Item = PathBuf> {
        let is_of_check = |folder: &PathBuf| {
            folder
                .file_name()
                .and_then(|name| name.to_str()?.parse::<u32>().ok())
                .is_some_and(|id| id != 1)
        };
        let has_memory = |thread: &PathBuf| {
            fs::read_to_string(thread.join("statm")).is_ok_and(|sizes| !sizes.starts_with("0 "))
        };
        paths_in(format!("/proc/self/fd/{}", self.proc.as_raw_fd()).as_ref())
            .filter(is_of_check)
            .filter_map(move |process| paths_in(&process.join("task")).find(has_memory))
    }

    fn shm_bytes(&self) -> u64 {
        rustix::fs::fstatvfs(&self.shm).map_or(0, |shm| {
            (shm.f_blocks - shm.f_bfree) * shm.f_frsize
                + (shm.f_files - shm.f_ffree) * BYTES_PER_INODE
        })
    }

    fn segment_bytes(&self) -> u64 {
        let table = self
            .segments
            .as_ref()
            .and_then(|mut file| file.rewind().and_then(|()| io::read_to_string(file)).ok());
        // The last two columns are the bytes in memory and in swap.
        let sizes = table
            .iter()
            .flat_map(|table| table.lines())
            .flat_map(|row| row.split_whitespace().rev().take(2));
        sizes.filter_map(|size| size.parse::<u64>().ok()).sum()
    }

    fn nameless(&self, pause: Pause) -> Nameless {
        let mut nameless = Nameless::default();
        let shm = self.shm.metadata().map_or(0, |shm| shm.dev());
        let processes: Vec<_> = self.processes().take_while(|_| pause()).collect();
        for process in processes.iter().take_while(|_| pause()) {
            nameless.add_open_files(process, shm);
        }
        let open = nameless
            .on_disk
            .keys()
            .chain(nameless.in_memory.keys())
            .map(|(_, inode)| *inode)
            .collect();
        for process in processes.iter().take_while(|_| pause()) {
            nameless.add_mappings(process, &open);
        }
        nameless
    }
}

impl Nameless {
    fn add_open_files(&mut self, process: &Path, shm: u64) {
        let files = match fs::read_dir(process.join("fd")) {
            Ok(files) => files,
            // An undumpable process is closed to an ordinary user.
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
                return self.suspect_both();
            }
            Err(_) => return,
        };
        for file in files.flatten() {
            let Ok(found) = fs::metadata(file.path()) else {
                continue;
            };
            self.buffers +=
                usize::from(found.file_type().is_socket() || found.file_type().is_fifo());
            if found.file_type().is_socket() {
                // Descriptors that were sent and not yet received belong to no process.
                let details = fs::read_to_string(process.join("fdinfo").join(file.file_name()))
                    .unwrap_or_default();
                if field(&details, "scm_fds:").is_some_and(|count| count > 0) {
                    self.suspect_both();
                }
            } else if found.nlink() == 0 && found.dev() != shm {
                let is_memfd = fs::read_link(file.path())
                    .is_ok_and(|name| name.as_os_str().as_encoded_bytes().starts_with(b"/memfd:"));
                let files = if is_memfd {
                    &mut self.in_memory
                } else {
                    &mut self.on_disk
                };
                files.insert((found.dev(), found.ino()), found.blocks() * 512);
            }
        }
    }

    /// A mapping of one page keeps a whole file alive, and does not tell its size.
    fn add_mappings(&mut self, process: &Path, open: &BTreeSet<u64>) {
        let maps = fs::read(process.join("maps")).unwrap_or_default();
        for line in String::from_utf8_lossy(&maps)
            .lines()
            .filter(|line| line.ends_with(DELETED))
        {
            let mut words = line.split_whitespace().skip(4);
            let is_counted = words
                .next()
                .and_then(|inode| inode.parse().ok())
                .is_some_and(|inode| open.contains(&inode));
            match words.next().unwrap_or_default() {
                name if is_counted
                    || name.starts_with("/dev/shm/")
                    || name.starts_with("/SYSV") => {}
                name if name.starts_with("/memfd:") || name == "/dev/zero" => {
                    self.may_be_more_in_memory = true
                }
                _ => self.may_be_more_on_disk = true,
            }
        }
    }

    fn suspect_both(&mut self) {
        self.may_be_more_on_disk = true;
        self.may_be_more_in_memory = true;
    }
}

/// The bytes of one process's memory that no file on a disk stands behind.
struct Pages {
    private: u64,
    shared: u64,
}

impl Pages {
    fn of(process: &Path) -> Self {
        let read = |name| {
            String::from_utf8_lossy(&fs::read(process.join(name)).unwrap_or_default()).into_owned()
        };
        let bytes = |text: &str, names: &[&str]| {
            names
                .iter()
                .filter_map(|name| field(text, name))
                .sum::<u64>()
                << 10
        };
        let status = read("status");
        let tables = bytes(&status, &["VmPTE:"]);
        let flags = read("stat")
            .rsplit_once(')')
            .and_then(|(_, rest)| rest.split_whitespace().nth(6)?.parse::<u64>().ok());
        // Working out a process's share of its pages walks them all, so it is done only where they may be shared.
        let shares = if flags.is_some_and(|flags| flags & PF_FORKNOEXEC != 0) {
            read("smaps_rollup")
        } else {
            String::new()
        };
        if shares.is_empty() {
            Self {
                private: tables + bytes(&status, &["RssAnon:", "VmSwap:"]),
                shared: bytes(&status, &["RssShmem:"]),
            }
        } else {
            Self {
                private: tables + bytes(&shares, &["Pss_Anon:", "SwapPss:"]),
                shared: bytes(&shares, &["Pss_Shmem:"]),
            }
        }
    }
}
