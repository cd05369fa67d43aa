//! Accepting connections, so that no slow or idle client can hold the server.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncWriteExt as _;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use crate::model::{Error, InputCode, Result};

const MAX_CONNECTIONS: usize = 2048;
/// For a request's headers, and for the next request on an idle connection.
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
/// For a client that has stopped reading.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
/// For a client that is still sending a body which was refused.
const CLOSING_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEADER_BYTES: usize = 32 << 10;

pub async fn listen(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|cause| {
        Error::invalid(
            InputCode::Usage,
            format!("The server cannot listen on {address}: {cause}."),
            "Give --listen a free address of this machine.",
        )
    })
}

pub async fn accept(listener: TcpListener, router: Router) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let mut stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(cause) => {
                tracing::warn!(%cause, "a connection could not be accepted");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let _ = stream.set_nodelay(true);
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(WRITE_TIMEOUT));
        let service = TowerToHyperService::new(router.clone());
        tokio::spawn(async move {
            let mut http = hyper::server::conn::http1::Builder::new();
            http.timer(TokioTimer::new())
                .header_read_timeout(HEADER_TIMEOUT)
                .max_buf_size(MAX_HEADER_BYTES);
            let _ = http
                .serve_connection(TokioIo::new(&mut stream), service)
                .await;
            let _ = tokio::time::timeout(CLOSING_TIMEOUT, close(stream)).await;
            drop(place);
        });
    }
}

/// Closing on unread bytes resets the connection, and the client would never see why it was refused.
async fn close(mut stream: TcpStream) -> std::io::Result<u64> {
    let _ = stream.shutdown().await;
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
}
