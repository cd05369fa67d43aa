//! One of our own scripts in a pod, as a plain reader and writer that give up when the pod does.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use kube::api::AttachParams;

use super::api::TRANSFER_TIMEOUT;
use super::exec::{End, Exec, Heard};
use super::pod::Pod;
use crate::model::{BlockerCode, Error, Result, Span, Stream};
use crate::sandbox::{guest, launcher};

const MAX_STDERR_BYTES: usize = 500;
const MAX_ANSWER_BYTES: u64 = 1 << 20;

/// Where a series of scripts runs, and for how long it may.
#[derive(Clone, Copy)]
pub struct PodExec<'a> {
    pod: &'a Pod,
    container: &'static str,
    cancelled: Option<&'a AtomicBool>,
    began: Instant,
}

impl<'a> PodExec<'a> {
    pub fn new(pod: &'a Pod, container: &'static str, cancelled: Option<&'a AtomicBool>) -> Self {
        Self {
            pod,
            container,
            cancelled,
            began: Instant::now(),
        }
    }

    pub fn in_container(self, container: &'static str) -> Self {
        Self { container, ..self }
    }

    /// The script finds the image's own `PATH` in `$image_path`. That may lead into the workspace.
    pub fn start(self, script: &str, arguments: &[&str]) -> io::Result<ScriptIo<'a>> {
        let script = format!(
            "image_path=$PATH PATH={}\n{}",
            guest::PATH,
            launcher::without_comments(script)
        );
        let streams = AttachParams::default()
            .container(self.container)
            .stdin(true);
        let exec = self
            .pod
            .handle
            .open(&[&["-c", &script, "proctor"], arguments].concat(), streams);
        let exec = exec.map_err(|fault| io::Error::other(fault.message))?;
        Ok(ScriptIo {
            pod_exec: self,
            exec,
            unread: VecDeque::new(),
            stderr: Vec::new(),
            end: None,
        })
    }

    /// What a script prints, before any check has started.
    pub fn ask(self, script: &str, arguments: &[&str]) -> Result<String> {
        let mut answer = Vec::new();
        let asked = self
            .start(script, arguments)
            .and_then(|script_io| script_io.take(MAX_ANSWER_BYTES).read_to_end(&mut answer));
        asked.map_err(|cause| self.blocked("examined", &cause))?;
        Ok(String::from_utf8_lossy(&answer).into_owned())
    }

    /// What a failed script means for a check that has not started.
    pub fn blocked(self, done: &str, cause: &dyn std::fmt::Display) -> Error {
        if self.is_cancelled() {
            return Error::Interrupted;
        }
        Error::refused(
            BlockerCode::SandboxUnavailable,
            format!(
                "The pod could not be {done}: {}.",
                cause.to_string().trim_end_matches('.')
            ),
            "Try the cluster with `proctor doctor --backend kubernetes`, then run the check again.",
        )
    }

    fn is_cancelled(self) -> bool {
        self.cancelled
            .is_some_and(|cancelled| cancelled.load(Ordering::Relaxed))
    }
}

/// Its input is closed by the first read. A script that fails gives an error in place of the end of its output.
pub struct ScriptIo<'a> {
    pod_exec: PodExec<'a>,
    exec: Exec,
    unread: VecDeque<u8>,
    stderr: Vec<u8>,
    end: Option<End>,
}

impl ScriptIo<'_> {
    fn check_deadline(&self) -> io::Result<()> {
        let is_late = self.pod_exec.began.elapsed() > TRANSFER_TIMEOUT;
        let late =
            is_late.then(|| format!("the transfer took more than {}", Span::of(TRANSFER_TIMEOUT)));
        let cancelled = self
            .pod_exec
            .is_cancelled()
            .then(|| "it was cancelled".to_owned());
        late.or(cancelled)
            .or_else(|| self.pod_exec.pod.trouble())
            .map_or(Ok(()), |cause| Err(io::Error::other(cause)))
    }

    fn listen(&mut self) {
        match self.exec.listen() {
            Heard::Output(Stream::Stdout, bytes) => self.unread.extend(bytes),
            Heard::Output(Stream::Stderr, bytes) => {
                self.stderr.extend(
                    bytes
                        .iter()
                        .take(MAX_STDERR_BYTES.saturating_sub(self.stderr.len())),
                );
            }
            Heard::End(end) => self.end = Some(end),
            Heard::Nothing => {}
        }
    }

    fn failure(&self, end: &End) -> io::Error {
        let stderr = String::from_utf8_lossy(&self.stderr);
        io::Error::other(
            stderr
                .lines()
                .next()
                .map_or_else(|| end.to_string(), |first| format!("{first} ({end})")),
        )
    }
}

impl Read for ScriptIo<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.exec.close_input();
        while self.unread.is_empty() {
            match &self.end {
                Some(End::Code(0)) => return Ok(0),
                Some(end) => return Err(self.failure(end)),
                None => self.check_deadline().map(|()| self.listen())?,
            }
        }
        self.unread.read(buffer)
    }
}

impl Write for ScriptIo<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            self.end
                .as_ref()
                .map_or_else(|| self.check_deadline(), |end| Err(self.failure(end)))?;
            match self.exec.send(bytes) {
                0 if !bytes.is_empty() => self.listen(),
                sent => return Ok(sent),
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
