//! The head of a request to the proxy, and the head that goes on in its place.

use std::io::{self, BufRead, Read as _};

use crate::model::Address;

const MAX_HEAD_BYTES: u64 = 64 << 10;
const MAX_HEADERS: usize = 128;
/// These are for the proxy, or are written anew.
const NOT_FORWARDED: [&str; 7] = [
    "host",
    "connection",
    "keep-alive",
    "upgrade",
    "expect",
    "proxy-connection",
    "proxy-authorization",
];

pub struct Request {
    pub address: Address,
    /// `None` for a tunnel.
    pub plain: Option<Plain>,
}

pub struct Plain {
    method: String,
    pub path: String,
    headers: Vec<u8>,
    pub body_bytes: u64,
}

/// Up to the empty line.
pub fn read_head(from: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut from = from.take(MAX_HEAD_BYTES);
    let mut head = Vec::new();
    while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
        if from.read_until(b'\n', &mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}

/// The status of the answer that these bytes begin.
pub fn status_in(bytes: &[u8]) -> Option<u16> {
    let digits = bytes.strip_prefix(b"HTTP/1.")?.get(2..5)?;
    str::from_utf8(digits).ok()?.parse().ok()
}

impl Request {
    /// `origin` is the registry that the client believes it is talking to, if it knows of no proxy.
    pub fn parse(head: &[u8], origin: Option<&Address>) -> Option<Self> {
        let mut room = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut parsed = httparse::Request::new(&mut room);
        parsed.parse(head).ok()?;
        let method = parsed.method?;
        let target = parsed.path?;
        if method == "CONNECT" && origin.is_none() {
            return Some(Self {
                address: Address::parse(target)?,
                plain: None,
            });
        }
        let (address, path) = match origin {
            Some(origin) => (origin.clone(), target.starts_with('/').then_some(target)?),
            None => {
                let rest = target.strip_prefix("http://")?;
                let path = rest.find('/').map_or("/", |at| &rest[at..]);
                (Address::parse(target)?, path)
            }
        };
        let mut headers = Vec::new();
        let mut length = None;
        for httparse::Header { name, value } in &*parsed.headers {
            let name = name.to_ascii_lowercase();
            // The body's end must be certain, or a second request to another host could follow it.
            if name == "transfer-encoding" || name == "content-length" && length.is_some() {
                return None;
            } else if name == "content-length" {
                length = Some(str::from_utf8(value).ok()?.parse().ok()?);
            }
            if !NOT_FORWARDED.contains(&name.as_str()) {
                headers.extend([name.as_bytes(), b": ", value, b"\r\n"].concat());
            }
        }
        let plain = Plain {
            method: method.to_owned(),
            path: path.to_owned(),
            headers,
            body_bytes: length.unwrap_or(0),
        };
        Some(Self {
            address,
            plain: Some(plain),
        })
    }
}

impl Plain {
    /// `for_proxy` holds further headers, if the head goes to another proxy.
    pub fn head(&self, address: &Address, for_proxy: Option<&str>) -> Vec<u8> {
        let address = address.to_string();
        let host = address.strip_suffix(":80").unwrap_or(&address);
        let origin = for_proxy.map(|_| format!("http://{host}"));
        let start = format!(
            "{} {}{} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n{}",
            self.method,
            origin.unwrap_or_default(),
            self.path,
            for_proxy.unwrap_or_default()
        );
        [start.as_bytes(), &self.headers, b"\r\n"].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_url_alone_says_where_a_request_goes() {
        let head = b"GET http://a.example/x?y HTTP/1.1\r\nHost: b.example\r\nProxy-Connection: keep-alive\r\nAccept: */*\r\n\r\n";
        let Request { address, plain } = Request::parse(head, None).unwrap();
        assert_eq!(
            String::from_utf8(plain.unwrap().head(&address, None)).unwrap(),
            "GET /x?y HTTP/1.1\r\nHost: a.example\r\nConnection: close\r\naccept: */*\r\n\r\n"
        );
    }

    #[test]
    fn a_body_of_uncertain_length_is_refused() {
        for headers in [
            "Transfer-Encoding: chunked",
            "Content-Length: 1\r\nContent-Length: 9",
            "Content-Length: -1",
        ] {
            let head = format!("POST http://a.example/ HTTP/1.1\r\n{headers}\r\n\r\n");
            assert!(Request::parse(head.as_bytes(), None).is_none(), "{headers}");
        }
    }
}
