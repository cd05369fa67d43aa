//! One pod, from its creation to its deletion, and whether it can still be relied on.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::Context as _;
use futures_util::StreamExt as _;
use k8s_openapi::api::core::v1::Event;
use kube::Api;
use kube::api::{DynamicObject, ListParams, PostParams, WatchEvent, WatchParams};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::api::{CALL_TIMEOUT, Fault, POLL_INTERVAL, within};
use super::cleanup::CleanupGuard;
use super::context::ClusterContext;
use super::exec::{End, PodHandle};
use super::names::KEEPER;
use super::status::{self, Progress, Running};
use crate::machine;
use crate::model::{BlockerCode, Error, Result, Span};

const RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// How far a pod's status may lag behind what its node has done.
const MAX_STATUS_LAG: Duration = Duration::from_secs(10);
/// Time for a node's next two pulls, in case the image was only just pushed.
const REFUSED_PULL_TIMEOUT: Duration = Duration::from_secs(45);

/// It is deleted when it is dropped.
pub struct Pod {
    pub handle: PodHandle,
    pub node_timeout: Duration,
    asked_at: Instant,
    seen: watch::Receiver<Result<Value, Fault>>,
    /// When its node last answered, once the pod runs.
    pulse: OnceLock<(watch::Receiver<Instant>, JoinSet<()>)>,
    _follower: JoinSet<()>,
    _cleanup: CleanupGuard,
}

impl Pod {
    /// The name in `spec` gets a random ending. A full quota is waited for, like a full node.
    pub fn create(cluster: &ClusterContext, mut spec: Value) -> Result<Self> {
        let server = cluster.server;
        let namespace = &cluster.placement.namespace;
        let asked_at = Instant::now();
        let name = format!(
            "{}-{}",
            spec["metadata"]["name"].as_str().unwrap_or_default(),
            hex::encode(machine::random::<10>()?)
        );
        spec["metadata"]["name"] = json!(name);
        let object: DynamicObject = serde_json::from_value(spec).context("describing a pod")?;
        let pods = server.pods(namespace);
        let handle = PodHandle {
            server: server.clone(),
            namespace: namespace.clone(),
            pod: name.clone(),
        };
        let cleanup = CleanupGuard::note(&handle, cluster.notes)?;
        while let Err(fault) = server.call(pods.create(&PostParams::default(), &object)) {
            let is_busy = matches!(fault.status, Some(409 | 429))
                || fault.message.contains("exceeded quota")
                || fault.message.contains("status unknown for quota");
            if is_busy && asked_at.elapsed() < cluster.schedule_timeout() {
                cluster.pause(RETRY_INTERVAL)?;
                continue;
            }
            if fault.had_no_effect() {
                cleanup.dismiss();
            }
            return Err(if is_busy {
                cluster.no_room(&fault.message)
            } else {
                server.failed("create a pod", &fault).into()
            });
        }
        let (publisher, seen) = watch::channel(Ok(json!(object)));
        let mut follower = JoinSet::new();
        follower.spawn_on(follow(pods, name, publisher), &server.runtime);
        Ok(Self {
            handle,
            node_timeout: Duration::from_millis(cluster.placement.settings.node_timeout.0),
            asked_at,
            seen,
            pulse: OnceLock::new(),
            _follower: follower,
            _cleanup: cleanup,
        })
    }

    pub fn wait_until_running(&self, cluster: &ClusterContext) -> Result<Running> {
        let server = cluster.server;
        let mut seen = self.seen.clone();
        let mut scheduled_at = None;
        let mut first_failed_pull = None;
        loop {
            let progress = seen
                .borrow_and_update()
                .as_ref()
                .map(status::progress)
                .map_err(|fault| server.failed("watch a pod", fault))?;
            match progress {
                Progress::Running(running) => {
                    self.pulse.get_or_init(|| self.take_pulse());
                    return Ok(running);
                }
                Progress::Stuck(blocker) => return Err(blocker.into()),
                Progress::PullFailed(fault) => {
                    // While a node waits to try again, its status may no longer give the cause.
                    let (failed_at, first) =
                        first_failed_pull.get_or_insert((Instant::now(), fault));
                    let timeout = if first.was_refused {
                        REFUSED_PULL_TIMEOUT
                    } else {
                        Duration::MAX
                    };
                    if failed_at.elapsed() > timeout.min(cluster.schedule_timeout()) {
                        return Err(first.blocker.clone().into());
                    }
                }
                Progress::Unscheduled(reason)
                    if self.asked_at.elapsed() > cluster.schedule_timeout() =>
                {
                    return Err(cluster.no_room(&reason));
                }
                // The scheduler gets time to answer, however short the policy's wait.
                Progress::Unseen
                    if self.asked_at.elapsed() > cluster.schedule_timeout().max(CALL_TIMEOUT) =>
                {
                    return Err(cluster.no_room("No scheduler has looked at it"));
                }
                Progress::Starting(reason)
                    if scheduled_at.get_or_insert_with(Instant::now).elapsed()
                        > cluster.start_timeout() =>
                {
                    return Err(Error::refused(
                        BlockerCode::SandboxUnavailable,
                        format!(
                            "The pod did not start within {} on {reason}.{}",
                            Span::of(cluster.start_timeout()),
                            self.last_warning().unwrap_or_default()
                        ),
                        "See `kubectl get events` in the namespace. A slow pull needs a longer `kubernetes.schedule_timeout`.",
                    ));
                }
                Progress::Unseen | Progress::Unscheduled(_) | Progress::Starting(_) => {}
            }
            let _ = server
                .runtime
                .block_on(async { tokio::time::timeout(POLL_INTERVAL * 5, seen.changed()).await });
            cluster.pause(Duration::ZERO)?;
        }
    }

