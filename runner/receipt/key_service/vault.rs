//! A key in Vault's transit engine. Its crates are asynchronous, and these are two calls.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use ureq::tls::{Certificate, PemItem};
use url::Url;

use super::driver::{Driver, KeyVersion, misconfigured, outage};
use super::login::Login;
use crate::model::plain::{plain_line, shortened};
use crate::model::{Digest, Error, Result, Size};
use crate::receipt::PublicKey;
use crate::{outbound, text_file};

const MAX_CERTIFICATES_SIZE: Size = Size(4 << 20);
const MAX_CAUSE_CHARS: usize = 200;
const CHECK_VAULT: &str = "Check with `vault status` that Vault at VAULT_ADDR is up and unsealed.";
const CHECK_THE_TOKEN: &str =
    "Give VAULT_TOKEN or VAULT_TOKEN_FILE a token that may read the transit key and sign with it.";
const CHECK_THE_KEY: &str = "Make one with `vault write transit/keys/NAME type=ecdsa-p256`, or correct the name, VAULT_NAMESPACE or TRANSIT_SECRET_ENGINE_PATH.";

#[derive(Clone)]
pub struct VaultSettings {
    pub key: String,
    /// With none, a proxy at the address must add its own.
    pub token: Option<Login>,
    address: Url,
    mount: String,
    namespace: Option<String>,
    certificates: Option<PathBuf>,
}

impl VaultSettings {
    pub fn read(
        key: &str,
        variables: &BTreeMap<String, OsString>,
        home: Option<&Path>,
    ) -> Result<Self> {
        let variable = |name: &str| {
            let value = variables.get(name)?.to_str()?.trim();
            Some(value).filter(|value| !value.is_empty())
        };
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if key.is_empty() || !key.chars().all(is_plain) {
            return Err(misconfigured(
                "what follows `hashivault://` is not the name of a transit key",
                "Set PROCTOR_SIGNING_KEY to `hashivault://NAME`, and TRANSIT_SECRET_ENGINE_PATH to the engine's path.",
            ));
        }
        let address = variable("VAULT_ADDR").and_then(outbound::plain_url);
        let address = address.and_then(|address| Url::parse(&address).ok());
        let address = address
            .filter(outbound::is_private_channel)
            .ok_or_else(|| {
                misconfigured(
                    "VAULT_ADDR is neither an https address nor an http one on loopback",
                    "Set it as in `https://vault.example.com:8200`.",
                )
            })?;
        let from_vault_login = home.map(|home| home.join(".vault-token"));
        let token = match (variable("VAULT_TOKEN_FILE"), variable("VAULT_TOKEN")) {
            (Some(file), _) => Some(Login::File(file.into())),
            (None, Some(token)) => Some(Login::Given(token.to_owned())),
            (None, None) => from_vault_login
                .filter(|file| file.exists())
                .map(Login::File),
        };
        let mount = variable("TRANSIT_SECRET_ENGINE_PATH").unwrap_or("transit");
        Ok(Self {
            key: key.to_owned(),
            token,
            address,
            mount: mount.trim_matches('/').to_owned(),
            namespace: variable("VAULT_NAMESPACE").map(str::to_owned),
            certificates: variable("VAULT_CACERT").map(PathBuf::from),
        })
    }
}

pub struct Vault {
    settings: VaultSettings,
    agent: ureq::Agent,
}

fn read_certificates(file: &Path) -> Result<Vec<Certificate<'static>>> {
    let invalid = |problem: String| {
        misconfigured(
            format!("VAULT_CACERT {problem}"),
            "Give it the path of the certificate of Vault's authority, in PEM.",
        )
    };
    let bytes = text_file::read_bounded(file, MAX_CERTIFICATES_SIZE)
        .map_err(|cause| invalid(format!("cannot be read: {cause}")))?;
    let text = text_file::decode_lossy(&bytes);
    let certificates =
        Vec::from_iter(
            ureq::tls::parse_pem(text.as_bytes()).filter_map(|item| match item {
                Ok(PemItem::Certificate(certificate)) => Some(certificate),
                _ => None,
            }),
        );
    if certificates.is_empty() {
        return Err(invalid("holds no certificate".to_owned()));
    }
    Ok(certificates)
}

