//! The server's HTTP side. `routes` is the whole API, and the rest serves and describes that table.

mod api;
pub mod body;
mod call;
mod connections;
mod events;
mod exchange;
mod first_client;
mod guard;
mod logging;
mod metrics;
mod monitoring;
mod openapi;
pub mod reply;
mod routes;
pub mod server;
mod webhooks;
pub mod witness;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use axum::Router;
use axum::http::StatusCode;
use axum::routing::{get, post};
use metrics::Metrics;
use monitoring::health;
use server::{Server, Shared};

use crate::model::Result;
use crate::service::hosted::Host;

/// The calls that are worked on at once, beside challenges. More wait their turn, and a call that waits for a result takes none.
const CALL_THREADS: usize = 32;

pub struct Settings {
    pub listen: SocketAddr,
    /// The names by which clients may reach the server, beside localhost and addresses.
    pub hosts: Vec<String>,
    /// How long running checks get after SIGTERM.
    pub drain: Duration,
}

/// Returns once the server has drained. `pages` are served beside the API.
pub fn serve(host: Host, settings: Settings, pages: Router<Shared>) -> Result<()> {
    logging::start();
    // Each connection, and each layer of a sandbox, takes a descriptor.
    let files = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    let current = files
        .current
        .max(Some(files.maximum.unwrap_or(u64::MAX).min(16_384)));
    let _ = rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current, ..files },
    );

    let runtime = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(CALL_THREADS + host.slots())
        .enable_all()
        .build();
    let runtime = runtime.context("starting the server")?;
    let server = Arc::new(Server {
        metrics: Metrics::new(&host.measures),
        host: Arc::new(host),
        hosts: settings.hosts,
    });
    let router = api::router()
        .layer(axum::middleware::from_fn(first_client::translate))
        .merge(pages)
        .route(webhooks::PATH, post(webhooks::receive))
        .route(exchange::PATH, post(exchange::answer))
        .route("/healthz", get(health))
        .route("/metrics", get(monitoring::show))
        .route(
            "/api/v1/openapi.json",
            get(async || reply::json(StatusCode::OK, &openapi::document())),
        )
        .fallback(async || {
            reply::problem(
                StatusCode::NOT_FOUND,
                "not_found",
                "There is nothing at this path.",
            )
        })
        .method_not_allowed_fallback(async || {
            reply::problem(
                StatusCode::METHOD_NOT_ALLOWED,
                "invalid_usage",
                "This path does not take that method.",
            )
        })
        .layer(axum::middleware::from_fn_with_state(
            server.clone(),
            guard::guard,
        ))
        .with_state(server.clone());
    let served = runtime.block_on(async {
        let listener = connections::listen(settings.listen).await?;
        tracing::info!(address = %listener.local_addr().context("listening")?, "listening");
        server
            .host
            .warnings
            .iter()
            .for_each(|warning| tracing::warn!("{warning}"));
        tokio::spawn(connections::accept(listener, router));
        tokio::spawn(monitoring::count_verdicts(
            server.clone(),
            server.host.news(),
        ));
        work_until_drained(&server, settings.drain).await;
        Ok(())
    });
    runtime.shutdown_timeout(Duration::from_secs(2));
    served
}

async fn work_until_drained(server: &Server, timeout: Duration) {
    let host = server.host.clone();
    let tick = || tokio::time::sleep(Duration::from_millis(50));
    let workers = std::thread::spawn(move || host.work());
    while !server.host.is_draining() {
        tick().await;
    }
    tracing::info!(
        running = server.host.load().running,
        waiting = server.host.load().waiting,
        "draining"
    );
    let told = tokio::time::Instant::now();
    while !workers.is_finished() || server.host.load().running > 0 {
        if told.elapsed() > timeout {
            server.host.abandon_running_checks();
        }
        tick().await;
    }
    // Whoever waits for the last results should get them.
    let drained = tokio::time::Instant::now();
    while drained.elapsed() < Duration::from_secs(3) && {
        tick().await;
        server.metrics.calls_in_flight() > 0
    } {}
    tracing::info!("stopped");
}
