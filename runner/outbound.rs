//! The HTTP client for the calls that proctor itself makes, to its server, a forge, Vault or an identity provider.

use std::sync::Arc;
use std::time::Duration;

use ureq::config::ConfigBuilder;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

pub fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host
            .trim_matches(['[', ']'])
            .parse()
            .is_ok_and(|address: std::net::IpAddr| address.is_loopback())
}

/// Whether a secret that is sent there, and the answer, are safe from others on the network.
pub fn is_private_channel(url: &url::Url) -> bool {
    url.scheme() == "https" || url.scheme() == "http" && url.host_str().is_some_and(is_loopback)
}

pub fn tls_trusting(roots: RootCerts) -> TlsConfig {
    #[expect(
        deprecated,
        reason = "the engine and cluster clients bring ring, and a second provider would add a large C build"
    )]
    let tls = TlsConfig::builder()
        .root_certs(roots)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    tls.build()
}

/// For calls to `host`. Any status is an answer.
pub fn config_for(host: &str) -> ConfigBuilder<AgentScope> {
    ureq::Agent::config_builder()
        .user_agent(concat!("proctor/", env!("CARGO_PKG_VERSION")))
        .tls_config(tls_trusting(RootCerts::PlatformVerifier))
        .proxy(if is_loopback(host) {
            None
        } else {
            ureq::Proxy::try_from_env()
        })
        .http_status_as_error(false)
        // A redirect could take a token elsewhere.
        .max_redirects(0)
        .timeout_connect(Some(Duration::from_secs(10)))
}

/// For calls beneath `url`, which `plain_url` has passed.
pub fn agent_for(url: &str) -> ureq::Agent {
    let url = url::Url::parse(url).ok();
    let host = url.as_ref().and_then(url::Url::host_str);
    config_for(host.unwrap_or_default()).build().into()
}

/// An http or https address with no login, query or fragment, and with no slash at its end.
pub fn plain_url(text: &str) -> Option<String> {
    let url = url::Url::parse(text.trim()).ok()?;
    let is_plain = ["http", "https"].contains(&url.scheme())
        && !url.authority().contains('@')
        && url.query().or(url.fragment()).is_none();
    is_plain.then(|| url.as_str().trim_end_matches('/').to_owned())
}
