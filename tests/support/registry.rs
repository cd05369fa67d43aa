//! A web server on loopback that serves a folder, as a package registry does, and misbehaves on demand.

use std::io::{BufRead as _, BufReader, Write as _};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::World;

#[derive(Clone, Default)]
pub enum Mood {
    #[default]
    Up,
    Answers(u16),
    Silent,
    /// It wants this `Authorization` header.
    Private(String),
}

type Hook = Box<dyn Fn(&str) + Send>;

#[derive(Default)]
struct State {
    mood: Mood,
    /// The first line of each request.
    requests: Vec<String>,
    hook: Option<Hook>,
}

pub struct Registry {
    pub address: SocketAddr,
    pub url: String,
    state: Arc<Mutex<State>>,
    listener: socket2::Socket,
}

impl Registry {
    /// It serves the folder `registry` beside the store. `/to/URL` redirects.
    pub fn start(world: &World) -> Self {
        world.sh(&format!("mkdir -p {}", world.path("registry")));
        Self::at("127.0.0.1:0", world.root.join("registry"))
    }

    pub fn at(address: &str, folder: PathBuf) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        let address = listener.local_addr().unwrap();
        let registry = Self {
            address,
            url: format!("http://{address}"),
            state: Arc::default(),
            listener: listener.try_clone().unwrap().into(),
        };
        let state = registry.state.clone();
        std::thread::spawn(move || {
            while let Ok((client, _)) = listener.accept() {
                let state = state.clone();
                let folder = folder.clone();
                std::thread::spawn(move || answer(&client, &folder, &state));
            }
        });
        registry
    }

    pub fn set(&self, mood: Mood) {
        self.state.lock().unwrap().mood = mood;
    }

    /// It is given each path, before the answer.
    pub fn on_request(&self, hook: impl Fn(&str) + Send + 'static) {
        self.state.lock().unwrap().hook = Some(Box::new(hook));
    }

    /// Those since the last call. A connection that asked nothing is an empty one.
    pub fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.listener.shutdown(std::net::Shutdown::Both);
    }
}

fn answer(mut client: &TcpStream, folder: &Path, state: &Mutex<State>) {
    let lines = BufReader::new(client).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let first = head.first().cloned().unwrap_or_default();
    let path = first.split([' ', '?']).nth(1).unwrap_or_default();
    let mood = {
        let mut state = state.lock().unwrap();
        state.requests.push(first.clone());
        state.hook.iter().for_each(|hook| hook(path));
        state.mood.clone()
    };
    let has_login = |login: &str| {
        head.iter()
            .any(|line| line.ends_with(&format!("uthorization: {login}")))
    };
    let file = folder.join(path.trim_start_matches('/'));
    let kind = if file.is_dir() {
        "text/html"
    } else {
        "application/json"
    };
    let file = if file.is_dir() {
        file.join("index.html")
    } else {
        file
    };
    let (status, header, body) = match (mood, path.strip_prefix("/to/"), std::fs::read(file)) {
        (Mood::Silent, ..) => return std::thread::sleep(Duration::from_secs(60)),
        (Mood::Answers(status), ..) => (status, "Retry-After: 0".to_owned(), Vec::new()),
        (Mood::Private(login), ..) if !has_login(&login) => (
            401,
            "WWW-Authenticate: Basic realm=\"test\"".to_owned(),
            Vec::new(),
        ),
        (_, Some(target), _) => (302, format!("Location: {target}"), Vec::new()),
        (.., Ok(body)) => (200, format!("Content-Type: {kind}"), body),
        (.., Err(_)) => (404, "Content-Type: text/plain".to_owned(), Vec::new()),
    };
    let length = body.len();
    let head = format!(
        "HTTP/1.1 {status} Test\r\n{header}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n"
    );
    let body = if first.starts_with("HEAD") {
        &[]
    } else {
        body.as_slice()
    };
    let _ = client.write_all(&[head.as_bytes(), body].concat());
}
