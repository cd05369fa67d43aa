//! A real Vault that belongs to one test. proctor reaches it over TLS, with a token that can only sign.

use std::cell::RefCell;
use std::fs::File;
use std::net::TcpListener;
use std::process::Child;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::{Ran, World, eventually, tools_folder};

/// As in docs/keys.md.
const POLICY: &str = r#"
path "transit/keys/proctor" { capabilities = ["read"] }
path "transit/sign/proctor" { capabilities = ["update"] }"#;

pub struct Vault<'a> {
    world: &'a World,
    pub plain_address: String,
    unseal_key: String,
    root_token: String,
    process: RefCell<Option<Child>>,
}

impl<'a> Vault<'a> {
    /// Makes the key `proctor` of this type, and has the world sign with it.
    pub fn start(world: &'a World, kind: &str) -> Self {
        let free = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [plain, private] = free.map(|listener| listener.local_addr().unwrap());
        world.sh("mkdir ../../vault && cd ../../vault
            openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tls.key -out tls.pem -subj /CN=vault \
                -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false 2>&1");
        let config = json!({
            "storage": { "file": { "path": world.path("vault/data") } },
            "disable_mlock": true,
            "disable_clustering": true,
            "listener": [
                { "tcp": { "address": plain, "tls_disable": true } },
                { "tcp": { "address": private, "tls_cert_file": world.path("vault/tls.pem"), "tls_key_file": world.path("vault/tls.key") } },
            ],
        });
        world.write(world.path("vault/config.json"), config.to_string());
        let mut vault = Self {
            world,
            plain_address: format!("http://{plain}"),
            unseal_key: String::new(),
            root_token: String::new(),
            process: RefCell::new(None),
        };
        vault.launch();
        let made = vault.call(
            "POST sys/init",
            json!({ "secret_shares": 1, "secret_threshold": 1 }),
        );
        made.text("/keys/0").clone_into(&mut vault.unseal_key);
        made.text("/root_token").clone_into(&mut vault.root_token);
        vault.unseal();
        vault.call("POST sys/mounts/transit", json!({ "type": "transit" }));
        vault.call("POST transit/keys/proctor", json!({ "type": kind }));
        vault.call("POST sys/policies/acl/sign", json!({ "policy": POLICY }));
        world.set("PROCTOR_SIGNING_KEY", "hashivault://proctor");
        world.set("VAULT_ADDR", &format!("https://{private}"));
        world.set("VAULT_CACERT", &world.path("vault/tls.pem"));
        world.set("VAULT_TOKEN", &vault.new_token());
        vault
    }

    fn launch(&self) {
        let log = File::create(self.world.path("vault/log")).unwrap();
        let mut command = self.world.command(tools_folder("vault").join("bin/vault"));
        command
            .args(["server", "-config", &self.world.path("vault/config.json")])
            .env("DBUS_SESSION_BUS_ADDRESS", "/dev/null")
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        *self.process.borrow_mut() = Some(command.spawn().unwrap());
        eventually("Vault", || {
            self.send("GET sys/seal-status", Value::Null)
                .filter(|answer| answer.status == 200)
        });
    }

    fn send(&self, call: &str, body: Value) -> Option<Ran> {
        let (method, path) = call.split_once(' ').unwrap();
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("{}/v1/{path}", self.plain_address))
            .header("x-vault-token", &self.root_token)
            .body(body.to_string());
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None);
        let mut response = config.build().new_agent().run(request.unwrap()).ok()?;
        let stdout = response.body_mut().read_to_string().unwrap();
        Some(Ran {
            status: response.status().as_u16().into(),
            json: serde_json::from_str(&stdout).unwrap_or_default(),
            stdout,
            stderr: String::new(),
        })
    }

    /// As its administrator.
    #[track_caller]
    pub fn call(&self, call: &str, body: Value) -> Ran {
        let answer = self.send(call, body).unwrap();
        assert!(answer.status < 300, "{call}: {answer}");
        answer
    }

    pub fn new_token(&self) -> String {
        let made = self.call("POST auth/token/create", json!({ "policies": ["sign"] }));
        made.text("/auth/client_token").to_owned()
    }

    /// The latest version's, as PEM.
    pub fn public_key(&self) -> String {
        let key = self.call("GET transit/keys/proctor", Value::Null);
        let public = key.text(&format!(
            "/data/keys/{}/public_key",
            key.json["data"]["latest_version"]
        ));
        match key.text("/data/type") {
            // Vault gives the bare point. The prefix is 12 bytes, so the two encodings can be joined.
            "ed25519" => format!(
                "-----BEGIN PUBLIC KEY-----\nMCowBQYDK2VwAyEA{public}\n-----END PUBLIC KEY-----\n"
            ),
            _ => public.to_owned(),
        }
    }

    pub fn seal(&self) {
        self.call("POST sys/seal", json!({}));
    }

    pub fn unseal(&self) {
        self.call("POST sys/unseal", json!({ "key": self.unseal_key }))
            .has("/sealed", false);
    }

    pub fn signal(&self, signal: Signal) {
        let id = self.process.borrow().as_ref().unwrap().id();
        kill(Pid::from_raw(id.cast_signed()), signal).unwrap();
    }

    pub fn stop(&self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    pub fn restart(&self) {
        self.launch();
        self.unseal();
    }
}

impl Drop for Vault<'_> {
    fn drop(&mut self) {
        self.stop();
    }
}
