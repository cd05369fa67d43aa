//! The commands' other way to an answer: a server. The client captures, and the server does the rest.

mod api;
mod follow;
mod submit;
mod transport;

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde_json::Value;

use transport::{Sent, Transport};

use crate::model::{DeclineCode, Error, Result, Standing, exit_status};
use crate::service::sending::Sender;
use crate::service::{Report, Service};

/// How long a full queue, or a server that is restarting, is waited for.
const PERSISTENCE: Duration = Duration::from_secs(60);
const USUAL_PATIENCE: Duration = Duration::from_secs(120);
/// For an upload to be checked, and for a challenge.
const LONG_PATIENCE: Duration = Duration::from_secs(7200);

pub struct Remote {
    local: Arc<Service>,
    transport: Transport,
    standing: OnceLock<Standing>,
}

impl Remote {
    pub fn new(local: Arc<Service>, url: &str, token: Option<&str>) -> Result<Self> {
        Ok(Self { local, transport: Transport::new(url, token)?, standing: OnceLock::new() })
    }

    fn standing(&self) -> Result<&Standing> {
        if let Some(standing) = self.standing.get() {
            return Ok(standing);
        }
        let standing = self.persist(false, || {
            self.transport.read(self.transport.send("me", &Value::Null, &Sent::Nothing, USUAL_PATIENCE)?)
        })?;
        Ok(self.standing.get_or_init(|| standing))
    }

    fn sender(&self) -> Result<Sender<'_>> {
        self.local.sender(&self.standing()?.policy)
    }

    /// An overloaded server did nothing. One that went away may have, so only what is `repeatable` is sent again.
    fn persist<T>(&self, repeatable: bool, call: impl Fn() -> Result<T>) -> Result<T> {
        let started = Instant::now();
        loop {
            match call() {
                Err(Error::Declined { code, .. })
                    if (code == DeclineCode::Overloaded || repeatable && code == DeclineCode::ServerUnavailable)
                        && started.elapsed() < PERSISTENCE
                        && !self.local.is_interrupted() =>
                {
                    std::thread::sleep(Duration::from_secs(1));
                }
                answer => return answer,
            }
        }
    }

    /// `path` is beneath the team. The status comes back too.
    fn call<T: DeserializeOwned>(&self, path: &str, query: &Value, sent: &Sent) -> Result<(T, u16)> {
        let path = format!("teams/{}/{path}", self.standing()?.member.team);
        let patience = if matches!(sent, Sent::Upload(_)) || path.ends_with("/challenge") {
            LONG_PATIENCE
        } else {
            USUAL_PATIENCE
        };
        self.persist(!matches!(sent, Sent::Json(_, None)), || {
            let answer = self.transport.send(&path, query, sent, patience)?;
            let status = answer.status;
            Ok((self.transport.read(answer)?, status))
        })
    }

    fn get<T: DeserializeOwned>(&self, path: &str, query: Value) -> Result<T> {
        Ok(self.call(path, &query, &Sent::Nothing)?.0)
    }

    fn post<T: DeserializeOwned>(&self, path: &str, body: Value) -> Result<T> {
        Ok(self.call(path, &Value::Null, &Sent::Json(&body, None))?.0)
    }

    fn post_for_result(&self, path: &str, body: Value, key: Option<&str>) -> Result<Report> {
        let (report, status): (Report, _) = self.call(path, &Value::Null, &Sent::Json(&body, key))?;
        Ok(Report { exit_status: if status < 300 { exit_status::PASS } else { exit_status::REFUSED }, ..report })
    }

    /// Only this side can look at the tree.
    fn with_applicability(&self, report: Report) -> Report {
        let applicability = report
            .snapshot
            .as_ref()
            .map_or(report.applicability, |snapshot| self.local.applicability_here(snapshot.id));
        Report { applicability, ..report }
    }
}
