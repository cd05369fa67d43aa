//! A project, a store, and a backend that acts its commands out.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::model::{
    BackendKind, BlockerCode, CheckDraft, Command, Ending, Environment, EnvironmentSpec, Error,
    Exit, IdPrefix, Identity, Outcome, Result, Stream,
};
use crate::receipt::{Keyring, PublicKey, Signer, SigningKey};
use crate::sandbox::{Backend, Backends, Plan, Ran, RunContext};
use crate::service::executing::Unobserved;
use crate::service::{Actor, Api as _, Context, Creation, Offer, Report, RunSpec, Service, Source};
use crate::store::Store;

pub const SECRET: &str = "wK3f9Qz7Lm2Xv8Rt5Bn1";

#[derive(Default)]
pub struct Machine {
    /// The commands that were started, in order.
    started: Mutex<Vec<String>>,
    running: AtomicUsize,
    pub most_at_once: AtomicUsize,
    /// The next process that looks finds another platform.
    pub is_upgraded: AtomicBool,
    /// The next check that starts fails, whatever it is.
    pub fails_next: AtomicBool,
    pub hangs_next: AtomicBool,
    pub signer_is_down: AtomicBool,
}

struct Fake(Arc<Machine>);

impl Backends for Fake {
    fn open(&self, _: BackendKind, _: &Path) -> Result<Box<dyn Backend>> {
        Ok(Box::new(Self(self.0.clone())))
    }
}

impl Fake {
    fn platform(&self) -> String {
        format!("fake/{}", u8::from(self.0.is_upgraded.load(SeqCst)))
    }

    /// A command is a verb and its object.
    fn act(&self, command: &str, plan: &Plan, context: &mut RunContext) -> Result<Ending> {
        let exit = |code| Ok(Ending::Exited(Exit::Code(code)));
        let command = if self.0.hangs_next.swap(false, SeqCst) {
            "hang"
        } else {
            command
        };
        match command.split_once(' ').unwrap_or((command, "")) {
            _ if self.0.fails_next.swap(false, SeqCst) => exit(1),
            ("pass", _) => exit(0),
            ("fail", _) => exit(1),
            ("needs", file) => exit(
                context
                    .objects
                    .entry(plan.snapshot, &file.parse().unwrap())?
                    .is_none()
                    .into(),
            ),
            ("leak", _) => {
                let (start, rest) = SECRET.split_at(7);
                for piece in ["token=", start, rest] {
                    (context.output)(Stream::Stdout, piece.as_bytes());
                }
                exit(0)
            }
            ("dawdle", _) => {
                std::thread::sleep(Duration::from_millis(30));
                exit(0)
            }
            ("hang", _) => {
                wait_until(|| context.cancelled.load(SeqCst));
                Ok(Ending::Cancelled)
            }
            ("time-out", _) => Ok(Ending::TimedOut),
            ("vanish", _) => Ok(Ending::Lost("The engine went away.".into())),
            ("refuse", _) => Err(Error::refused(
                BlockerCode::SandboxUnavailable,
                "There is no engine.",
                "Start one.",
            )),
            _ => panic!("a backend's bug"),
        }
    }
}

impl Backend for Fake {
    fn resolve(
        &self,
        wanted: &EnvironmentSpec,
        _: Option<&Path>,
        _: &[String],
    ) -> Result<Environment> {
        Ok(wanted.environment(self.platform(), "/workspace".into(), BTreeMap::new()))
    }

    fn refresh(&self, admitted: &Environment, _: &[String]) -> Result<Environment> {
        Ok(Environment {
            platform: self.platform(),
            ..admitted.clone()
        })
    }

    fn run(&self, plan: &Plan, context: &mut RunContext) -> Result<Ran> {
        let command = plan.check.command.to_string();
        self.0.started.lock().unwrap().push(command.clone());
        self.0
            .most_at_once
            .fetch_max(self.0.running.fetch_add(1, SeqCst) + 1, SeqCst);
        let ending = self.act(&command, plan, context);
        self.0.running.fetch_sub(1, SeqCst);
        ending.map(Ran::bare)
    }
}

struct KeyService {
    key: SigningKey,
    machine: Arc<Machine>,
    home: PathBuf,
}

