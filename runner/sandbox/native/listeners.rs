//! A setup step's way to its proxy. `init` listens in the sandbox's network, and the runner accepts from outside it.

use std::io;
use std::net::{Ipv4Addr, Shutdown, TcpListener};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use rustix::net::RecvFlags;
use socket2::Socket;

use super::protocol::{receive_optional_file, send_file};
use crate::sandbox::Proxy;

/// Dropping it ends the threads that accept.
#[derive(Default)]
pub struct Listeners(Vec<Arc<Socket>>);

pub fn send(ports: &[u16], runner: &UnixStream) -> io::Result<()> {
    ports.iter().try_for_each(|&port| {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        send_file(runner, Some(listener.as_fd()))
    })
}

impl Listeners {
    /// A helper that has failed sends its report instead, which is left to be read.
    pub fn receive(proxy: &Proxy, helper: &UnixStream) -> io::Result<Self> {
        let mut listeners = Self::default();
        for port in proxy.ports() {
            let mut first = [b'{'];
            rustix::io::retry_on_intr(|| {
                rustix::net::recv(helper, &mut first[..], RecvFlags::PEEK).map(drop)
            })?;
            if first != [0] {
                break;
            }
            let listener = receive_optional_file(helper)?.ok_or(io::ErrorKind::InvalidData)?;
            let listener = listeners.0.push_mut(Arc::new(listener.into())).clone();
            let proxy = proxy.clone();
            std::thread::Builder::new().spawn(move || {
                while let Ok((client, _)) = listener.accept() {
                    let _ = client.set_tcp_nodelay(true);
                    let _ = proxy.serve(port, client);
                }
            })?;
        }
        Ok(listeners)
    }
}

impl Drop for Listeners {
    fn drop(&mut self) {
        for listener in &self.0 {
            let _ = listener.shutdown(Shutdown::Both);
        }
    }
}
