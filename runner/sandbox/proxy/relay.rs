//! Carries a container's connections to the proxy over the streams of one process in it.
//!
//! So an engine or a node need share nothing with the runner. A frame is a connection's number and a length, four
//! bytes each, and then that many bytes. A connection's first frame holds its port, and an empty one is its end.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;

use tokio::io::{AsyncRead, AsyncReadExt as _, AsyncWrite, AsyncWriteExt as _};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::mpsc;

use super::Proxy;

/// An image may have any one of these. The supervisor looks for the same.
const START: &str = r#"perl=$1 python=$2 node=$3
shift 3
if command -v perl; then exec perl -e "$perl" "$@" >&3; fi
if command -v python3; then exec python3 -I -c "$python" "$@" >&3; fi
exec node -e "$node" "$@" >&3"#;
const PROGRAMS: [&str; 3] = [
    include_str!("relay.pl"),
    include_str!("relay.py"),
    include_str!("relay.js"),
];
const MAX_FRAME_BYTES: usize = 1 << 20;
const CHUNK_BYTES: usize = 64 << 10;

/// The arguments of the shell that starts the relay.
pub fn arguments(proxy: &Proxy) -> Vec<String> {
    let script = format!("exec 3>&1 >/dev/null\n{START}");
    let first = ["-c", &script, "proctor-relay"].into_iter().chain(PROGRAMS);
    let ports = proxy.ports().into_iter().map(|port| port.to_string());
    first.map(str::to_owned).chain(ports).collect()
}

/// Ends with the relay. The relay runs beside the step's code, so its frames are no more trusted than that.
pub async fn carry(
    proxy: Proxy,
    mut from_relay: impl AsyncRead + Unpin,
    mut to_relay: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let (frames, mut waiting) = mpsc::channel::<Vec<u8>>(16);
    let send = async {
        while let Some(frame) = waiting.recv().await {
            to_relay.write_all(&frame).await?;
            to_relay.flush().await?;
        }
        Ok(())
    };
    let receive = async {
        let mut open = HashMap::<u32, OwnedWriteHalf>::new();
        let mut latest = 0;
        loop {
            let number = from_relay.read_u32().await?;
            let length = from_relay.read_u32().await? as usize;
            if length > MAX_FRAME_BYTES {
                return Err(io::ErrorKind::InvalidData.into());
            }
            let mut bytes = vec![0; length];
            from_relay.read_exact(&mut bytes).await?;
            if number > latest {
                latest = number;
                match hand_over(&proxy, &bytes) {
                    Ok((answers, requests)) => {
                        open.insert(number, requests);
                        tokio::spawn(pass_answers(number, answers, frames.clone()));
                    }
                    Err(_) => drop(frames.send(frame(number, &[])).await),
                }
            } else if let Some(requests) = open.get_mut(&number)
                && (bytes.is_empty() || requests.write_all(&bytes).await.is_err())
            {
                open.remove(&number);
            }
        }
    };
    tokio::select! {
        ended = send => ended,
        ended = receive => ended,
    }
}

fn hand_over(proxy: &Proxy, port: &[u8]) -> io::Result<(OwnedReadHalf, OwnedWriteHalf)> {
    let port = u16::from_be_bytes(port.try_into().map_err(io::Error::other)?);
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    proxy.serve(port, OwnedFd::from(theirs).into())?;
    ours.set_nonblocking(true)?;
    Ok(UnixStream::from_std(ours)?.into_split())
}

async fn pass_answers(number: u32, mut answers: OwnedReadHalf, frames: mpsc::Sender<Vec<u8>>) {
    let mut chunk = vec![0; CHUNK_BYTES];
    loop {
        let count = answers.read(&mut chunk).await.unwrap_or(0);
        if frames.send(frame(number, &chunk[..count])).await.is_err() || count == 0 {
            return;
        }
    }
}

fn frame(number: u32, bytes: &[u8]) -> Vec<u8> {
    let length = u32::try_from(bytes.len()).unwrap_or_default();
    [&number.to_be_bytes(), &length.to_be_bytes(), bytes].concat()
}
