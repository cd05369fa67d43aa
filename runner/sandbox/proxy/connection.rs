//! One connection through the proxy: a tunnel, or a single plain request.

use std::io::{self, BufRead as _, BufReader, Read, Write as _};
use std::net::{Shutdown, SocketAddr, TcpStream, ToSocketAddrs as _};
use std::time::{Duration, Instant};

use hyper_util::client::proxy::matcher::Intercept;
use socket2::Socket;

use super::access::Refusal;
use super::request::{Request, read_head, status_in};
use super::{Link, Shared};
use crate::machine::locked;
use crate::model::Address;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const TLS_HANDSHAKE: u8 = 0x16;
/// A step chooses the names and paths, so what is kept of them is bounded.
const MAX_NOTED: usize = 1000;

enum Fault {
    Refused(Refusal),
    Unreachable(String),
}

impl From<io::Error> for Fault {
    fn from(cause: io::Error) -> Self {
        Self::Unreachable(cause.to_string())
    }
}

/// `origin` is the registry whose own port the client came to.
pub fn serve(shared: &Shared, link: &Link, origin: Option<&Address>) -> io::Result<()> {
    let mut client = BufReader::new(&link.client);
    let is_tls = client.fill_buf()?.first() == Some(&TLS_HANDSHAKE);
    let request = match origin.filter(|_| is_tls) {
        Some(origin) => Some(Request {
            address: origin.clone(),
            plain: None,
        }),
        None => Request::parse(&read_head(&mut client)?, origin),
    };
    let Some(request) = request else {
        return answer(link, "400 Bad Request", "this request cannot be passed on");
    };
    let address = &request.address;
    let server = match connect(shared, &request) {
        Ok(server) => &link.server.get_or_init(|| (address.clone(), server)).1,
        Err(fault) => return turn_down(shared, link, address, fault),
    };
    let mut traffic = locked(&shared.traffic);
    traffic.unreachable.remove(address);
    traffic.reached.insert(address.clone());
    drop(traffic);

    if request.plain.is_none() && !is_tls {
        (&link.client).write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    }
    *locked(&link.asked_at) = request.plain.as_ref().map(|_| Instant::now());
    std::thread::scope(|scope| {
        let receive = || {
            let _ = pass_answers(shared, link, server, &request);
            let _ = link.client.shutdown(Shutdown::Both);
        };
        std::thread::Builder::new().spawn_scoped(scope, receive)?;
        let body_bytes = request.plain.as_ref().map(|plain| plain.body_bytes);
        let asked = (&mut client).take(body_bytes.unwrap_or(u64::MAX));
        let _ = pass(asked, server, |_| {
            locked(&link.asked_at).get_or_insert_with(Instant::now);
        });
        // Whatever follows a plain request is never passed on.
        if body_bytes.is_some() && client.fill_buf().is_ok_and(|more| !more.is_empty()) {
            link.close(shared);
        }
        if body_bytes.is_none() {
            let _ = server.shutdown(Shutdown::Write);
        }
        Ok(())
    })
}

fn pass_answers(
    shared: &Shared,
    link: &Link,
    server: &Socket,
    request: &Request,
) -> io::Result<()> {
    let mut path = request.plain.as_ref().map(|plain| &plain.path);
    pass(server, &link.client, |bytes| {
        *locked(&link.asked_at) = None;
        let Some((path, status)) = path.take().zip(status_in(bytes)) else {
            return;
        };
        let statuses = &mut locked(&shared.traffic).statuses;
        let asked = (request.address.clone(), format!("{path:.300}"));
        statuses.remove(&asked);
        if status >= 400 && status != 404 && statuses.len() < MAX_NOTED {
            statuses.insert(asked, status);
        }
    })
}

fn pass(mut from: impl Read, mut to: &Socket, mut see: impl FnMut(&[u8])) -> io::Result<()> {
    let mut chunk = vec![0; 64 << 10];
    loop {
        match from.read(&mut chunk)? {
            0 => return Ok(()),
            count => {
                see(&chunk[..count]);
                to.write_all(&chunk[..count])?;
            }
        }
    }
}