fn refusal(status: u16, answer: &Value, token: Option<&str>) -> Error {
    let mut cause = answer["errors"][0]
        .as_str()
        .unwrap_or("no reason given")
        .to_owned();
    if let Some(token) = token.filter(|token| !token.is_empty()) {
        cause = cause.replace(token, "[token]");
    }
    let cause = Vec::from_iter(cause.split_whitespace()).join(" ");
    let cause = format!(
        "Vault answered {status} ({})",
        shortened(&plain_line(cause), MAX_CAUSE_CHARS)
    );
    match status {
        404 => misconfigured("Vault has no transit key of that name", CHECK_THE_KEY),
        401 | 403 => outage(cause, CHECK_THE_TOKEN),
        _ if status == 413 || cause.contains("exceeds allowed length") => outage(
            cause,
            "Use an ecdsa-p256 key, or raise `max_json_string_value_length` and `max_request_size` in Vault's listener.",
        ),
        _ => outage(cause, CHECK_VAULT),
    }
}

impl Vault {
    pub fn new(settings: VaultSettings, timeout: Duration) -> Result<Self> {
        let mut config = outbound::config_for(settings.address.host_str().unwrap_or_default());
        if let Some(file) = &settings.certificates {
            config = config.tls_config(outbound::tls_trusting(read_certificates(file)?.into()));
        }
        let agent = config.timeout_global(Some(timeout)).build().into();
        Ok(Self { settings, agent })
    }

    /// Returns the answer's `data`.
    fn call(&self, method: &str, operation: &str, body: Option<Value>) -> Result<Value> {
        let VaultSettings { key, mount, .. } = &self.settings;
        let address = self.settings.address.as_str().trim_end_matches('/');
        let token = self.settings.token.as_ref().map(Login::read).transpose();
        let token = token.map_err(|cause| {
            outage(
                format!("the file with Vault's token cannot be read: {cause}"),
                CHECK_THE_TOKEN,
            )
        })?;
        let headers = [
            // An agent or a proxy may be set to demand it.
            ("x-vault-request", Some("true")),
            ("x-vault-token", token.as_deref()),
            ("x-vault-namespace", self.settings.namespace.as_deref()),
        ];
        let mut request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("{address}/v1/{mount}/{operation}/{key}"));
        for (name, value) in headers {
            if let Some(value) = value {
                request = request.header(name, value);
            }
        }
        let request = request
            .body(body.as_ref().map(Value::to_string).unwrap_or_default())
            .map_err(|_| {
                outage(
                    "Vault's token, namespace or path holds a character that HTTP forbids",
                    CHECK_THE_TOKEN,
                )
            })?;
        let unreachable = |cause| outage(format!("Vault cannot be reached: {cause}"), CHECK_VAULT);
        let mut response = self.agent.run(request).map_err(unreachable)?;
        let answer = response.body_mut().read_to_vec().map_err(unreachable)?;
        let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
        match answer.get("data") {
            Some(data) if response.status().is_success() => Ok(data.clone()),
            _ => Err(refusal(
                response.status().as_u16(),
                &answer,
                token.as_deref(),
            )),
        }
    }
}

fn latest_in(key: &Value) -> Option<KeyVersion> {
    let number = key["latest_version"].as_u64()?;
    let text = key["keys"][number.to_string()]["public_key"].as_str()?;
    let public = match key["type"].as_str()? {
        "ed25519" => PublicKey::ed25519(&STANDARD.decode(text).ok()?)?,
        _ => PublicKey::parse_all(text)?.pop()?,
    };
    Some(KeyVersion { public, number })
}

impl Driver for Vault {
    fn latest(&self) -> Result<KeyVersion> {
        latest_in(&self.call("GET", "keys", None)?).ok_or_else(|| {
            misconfigured(
                "its type is neither ed25519 nor ecdsa-p256, or it is derived",
                CHECK_THE_KEY,
            )
        })
    }

    fn sign(&self, key: &KeyVersion, message: &[u8]) -> Result<Vec<u8>> {
        let mut body = match key.public {
            PublicKey::Ed25519(_) => json!({ "input": STANDARD.encode(message) }),
            PublicKey::P256(_) => {
                json!({ "input": STANDARD.encode(Digest::of(message).0), "prehashed": true })
            }
        };
        // An envelope names its key before it is signed, and a rotation may come in between.
        body["key_version"] = key.number.into();
        let answer = self.call("POST", "sign", Some(body))?;
        let signature = answer["signature"]
            .as_str()
            .and_then(|text| text.rsplit(':').next());
        signature
            .and_then(|signature| STANDARD.decode(signature).ok())
            .ok_or_else(|| outage("Vault's answer holds no signature", CHECK_VAULT))
    }
}
