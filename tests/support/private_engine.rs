//! An engine that belongs to one test, which may therefore kill it, or fill its small disk.

use std::cell::RefCell;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::target::{IMAGE, tools_folder};
use super::{Ran, Target, eventually};

pub const DISK_MEBIBYTES: u64 = 512;
const SEARCH_PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";

pub struct PrivateEngine {
    target: Target,
    has_containerd_store: bool,
    folder: PathBuf,
    daemon: RefCell<Option<Child>>,
    /// Docker's own, which would otherwise use the machine's.
    containerd: Option<Child>,
}

impl PrivateEngine {
    pub fn start(target: Target, root: &Path) -> Self {
        Self::start_in(root.join("e"), target, false)
    }

    /// The newer Docker that `tests/tools/engines` installs.
    pub fn start_with_containerd_store(root: &Path) -> Self {
        Self::start_in(root.join("e"), Target::OwnDocker, true)
    }

    fn start_in(folder: PathBuf, target: Target, has_containerd_store: bool) -> Self {
        fs::create_dir(&folder).unwrap();
        let mut settings = json!({ "runtimes": { "runsc": { "path": "runsc", "runtimeArgs": ["--network=none"] } } });
        if has_containerd_store {
            settings["features"] = json!({ "containerd-snapshotter": true });
        } else {
            settings["storage-driver"] = json!("vfs");
        }
        fs::write(folder.join("daemon.json"), settings.to_string()).unwrap();
        fs::write(
            folder.join("containerd.toml"),
            "version = 2\ndisabled_plugins = [\"io.containerd.grpc.v1.cri\"]\n",
        )
        .unwrap();
        fs::write(
            folder.join("containers.conf"),
            include_str!("../fixtures/containers.conf"),
        )
        .unwrap();
        fs::write(
            folder.join("registries.conf"),
            "[[registry]]\nlocation = \"127.0.0.1\"\ninsecure = true\n",
        )
        .unwrap();
        let mut engine = Self {
            target,
            has_containerd_store,
            folder,
            daemon: RefCell::new(None),
            containerd: None,
        };
        let mount = format!(
            "sh -c 'cd $E && truncate -s {DISK_MEBIBYTES}M disk && mkfs.ext4 -q -m 0 -N 8192 disk && mkdir data && mount -o loop disk data'"
        );
        assert!(
            engine.launch(&mount).wait().unwrap().success(),
            "the engine's disk could not be mounted"
        );
        if target == Target::OwnDocker {
            engine.containerd = Some(
                engine.launch("containerd --config $E/containerd.toml --root $E/cr --state $E/cs --address $E/c.sock"),
            );
            eventually("containerd", || {
                engine.folder.join("c.sock").exists().then_some(())
            });
        }
        engine.restart();
        let copy = format!(
            "from=$(docker -H {0} create {IMAGE} true) && docker -H {0} export $from | docker -H {1} import - {IMAGE} && docker -H {0} rm $from",
            target.engine().unwrap(),
            engine.address()
        );
        Ran::from(Command::new("sh").args(["-c", &copy]).output().unwrap()).exits(0);
        engine
    }

    pub fn address(&self) -> String {
        format!("unix://{}/api.sock", self.folder.display())
    }

    /// The file system that holds its images and volumes.
    pub fn disk(&self) -> PathBuf {
        self.folder.join("data")
    }

    fn launch(&self, command: &str) -> Child {
        let log = File::options()
            .append(true)
            .create(true)
            .open(self.folder.join("log"))
            .unwrap();
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &format!("exec {command}")])
            .env_clear()
            .env("PATH", SEARCH_PATH);
        if self.has_containerd_store {
            shell.env(
                "PATH",
                format!(
                    "{}:{SEARCH_PATH}",
                    tools_folder("engines").join("bin").display()
                ),
            );
        }
        shell.env("E", &self.folder).env("HOME", &self.folder);
        shell
            .env("CONTAINERS_CONF", self.folder.join("containers.conf"))
            .env(
                "CONTAINERS_REGISTRIES_CONF",
                self.folder.join("registries.conf"),
            );
        shell
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap()
    }

    pub fn restart(&self) {
        let _ = fs::remove_file(self.folder.join("pid"));
        *self.daemon.borrow_mut() = Some(self.launch(match self.target {
            Target::OwnDocker => {
                "dockerd --config-file $E/daemon.json --iptables=false --ip6tables=false --bridge=none --ip-forward=false \
                 --ip-masq=false --containerd $E/c.sock --data-root $E/data --exec-root $E/run \
                 --pidfile $E/pid -H unix://$E/api.sock"
            }
            _ => {
                "podman --root $E/data --runroot $E/run --tmpdir $E/tmp --storage-driver vfs system service -t 0 unix://$E/api.sock"
            }
        }));
        eventually("the private engine", || {
            self.docker("version").status.success().then_some(())
        });
    }

    fn docker(&self, arguments: &str) -> std::process::Output {
        Command::new("sh")
            .args(["-c", &format!("docker {arguments}")])
            .env("DOCKER_HOST", self.address())
            .output()
            .unwrap()
    }

    pub fn kill(&self) {
        stop(self.daemon.take(), Signal::SIGKILL);
    }
}

fn stop(process: Option<Child>, signal: Signal) {
    if let Some(mut process) = process {
        let _ = kill(Pid::from_raw(process.id().cast_signed()), signal);
        let _ = process.wait();
    }
}

impl Drop for PrivateEngine {
    fn drop(&mut self) {
        self.docker("rm --force $(docker ps --all --quiet)");
        stop(self.daemon.take(), Signal::SIGTERM);
        stop(self.containerd.take(), Signal::SIGTERM);
        // A killed engine leaves mounts behind, and the folder cannot go until they do.
        let mounts = fs::read_to_string("/proc/self/mounts").unwrap();
        for mount in mounts
            .lines()
            .rev()
            .filter_map(|line| line.split(' ').nth(1))
            .filter(|mount| Path::new(mount).starts_with(&self.folder))
        {
            let _ = nix::mount::umount2(mount, nix::mount::MntFlags::MNT_DETACH);
        }
    }
}
