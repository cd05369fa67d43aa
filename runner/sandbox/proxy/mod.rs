//! A setup step's only way out: an HTTP proxy in the runner, which allows named hosts and ports.
//!
//! The sandbox has no route and no resolver. Its backend listens on the sandbox's own loopback, and hands each
//! connection to [`Proxy::serve`].

mod access;
mod connection;
mod learnt;
pub mod relay;
mod request;
mod traffic;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::net::{Shutdown, SocketAddr};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Instant;

pub use access::{Access, Refusal};
use hyper_util::client::proxy::matcher::Matcher;
pub use learnt::Learnt;
use socket2::Socket;
pub use traffic::Traffic;

use crate::machine::locked;
use crate::model::Address;

const USUAL_PORT: u16 = 3128;
/// Each takes two threads, and up to three descriptors.
const MAX_CONNECTIONS: usize = 256;

#[derive(Clone)]
pub struct Proxy(Arc<Shared>);

type Resolved = Arc<OnceLock<Result<Vec<SocketAddr>, String>>>;

/// Whose proxy it is.
pub enum Client {
    /// Each host that it asks for is a registry.
    Survey(Arc<Learnt>),
    /// It may also reach what the survey learns.
    Step(Arc<Learnt>),
}

struct Shared {
    access: Access,
    client: Client,
    /// The machine's own proxy.
    upstream: Matcher,
    port: u16,
    /// Registries on the machine's loopback. Many tools never ask a proxy for those, so the sandbox has their ports.
    direct: BTreeMap<u16, Address>,
    /// Each name is resolved once, so that it cannot change its address between two connections.
    resolved: Mutex<BTreeMap<Address, Resolved>>,
    traffic: Mutex<Traffic>,
    /// `None` once the step has ended.
    open: Mutex<Option<Vec<Weak<Link>>>>,
}

/// One client's connection.
struct Link {
    client: Socket,
    server: OnceLock<(Address, Socket)>,
    /// Since when the client has been waiting for an answer.
    asked_at: Mutex<Option<Instant>>,
}

impl Proxy {
    /// `variables` are the machine's, which may name a proxy of its own.
    pub fn new(access: Access, client: Client, variables: &BTreeMap<String, OsString>) -> Self {
        let variable = |name: &str| {
            let value = variables.get(name);
            let value = value.or_else(|| variables.get(&name.to_uppercase()));
            value.and_then(|value| value.to_str()).unwrap_or_default()
        };
        let upstream = Matcher::builder()
            .all(variable("all_proxy"))
            .http(variable("http_proxy"))
            .https(variable("https_proxy"))
            .no(variable("no_proxy"))
            .build();
        let local = access.addresses().filter(Address::is_loopback);
        let direct: BTreeMap<_, _> = local.map(|address| (address.port, address)).collect();
        Self(Arc::new(Shared {
            port: (USUAL_PORT..u16::MAX)
                .find(|port| !direct.contains_key(port))
                .unwrap_or(USUAL_PORT),
            access,
            client,
            upstream,
            direct,
            resolved: Mutex::default(),
            traffic: Mutex::default(),
            open: Mutex::new(Some(Vec::new())),
        }))
    }

    /// With what has been learnt so far.
    pub fn access(&self) -> Access {
        self.0.access()
    }

    /// As the sandbox sees it.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.0.port)
    }

    /// The ports to listen on in the sandbox. Only the first must be had.
    pub(super) fn ports(&self) -> Vec<u16> {
        let direct = self.0.direct.keys().copied();
        [self.0.port].into_iter().chain(direct).collect()
    }

    /// Takes a connection that came to one of the ports, and returns at once.
    pub(super) fn serve(&self, port: u16, client: Socket) -> io::Result<()> {
        let link = Arc::new(Link {
            client,
            server: OnceLock::new(),
            asked_at: Mutex::default(),
        });
        let mut open = locked(&self.0.open);
        let open = open.as_mut().ok_or(io::ErrorKind::ConnectionRefused)?;
        open.retain(|link| link.strong_count() > 0);
        if open.len() >= MAX_CONNECTIONS {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        open.push(Arc::downgrade(&link));
        let shared = self.0.clone();
        let serve = move || {
            let _ = connection::serve(&shared, &link, shared.direct.get(&port));
            link.close(&shared);
        };
        std::thread::Builder::new().spawn(serve).map(drop)
    }

    /// Ends every connection.
    pub fn finish(&self) -> Traffic {
        let open = locked(&self.0.open).take().unwrap_or_default();
        for link in open.iter().filter_map(Weak::upgrade) {
            link.close(&self.0);
        }
        locked(&self.0.traffic).clone()
    }
}

impl Shared {
    fn access(&self) -> Access {
        let mut access = self.access.clone();
        if let Client::Step(learnt) = &self.client {
            learnt.add_to(&mut access);
        }
        access
    }

    /// A step waits here for a host that the survey may yet name.
    fn access_to(&self, asked: &Address) -> Access {
        match &self.client {
            Client::Survey(learnt) => learnt.add([asked.clone()]),
            Client::Step(_) if self.access.is_registry(asked) => {}
            Client::Step(learnt) => learnt.wait_for(asked),
        }
        self.access()
    }
}

impl Link {
    fn close(&self, shared: &Shared) {
        let _ = self.client.shutdown(Shutdown::Both);
        let Some((address, server)) = self.server.get() else {
            return;
        };
        let mut traffic = locked(&shared.traffic);
        if let Some(since) = locked(&self.asked_at).take() {
            let longest = traffic.unanswered.entry(address.clone()).or_default();
            *longest = since.elapsed().max(*longest);
        }
        let _ = server.shutdown(Shutdown::Both);
    }
}