impl Signer for KeyService {
    fn public(&self) -> PublicKey {
        self.key.public()
    }

    fn sign(&self, message: &[u8]) -> Result<Vec<u8>> {
        // This would wait for a caller that holds the write lock, and then fail.
        Store::open(&self.home)?.write(|_| Ok(()))?;
        if self.machine.signer_is_down.load(SeqCst) {
            return Err(anyhow::anyhow!("the key service is down").into());
        }
        self.key.sign(message)
    }
}

pub struct World {
    folder: tempfile::TempDir,
    pub machine: Arc<Machine>,
}

impl World {
    pub fn new() -> Self {
        let world = Self {
            folder: tempfile::tempdir().unwrap(),
            machine: Arc::default(),
        };
        fs::create_dir(world.folder.path().join("project")).unwrap();
        world.write("main.c", "int main;");
        world
    }

    pub fn write(&self, name: &str, text: &str) {
        let file = self.folder.path().join("project").join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }

    pub fn policy(&self, text: &str) -> PathBuf {
        let file = self.folder.path().join("policy.toml");
        fs::write(&file, text).unwrap();
        file
    }

    /// Dropping it is the end of that process.
    pub fn process(&self, user: &str) -> Service {
        let root = self.folder.path().canonicalize().unwrap();
        let home = root.join("store");
        let context = Context {
            home: home.clone(),
            keys: home.clone(),
            team: None,
            folder: root.join("project"),
            variables: [("DEPLOY_TOKEN".to_owned(), SECRET.into())].into(),
            interrupted: Arc::default(),
        };
        let actor = Actor {
            identity: Identity {
                name: user.into(),
                unauthenticated: true,
                ..Identity::default()
            },
            membership: None,
        };
        let service = Service::with_backends(context, actor, Arc::new(Fake(self.machine.clone())));
        service.store().unwrap();
        let keyring = Keyring(&home);
        let key = keyring.current().unwrap();
        keyring.remember(&key.public()).unwrap();
        service.signer.get_or_init(|| {
            Arc::new(KeyService {
                key,
                machine: self.machine.clone(),
                home,
            })
        });
        service
    }

    pub fn agent(&self) -> Service {
        self.process("agent")
    }

    pub fn run(&self, spec: &RunSpec) -> Report {
        self.try_run(spec, false).unwrap()
    }

    pub fn try_run(&self, spec: &RunSpec, again: bool) -> Result<Report> {
        self.agent()
            .run(&Source::Tree, None, spec, again, &Unobserved)
    }

    /// The id of the tree as it is now.
    pub fn capture(&self) -> String {
        self.agent()
            .capture(&Source::Tree, &[], None)
            .unwrap()
            .id
            .to_string()
    }

    pub fn create(&self, spec: &RunSpec, policy: Option<&Path>) -> IdPrefix {
        let snapshot = IdPrefix::parse(&self.capture()).unwrap();
        let creation = Creation {
            snapshot,
            agent: None,
            allow_changed: false,
        };
        id(&self
            .agent()
            .create_request(&creation, policy, spec)
            .unwrap())
    }

    pub fn run_request(&self, id: &IdPrefix, only: Option<usize>) -> Report {
        self.agent()
            .run_request(id, only, &Offer::default(), &Unobserved)
            .unwrap()
    }

    pub fn started(&self) -> Vec<String> {
        self.machine.started.lock().unwrap().clone()
    }
}

pub fn checks(commands: &[&str]) -> RunSpec {
    let checks = commands
        .iter()
        .map(|&command| CheckDraft::new(Command::Shell(command.into())));
    RunSpec {
        checks: checks.collect(),
        ..RunSpec::default()
    }
}

pub fn id(report: &Report) -> IdPrefix {
    report.id.unwrap().into()
}

pub fn outcomes(report: &Report) -> Vec<Outcome> {
    report.checks.iter().map(|check| check.outcome).collect()
}

pub fn wait_until(holds: impl Fn() -> bool) {
    let tries = (0..10_000).inspect(|_| std::thread::sleep(Duration::from_millis(2)));
    assert!(tries.into_iter().any(|_| holds()), "it never came to hold");
}