fn turn_down(shared: &Shared, link: &Link, address: &Address, fault: Fault) -> io::Result<()> {
    let mut traffic = locked(&shared.traffic);
    let has_room = traffic.refused.len() + traffic.unreachable.len() < MAX_NOTED;
    let noted = has_room.then(|| address.clone());
    let (status, text) = match fault {
        Fault::Refused(refusal) => {
            traffic.refused.extend(noted.zip(Some(refusal)));
            let text = format!("a setup step may not reach {address} (setup.hosts)");
            ("403 Forbidden", text)
        }
        Fault::Unreachable(cause) => {
            let text = format!("{address} could not be reached: {cause}");
            traffic.unreachable.extend(noted.zip(Some(cause)));
            ("502 Bad Gateway", text)
        }
    };
    drop(traffic);
    answer(link, status, &text)
}

fn answer(link: &Link, status: &str, text: &str) -> io::Result<()> {
    let body = format!("proctor: {text}\n");
    let head = format!("Connection: close\r\nContent-Length: {}", body.len());
    (&link.client).write_all(format!("HTTP/1.1 {status}\r\n{head}\r\n\r\n{body}").as_bytes())
}

/// A plain request's head has been sent when this returns.
fn connect(shared: &Shared, request: &Request) -> Result<Socket, Fault> {
    let address = &request.address;
    let access = shared.access_to(address);
    access.admit_name(address).map_err(Fault::Refused)?;
    let scheme = request.plain.as_ref().map_or("https", |_| "http");
    let upstream = format!("{scheme}://{address}")
        .parse()
        .ok()
        .filter(|_| !address.is_loopback())
        .and_then(|url| shared.upstream.intercept(&url));
    let found = resolve(shared, address).ok_or(Fault::Refused(Refusal::NotAllowed))?;
    for &found in found.iter().flatten() {
        let admitted = access.admit_address(address, found);
        admitted.map_err(Fault::Refused)?;
    }
    // A machine that has a proxy may be unable to resolve a name.
    if let Some(upstream) = upstream {
        return connect_through(&upstream, request);
    }
    let mut server = connect_to_any(&found.map_err(Fault::Unreachable)?)?;
    if let Some(plain) = &request.plain {
        server.write_all(&plain.head(address, None))?;
    }
    Ok(server.into())
}

/// `None` for a step that has asked for too many names.
fn resolve(shared: &Shared, address: &Address) -> Option<Result<Vec<SocketAddr>, String>> {
    let mut resolved = locked(&shared.resolved);
    if resolved.len() >= MAX_NOTED && !resolved.contains_key(address) {
        return None;
    }
    let known = resolved.entry(address.clone()).or_default().clone();
    drop(resolved);
    let look_up = || {
        let found = (address.host.as_str(), address.port).to_socket_addrs();
        found.map(Vec::from_iter).map_err(|cause| cause.to_string())
    };
    Some(known.get_or_init(look_up).clone())
}

fn connect_to_any(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let mut connected = Err(io::Error::other("its name has no address"));
    for address in addresses {
        connected = connected.or_else(|_| TcpStream::connect_timeout(address, CONNECT_TIMEOUT));
    }
    connected.and_then(|server| server.set_nodelay(true).map(|()| server))
}

fn connect_through(upstream: &Intercept, request: &Request) -> Result<Socket, Fault> {
    let broken = |what: String| Fault::Unreachable(format!("this machine's proxy {what}"));
    let url = upstream.uri().to_string();
    let proxy = Address::parse(&url).filter(|_| url.starts_with("http://"));
    let proxy = proxy.ok_or_else(|| broken("is not an http:// one".to_owned()))?;
    let mut server = (proxy.host.as_str(), proxy.port)
        .to_socket_addrs()
        .and_then(|found| connect_to_any(&Vec::from_iter(found)))
        .map_err(|cause| broken(format!("at {proxy} does not answer ({cause})")))?;
    let login = upstream.basic_auth().and_then(|login| login.to_str().ok());
    let login = login.map(|login| format!("Proxy-Authorization: {login}\r\n"));
    let login = login.unwrap_or_default();
    let address = &request.address;
    if let Some(plain) = &request.plain {
        server.write_all(&plain.head(address, Some(&login)))?;
        return Ok(server.into());
    }
    let head = format!("CONNECT {address} HTTP/1.1\r\nHost: {address}\r\n{login}\r\n");
    server.write_all(head.as_bytes())?;
    server.set_read_timeout(Some(CONNECT_TIMEOUT * 2))?;
    // A byte at a time, since what follows the head belongs to the tunnel.
    let head = read_head(&mut BufReader::with_capacity(1, &server))?;
    server.set_read_timeout(None)?;
    match status_in(&head) {
        Some(200..300) => Ok(server.into()),
        status => Err(broken(format!("answered {}", status.unwrap_or_default()))),
    }
}
