//! The hosts that a setup step asks for, and the patterns that allow or deny them.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use super::serde_as_text;

const WEB_PORTS: [u16; 2] = [80, 443];

/// A name or an IP address in lower case, with a port.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

/// `host`, `*.domain` or `*`, with or without a port.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostPattern {
    host: String,
    port: Option<u16>,
}

/// Reads `host`, `host:port` or a URL.
fn split(text: &str) -> Option<(String, Option<u16>)> {
    let (usual_port, rest) = match text.split_once("://") {
        Some(("http", rest)) => (Some(80), rest),
        Some(("https", rest)) => (Some(443), rest),
        Some(_) => return None,
        None if text.contains(['/', '@']) => return None,
        None => (None, text),
    };
    let authority = rest.split(['/', '?', '#']).next()?.rsplit('@').next()?;
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, Some(port.parse().ok()?)),
        _ => (authority, usual_port),
    };
    if let Some(literal) = host.strip_prefix('[') {
        let literal: IpAddr = literal.strip_suffix(']')?.parse().ok()?;
        return Some((literal.to_canonical().to_string(), port));
    }
    let host = host.strip_suffix('.').unwrap_or(host).to_ascii_lowercase();
    let is_label = |label: &str| {
        let is_fit = |letter: char| letter.is_ascii_alphanumeric() || "-_".contains(letter);
        !label.is_empty() && label.chars().all(is_fit)
    };
    let name = host.strip_prefix("*.").unwrap_or(&host);
    (host == "*" || name.len() <= 253 && name.split('.').all(is_label)).then_some((host, port))
}

fn write_host(f: &mut fmt::Formatter<'_>, host: &str, port: Option<u16>) -> fmt::Result {
    if host.contains(':') {
        write!(f, "[{host}]")?;
    } else {
        f.write_str(host)?;
    }
    port.map_or(Ok(()), |port| write!(f, ":{port}"))
}

/// Whether the host is this machine, by its very spelling.
fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

impl Address {
    /// From `host:port` or a URL.
    pub fn parse(text: &str) -> Option<Self> {
        let (host, port) = split(text).filter(|(host, _)| !host.starts_with('*'))?;
        Some(Self { host, port: port? })
    }

    /// The address of each web URL in a text.
    pub fn all_in(text: &str) -> impl Iterator<Item = Self> {
        text.split(|letter: char| letter.is_whitespace() || "\"'<>,;|()".contains(letter))
            .filter_map(|word| {
                let start = word.rfind("https://").max(word.rfind("http://"))?;
                Self::parse(&word[start..])
            })
    }

    /// Whether it needs no resolver.
    pub fn is_literal(&self) -> bool {
        self.is_loopback() || self.host.parse::<IpAddr>().is_ok()
    }

    pub fn is_loopback(&self) -> bool {
        is_loopback(&self.host)
    }
}

impl HostPattern {
    pub fn any_host() -> Self {
        Self {
            host: "*".to_owned(),
            port: None,
        }
    }

    /// With no port, it allows those of HTTP and HTTPS.
    pub fn allows(&self, address: &Address) -> bool {
        self.denies(address) && (self.port.is_some() || WEB_PORTS.contains(&address.port))
    }

    /// With no port, it denies every one.
    pub fn denies(&self, address: &Address) -> bool {
        let has_host = match self.host.strip_prefix('*') {
            Some(ending) => address.host.ends_with(ending),
            None => address.host == self.host,
        };
        has_host && self.port.is_none_or(|port| port == address.port)
    }

    pub fn is_any_host(&self) -> bool {
        self.host == "*"
    }

    /// The one address that it stands for, if it does.
    pub fn address(&self) -> Option<Address> {
        Address::parse(&self.to_string())
    }
}

impl From<Address> for HostPattern {
    fn from(Address { host, port }: Address) -> Self {
        Self {
            host,
            port: Some(port),
        }
    }
}

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (host, port) = split(text.trim()).ok_or_else(|| {
            "expected a host such as example.com, *.example.com or example.com:8443".to_owned()
        })?;
        Ok(Self { host, port })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_host(f, &self.host, Some(self.port))
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_host(f, &self.host, self.port)
    }
}

serde_as_text!(HostPattern);

#[cfg(test)]
mod tests {
    use super::*;

    fn address(text: &str) -> Address {
        Address::parse(text).unwrap()
    }

    #[test]
    fn each_spelling_of_a_host_is_the_same_address() {
        for text in [
            "Mirror.Example.:443",
            "https://mirror.example/simple?at=http:",
            "https://user:p@ss@mirror.example:443/a@b",
        ] {
            assert_eq!(address(text).to_string(), "mirror.example:443");
        }
        assert_eq!(address("[::ffff:7f00:1]:80"), address("http://127.0.0.1"));
        assert_eq!(address("http://[0::1]/").to_string(), "[::1]:80");
        for text in ["a", "a:", "a:70000", "*:1", "a b:1", "a..b:1", "ftp://a:1"] {
            assert_eq!(Address::parse(text), None, "{text}");
        }
    }

    #[test]
    fn a_pattern_allows_narrowly_and_denies_widely() {
        let pattern: HostPattern = "*.corp.example".parse().unwrap();
        assert!(pattern.allows(&address("a.corp.example:443")));
        assert!(!pattern.allows(&address("a.corp.example:22")));
        assert!(pattern.denies(&address("a.corp.example:22")));
        assert!(!pattern.denies(&address("evilcorp.example:443")));
    }

    #[test]
    fn addresses_are_found_in_any_syntax() {
        let text = "index = 'sparse+https://a.example/x' GOPROXY=http://b.example:81,direct <url>https://c.example</url>";
        let found: Vec<_> = Address::all_in(text).map(|at| at.to_string()).collect();
        assert_eq!(found, ["a.example:443", "b.example:81", "c.example:443"]);
    }
}