    /// A pod whose network or volumes cannot be set up says so only in its events.
    fn last_warning(&self) -> Option<String> {
        let PodHandle {
            server,
            namespace,
            pod,
        } = &self.handle;
        let events = server.objects::<Event>(namespace);
        let warnings =
            ListParams::default().fields(&format!("involvedObject.name={pod},type=Warning"));
        Some(format!(
            " {}",
            server.call(events.list(&warnings)).ok()?.items.pop()?.data["message"].as_str()?
        ))
    }

    /// A stream from a node that is cut off just stays silent, like that of a quiet check.
    fn take_pulse(&self) -> (watch::Receiver<Instant>, JoinSet<()>) {
        let (beats, heard_at) = watch::channel(Instant::now());
        let mut task = JoinSet::new();
        let handle = self.handle.clone();
        let timeout = self.node_timeout;
        let beat = async move {
            loop {
                tokio::time::sleep((timeout / 4).max(RETRY_INTERVAL)).await;
                let end = handle.run_silent(KEEPER, ":", timeout / 2).await;
                if !matches!(end, End::Broken(_)) {
                    beats.send_replace(Instant::now());
                }
            }
        };
        task.spawn_on(beat, &self.handle.server.runtime);
        (heard_at, task)
    }

    pub fn silence(&self) -> Option<String> {
        let is_silent = self
            .pulse
            .get()
            .is_some_and(|(heard_at, _)| heard_at.borrow().elapsed() > self.node_timeout);
        is_silent.then(|| {
            format!(
                "The pod's node, or the API server, has not answered for {} (`kubernetes.node_timeout`).",
                Span::of(self.node_timeout)
            )
        })
    }

    /// Why the pod is of no more use, as far as is known by now.
    pub fn trouble(&self) -> Option<String> {
        self.seen
            .borrow()
            .as_ref()
            .ok()
            .and_then(status::removal)
            .or_else(|| self.silence())
    }

    pub fn has_outgrown_its_disk(&self) -> bool {
        self.seen
            .borrow()
            .as_ref()
            .is_ok_and(status::ran_out_of_disk)
    }

    /// For a stream that broke: waits a little for the pod's status to say why. Returns that, and the pod.
    pub fn await_loss(&self) -> Option<(String, Value)> {
        let mut seen = self.seen.clone();
        let lost = seen.wait_for(|pod| pod.as_ref().is_ok_and(|pod| status::loss(pod).is_some()));
        let lag = MAX_STATUS_LAG.min(self.node_timeout);
        let runtime = &self.handle.server.runtime;
        let seen = runtime.block_on(async { tokio::time::timeout(lag, lost).await });
        let pod = seen.ok()?.ok()?.clone().ok()?;
        Some((status::loss(&pod)?, pod))
    }

    /// Asks the API server itself, and with `has_doubt` the node too.
    pub fn confirm_alive(&self, has_doubt: bool) -> Result<(), String> {
        let server = &self.handle.server;
        let pods = server.pods(&self.handle.namespace);
        let began = Instant::now();
        let pod = loop {
            match server.call(pods.get_opt(&self.handle.pod)) {
                Ok(pod) => break json!(pod),
                Err(_) if began.elapsed() < self.node_timeout => std::thread::sleep(RETRY_INTERVAL),
                Err(fault) => {
                    return Err(format!(
                        "The API server did not confirm the check's end: {}.",
                        fault.message
                    ));
                }
            }
        };
        status::removal(&pod)
            .or_else(|| self.silence())
            .map_or(Ok(()), Err)?;
        if has_doubt
            && !server
                .runtime
                .block_on(self.handle.run_silent(KEEPER, ":", self.node_timeout))
                .is_success()
        {
            return Err(self.await_loss().map_or_else(
                || "The pod stopped answering as the check ended.".to_owned(),
                |(loss, _)| loss,
            ));
        }
        Ok(())
    }
}

/// Publishes each state of the pod, until it is gone or we may not see it.
async fn follow(pods: Api<DynamicObject>, name: String, seen: watch::Sender<Result<Value, Fault>>) {
    let only_it = WatchParams::default().fields(&format!("metadata.name={name}"));
    let last = loop {
        let round = async {
            // A watch that begins after the deletion would never tell of it.
            let Some(pod) = within(CALL_TIMEOUT, pods.get_opt(&name)).await? else {
                return Ok(true);
            };
            let version = pod.metadata.resource_version.clone().unwrap_or_default();
            let _ = seen.send(Ok(json!(pod)));
            let mut events = within(CALL_TIMEOUT, pods.watch(&only_it, &version))
                .await?
                .boxed();
            while let Ok(Some(Ok(event))) = tokio::time::timeout(CALL_TIMEOUT, events.next()).await
            {
                match event {
                    WatchEvent::Added(pod) | WatchEvent::Modified(pod) => {
                        drop(seen.send(Ok(json!(pod))))
                    }
                    WatchEvent::Deleted(_) => return Ok(true),
                    WatchEvent::Bookmark(_) => {}
                    WatchEvent::Error(_) => break,
                }
            }
            Ok::<_, Fault>(false)
        };
        match round.await {
            Ok(true) => break Ok(Value::Null),
            Err(fault) if fault.status == Some(403) => break Err(fault),
            _ => tokio::time::sleep(RETRY_INTERVAL).await,
        }
    };
    // An eviction says why before the pod goes.
    seen.send_if_modified(|known| {
        let is_news = !known
            .as_ref()
            .is_ok_and(|pod| status::removal(pod).is_some());
        if is_news {
            *known = last;
        }
        is_news
    });
}
