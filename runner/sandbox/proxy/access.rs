//! Which hosts and addresses a setup step may reach.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};

use crate::model::{Address, HostPattern};

#[derive(Clone, Default)]
pub struct Access {
    /// By the machine's own settings or by the policy. They may be on a private network, but for a bare `*`.
    pub named: Vec<HostPattern>,
    /// By an image's tools. They must be on the public one.
    pub public: Vec<HostPattern>,
    pub denied: Vec<HostPattern>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    Denied,
    NotAllowed,
    /// The name leads to an address that only naming the host opens.
    Private(SocketAddr),
    /// The name leads to this machine or to its link, which only naming that very address opens.
    Local(SocketAddr),
}

#[derive(Debug, PartialEq)]
enum Reach {
    Local,
    Private,
    Public,
}

impl Access {
    pub fn admit_name(&self, asked: &Address) -> Result<(), Refusal> {
        let mut allowed = self.named.iter().chain(&self.public);
        if self.is_denied(asked) {
            Err(Refusal::Denied)
        } else if allowed.any(|pattern| pattern.allows(asked)) {
            Ok(())
        } else {
            Err(Refusal::NotAllowed)
        }
    }

    /// For one of the addresses that an admitted name has.
    pub fn admit_address(&self, asked: &Address, found: SocketAddr) -> Result<(), Refusal> {
        let ip = found.ip().to_canonical();
        let literal = Address {
            host: ip.to_string(),
            port: found.port(),
        };
        let is_spelt_out = |named: Address| {
            let is_localhost = named.host == "localhost" && named == *asked && ip.is_loopback();
            named == literal || is_localhost
        };
        let is_named = |pattern: &HostPattern| !pattern.is_any_host() && pattern.allows(asked);
        match reach_of(ip) {
            _ if self.is_denied(&literal) => Err(Refusal::Denied),
            _ if self.addresses().any(is_spelt_out) => Ok(()),
            Reach::Local => Err(Refusal::Local(found)),
            Reach::Private if !self.named.iter().any(is_named) => Err(Refusal::Private(found)),
            Reach::Private | Reach::Public => Ok(()),
        }
    }

    /// Whether it is a registry, and not merely one of all hosts.
    pub fn is_registry(&self, asked: &Address) -> bool {
        let mut allowed = self.named.iter().chain(&self.public);
        allowed.any(|pattern| !pattern.is_any_host() && pattern.allows(asked))
    }

    pub fn addresses(&self) -> impl Iterator<Item = Address> {
        self.named.iter().filter_map(HostPattern::address)
    }

    fn is_denied(&self, address: &Address) -> bool {
        self.denied.iter().any(|pattern| pattern.denies(address))
    }
}

fn reach_of(ip: IpAddr) -> Reach {
    let ip = match ip {
        // NAT64 carries an IPv4 address in the last four bytes.
        IpAddr::V6(six) if six.segments()[..2] == [0x64, 0xff9b] => {
            let [.., a, b, c, d] = six.octets();
            Ipv4Addr::new(a, b, c, d).into()
        }
        other => other,
    };
    let (is_local, is_private) = match ip {
        IpAddr::V4(four) => {
            let [first, second, ..] = four.octets();
            let is_shared = first == 100 && (64..128).contains(&second);
            (
                first == 0 || first >= 224 || four.is_link_local(),
                four.is_private() || is_shared,
            )
        }
        IpAddr::V6(six) => (
            six.is_unspecified() || six.is_multicast() || six.is_unicast_link_local(),
            six.is_unique_local(),
        ),
    };
    // Only an address of this machine's own can be bound.
    let is_own = || UdpSocket::bind((ip, 0)).is_ok();
    if is_local || ip.is_loopback() {
        Reach::Local
    } else if is_private || is_own() {
        Reach::Private
    } else {
        Reach::Public
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn access(named: &str, denied: &str) -> Access {
        let patterns = |list: &str| {
            list.split_whitespace()
                .map(|one| one.parse().unwrap())
                .collect()
        };
        Access {
            named: patterns(named),
            public: patterns("image.example"),
            denied: patterns(denied),
        }
    }

    fn reaches(access: &Access, asked: &str, found: &str) -> bool {
        let asked = Address::parse(asked).unwrap();
        let admitted = access.admit_name(&asked);
        admitted.and(access.admit_address(&asked, found.parse().unwrap())) == Ok(())
    }

    #[test]
    fn no_name_and_no_wildcard_leads_to_this_machine_or_its_link() {
        let access = access("* a.example *.b.example localhost 127.0.0.1", "");
        for found in [
            "127.0.0.1:80",
            "127.9.9.9:80",
            "0.0.0.0:80",
            "169.254.1.1:80",
            "[::1]:80",
            "[::]:80",
            "[::ffff:127.0.0.1]:80",
            "[64:ff9b::a9fe:101]:80",
            "[fe80::1]:80",
        ] {
            for asked in ["a.example:80", "x.b.example:80", "localhost:80", found] {
                assert!(!reaches(&access, asked, found), "{asked} at {found}");
            }
        }
    }

    #[test]
    fn an_address_with_its_port_opens_that_one() {
        let access = access("localhost:81 127.0.0.2:82 a.example:81 a.example:82", "");
        assert!(reaches(&access, "localhost:81", "[::1]:81"));
        assert!(reaches(&access, "a.example:82", "127.0.0.2:82"));
        assert!(!reaches(&access, "a.example:81", "127.0.0.1:81"));
        assert!(!reaches(&access, "127.0.0.2:81", "127.0.0.2:81"));
    }

    #[test]
    fn only_a_named_host_may_be_private() {
        let access = access("* *.corp.example", "");
        for found in ["10.1.2.3:443", "100.64.0.1:443", "[fd00::1]:443"] {
            assert!(reaches(&access, "a.corp.example:443", found));
            assert!(!reaches(&access, "other.example:443", found));
            assert!(!reaches(&access, "image.example:443", found));
        }
        assert!(reaches(&access, "other.example:443", "198.51.100.7:443"));
    }

    #[test]
    fn a_denial_wins_by_name_and_by_address() {
        let access = access("a.example b.example", "a.example 198.51.100.7");
        assert!(!reaches(&access, "a.example:443", "198.51.100.8:443"));
        assert!(!reaches(&access, "b.example:443", "198.51.100.7:443"));
        assert!(reaches(&access, "b.example:443", "198.51.100.8:443"));
    }
}
