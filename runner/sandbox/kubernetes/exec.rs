//! A process in a pod, for callers that are not async.

use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt as _, SinkExt as _};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::Api;
use kube::api::{AttachParams, AttachedProcess, DeleteParams, TerminalSize};
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _, ReadHalf, SimplexStream, WriteHalf};
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::api::{ApiServer, CALL_TIMEOUT, Fault, POLL_INTERVAL, within};
use super::names::CHECK;
use crate::model::Stream;
use crate::model::cluster::Namespace;
use crate::sandbox::launcher::SHELL;
use crate::sandbox::proxy::{Proxy, relay};

const CHUNK_BYTES: usize = 64 * 1024;
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(15);

/// How a process ended, as the API server tells it. That says 0 for some streams that broke, so a 0 is
/// never evidence on its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    Code(i32),
    /// The node answered, with a fault of its runtime.
    Failed(String),
    Broken(String),
}

impl End {
    fn of(status: Option<Status>) -> Self {
        let Some(status) = status else {
            return Self::Broken("the connection closed".to_owned());
        };
        let causes = status
            .details
            .and_then(|details| details.causes)
            .unwrap_or_default();
        let code = causes
            .into_iter()
            .find(|cause| cause.reason.as_deref() == Some("ExitCode"));
        match (
            code.and_then(|cause| cause.message?.parse().ok()),
            status.message.unwrap_or_default(),
        ) {
            _ if status.status.as_deref() == Some("Success") => Self::Code(0),
            (Some(code), _) => Self::Code(code),
            (None, message) if message.contains("error executing command in container") => {
                Self::Failed(message)
            }
            (None, message) => Self::Broken(message),
        }
    }

    pub fn is_success(&self) -> bool {
        *self == Self::Code(0)
    }
}

impl std::fmt::Display for End {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Code(code) => write!(f, "status {code}"),
            Self::Failed(message) | Self::Broken(message) => f.write_str(message),
        }
    }
}

/// The way into one pod.
#[derive(Clone)]
pub struct PodHandle {
    pub server: ApiServer,
    pub namespace: Namespace,
    pub pod: String,
}

impl PodHandle {
    async fn exec(
        &self,
        arguments: &[&str],
        streams: AttachParams,
    ) -> kube::Result<AttachedProcess> {
        let pods = Api::<Pod>::namespaced(self.server.client.clone(), self.namespace.as_str());
        let streams = streams
            .max_stdin_buf_size(CHUNK_BYTES)
            .max_stdout_buf_size(CHUNK_BYTES)
            .max_stderr_buf_size(CHUNK_BYTES);
        pods.exec(&self.pod, [&[SHELL], arguments].concat(), &streams)
            .await
    }

    /// Starts a shell with these arguments.
    pub fn open(&self, arguments: &[&str], streams: AttachParams) -> Result<Exec, Fault> {
        let mut process = self.server.call(self.exec(arguments, streams))?;
        let status = process.take_status();
        Ok(Exec {
            runtime: self.server.runtime.clone(),
            stdin: process.stdin(),
            outputs: [process.stdout(), process.stderr()],
            chunks: [vec![0; CHUNK_BYTES], vec![0; CHUNK_BYTES]],
            end: async { End::of(status?.await).into() }.boxed(),
            process,
        })
    }

    /// Dropping the set stops it. If it fails, the step's supervisor gives up waiting, and says so.
    pub fn start_relay(&self, proxy: &Proxy) -> JoinSet<Option<()>> {
        let pod = self.clone();
        let proxy = proxy.clone();
        let carry = async move {
            let arguments = relay::arguments(&proxy);
            let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
            let streams = AttachParams::default().stdin(true).stderr(false);
            let mut process = pod.exec(&arguments, streams.container(CHECK)).await.ok()?;
            relay::carry(proxy, process.stdout()?, process.stdin()?)
                .await
                .ok()
        };
        let mut relay = JoinSet::new();
        relay.spawn_on(carry, &self.server.runtime);
        relay
    }

    /// With no grace, so that the pod goes even if its node is out of reach. Returns whether it is gone.
    pub async fn delete(&self) -> bool {
        let pods = self.server.pods(&self.namespace);
        let at_once = DeleteParams::default().grace_period(0);
        let deleted = within(REMOVAL_TIMEOUT, pods.delete(&self.pod, &at_once)).await;
        deleted.map_or_else(|fault| fault.status == Some(404), |_| true)
    }

    /// Runs a script that prints nothing.
    pub async fn run_silent(&self, container: &str, script: &str, timeout: Duration) -> End {
        let run = async {
            let mut process = self
                .exec(
                    &["-c", script],
                    AttachParams::default().container(container),
                )
                .await?;
            Ok(match process.take_status() {
                Some(status) => status.await,
                None => None,
            })
        };
        within(timeout, run)
            .await
            .map_or_else(|fault| End::Broken(fault.message), End::of)
    }
}

pub enum Heard<'a> {
    Output(Stream, &'a [u8]),
    Nothing,
    /// It comes once, after all the output.
    End(End),
}

/// Dropping it closes the streams, and does not end the process.
pub struct Exec {
    runtime: Handle,
    process: AttachedProcess,
    stdin: Option<WriteHalf<SimplexStream>>,
    outputs: [Option<ReadHalf<SimplexStream>>; 2],
    chunks: [Vec<u8>; 2],
    end: BoxFuture<'static, Option<End>>,
}

impl Exec {
    /// Returns within a moment, so that the caller can look at its clock.
    pub fn listen(&mut self) -> Heard<'_> {
        async fn read(
            output: &mut Option<ReadHalf<SimplexStream>>,
            chunk: &mut [u8],
        ) -> Option<usize> {
            let count = output
                .as_mut()?
                .read(chunk)
                .await
                .ok()
                .filter(|count| *count > 0);
            output.take_if(|_| count.is_none());
            count
        }

        let [stdout, stderr] = &mut self.outputs;
        let [out, err] = &mut self.chunks;
        let end = &mut self.end;
        let next = async {
            tokio::select! {
                Some(count) = read(stdout, out) => Ok((Stream::Stdout, count)),
                Some(count) = read(stderr, err) => Ok((Stream::Stderr, count)),
                else => Err(end.await),
            }
        };
        match self
            .runtime
            .block_on(async { timeout(POLL_INTERVAL, next).await })
        {
            Ok(Ok((stream, count))) => Heard::Output(
                stream,
                &self.chunks[usize::from(stream == Stream::Stderr)][..count],
            ),
            Ok(Err(end)) => {
                self.end = async { None }.boxed();
                Heard::End(end.unwrap_or_else(|| End::of(None)))
            }
            Err(_) => Heard::Nothing,
        }
    }

    /// Returns within a moment too, with the number of bytes that were taken.
    pub fn send(&mut self, bytes: &[u8]) -> usize {
        let sent = self.runtime.block_on(async {
            timeout(POLL_INTERVAL, self.stdin.as_mut()?.write(bytes))
                .await
                .ok()?
                .ok()
        });
        sent.unwrap_or(0)
    }

    pub fn close_input(&mut self) {
        if let Some(mut stdin) = self.stdin.take() {
            let _ = self.runtime.block_on(stdin.shutdown());
        }
    }

    pub fn resize(&mut self, height: u16, width: u16) {
        if let Some(mut sizes) = self.process.terminal_size() {
            let _ = self.runtime.block_on(async {
                timeout(CALL_TIMEOUT, sizes.send(TerminalSize { width, height })).await
            });
        }
    }
}
