//! A test's share of the cluster that `tests/test-cluster` starts.

use std::cell::RefCell;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sched::{CloneFlags, setns};
use serde_json::Value;

use super::Ran;
use super::target::tools_folder;

pub const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/test-cluster");
/// Where pods can reach a listener of the test's own.
pub const OWN_ADDRESS: &str = "10.200.0.1";
pub const NAMESPACE: &str = "proctor-checks";
const MANIFEST: &str = include_str!("../../images/kubernetes/checks.yaml");

pub fn state() -> PathBuf {
    std::env::var_os("PROCTOR_TEST_CLUSTER")
        .unwrap_or_else(|| "/var/tmp/proctor-test-cluster".into())
        .into()
}

/// While it lives, this thread and all that it starts are in the cluster's network.
pub struct Cluster {
    own_network: File,
    /// Shared among the tests, until one needs the cluster to itself.
    turn: File,
    store_label: String,
    namespaces: RefCell<Vec<String>>,
}

impl Cluster {
    pub fn enter(store: &Path) -> Self {
        let turn = File::open(state().join("ready")).unwrap();
        turn.lock_shared().unwrap();
        let own_network = File::open("/proc/thread-self/ns/net").unwrap();
        let first_process = fs::read_to_string(state().join("pid")).unwrap();
        setns(
            File::open(format!("/proc/{}/ns/net", first_process.trim())).unwrap(),
            CloneFlags::CLONE_NEWNET,
        )
        .unwrap();
        // A server proves the network once for many requests, and so do the tests.
        fs::create_dir_all(state().join("memos")).unwrap();
        fs::create_dir(store).unwrap();
        std::os::unix::fs::symlink(state().join("memos"), store.join("clusters")).unwrap();
        let digest = hex::encode(<sha2::Sha256 as sha2::Digest>::digest(
            store.as_os_str().as_encoded_bytes(),
        ));
        Self {
            own_network,
            turn,
            store_label: format!("proctor/store={digest:.16}"),
            namespaces: RefCell::default(),
        }
    }

    /// A script that has kubectl, with every right.
    #[track_caller]
    pub fn admin(&self, script: &str) -> String {
        self.try_admin(script).exits(0).stdout.trim_end().to_owned()
    }

    fn try_admin(&self, script: &str) -> Ran {
        let mut command = Command::new("bash");
        command
            .env_clear()
            .env("KUBECONFIG", state().join("admin.json"))
            .env("HOME", state());
        command.env(
            "PATH",
            format!(
                "{}:/usr/sbin:/usr/bin:/sbin:/bin",
                tools_folder("cluster").join("bin").display()
            ),
        );
        command
            .args(["-euo", "pipefail", "-c", script])
            .output()
            .unwrap()
            .into()
    }

    /// Those that this test's store has made.
    pub fn pods(&self) -> Vec<Value> {
        let url = format!(
            "https://{OWN_ADDRESS}:6443/api/v1/pods?labelSelector={}",
            self.store_label
        );
        let listed = self
            .try_admin(&format!("curl --silent --config ~/curlrc '{url}'"))
            .exits(0);
        listed.json["items"].as_array().unwrap().clone()
    }

    /// A new namespace, as the shipped manifest makes it. The cluster enforces no NetworkPolicy in one whose
    /// `kind` is `unenforced`.
    pub fn namespace(&self, kind: &str) -> String {
        let name = format!("{kind}-{}", fastrand::u32(..));
        self.namespaces.borrow_mut().push(name.clone());
        let manifest = MANIFEST.replace(NAMESPACE, &name);
        self.admin(&format!(
            "kubectl create --filename - <<'END'\n{manifest}\nEND\nkubectl wait --namespace {name} --for create serviceaccount/default"
        ));
        name
    }

    /// Waits for the other tests to leave, and keeps new ones out until this one ends.
    pub fn have_alone(&self) {
        self.turn.unlock().unwrap();
        self.turn.lock().unwrap();
    }

    /// Until the result is dropped.
    pub fn cut_off<'a>(&'a self, node: &'a str) -> impl Drop {
        struct Cut<'a>(&'a Cluster, &'a str);
        impl Drop for Cut<'_> {
            fn drop(&mut self) {
                self.0.try_admin(&format!("ip link set {} up", self.1));
            }
        }
        self.admin(&format!("ip link set {node} down"));
        Cut(self, node)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.try_admin(&format!(
                "kubectl delete pods --all-namespaces --force --selector {}",
                self.store_label
            ));
        }
        for name in self.namespaces.take() {
            self.try_admin(&format!("kubectl delete namespace --wait=false {name}"));
        }
        setns(&self.own_network, CloneFlags::CLONE_NEWNET).unwrap();
    }
}
