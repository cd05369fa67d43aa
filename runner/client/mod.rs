//! The commands' other way to an answer: a server. The client captures, and the server does the rest.

mod api;
mod credential;
mod follow;
mod ranges;
mod repositories;
mod submit;
mod tokens;
mod transport;

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

pub use credential::Credential;
use serde::de::DeserializeOwned;
use serde_json::Value;
use transport::{Failure, Sent, Transport};

use crate::model::{DeclineCode, Error, Result, Standing, exit_status};
use crate::service::sending::{Sender, applicability_here};
use crate::service::{Change, Report, Service};

/// Sending one of these twice does no more than sending it once, though it has no key.
const IDEMPOTENT_POSTS: [&str; 7] = [
    "/tokens/revoke",
    "/objects/missing",
    "/gate",
    "/judge",
    "/run",
    "/cancel",
    "/approve",
];
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
/// For an upload to be checked, and for a challenge or a judgement.
const LONG_TIMEOUT: Duration = Duration::from_secs(7200);

/// What to do about a full queue, or a server that is restarting.
pub struct Retry {
    pub within: Duration,
    /// Told once for each call, when the wait begins.
    pub announce: Box<dyn Fn(&Error) + Send + Sync>,
}

pub struct Remote {
    local: Arc<Service>,
    address: String,
    transport: Transport,
    retry: Retry,
    standing: OnceLock<Standing>,
}

impl Remote {
    pub fn new(
        local: Arc<Service>,
        url: &str,
        credential: Credential,
        retry: Retry,
    ) -> Result<Self> {
        Ok(Self {
            local,
            address: url.to_owned(),
            transport: Transport::new(url, credential)?,
            retry,
            standing: OnceLock::new(),
        })
    }

    pub fn standing(&self) -> Result<&Standing> {
        if let Some(standing) = self.standing.get() {
            return Ok(standing);
        }
        let standing = self.with_retries(true, || {
            match self.transport.read(self.transport.send(
                "me",
                &Value::Null,
                &Sent::Nothing,
                DEFAULT_TIMEOUT,
            )?) {
                // A server that is stopping still answers this call. So no policy holds, which takes a person to mend.
                Err(Failure::Answered(
                    error @ Error::Declined {
                        code: DeclineCode::ServerUnavailable,
                        ..
                    },
                )) => Err(Failure::Lasting(error)),
                answer => answer,
            }
        })?;
        Ok(self.standing.get_or_init(|| standing))
    }

    fn sender(&self, change: Change) -> Result<Sender<'_>> {
        Sender::new(&self.local, &self.standing()?.policy, change)
    }

    /// A server that went away may have acted on the call, so then only what is `repeatable` is sent again.
    fn with_retries<T>(
        &self,
        repeatable: bool,
        call: impl Fn() -> Result<T, Failure>,
    ) -> Result<T> {
        let started = Instant::now();
        let mut is_first = true;
        loop {
            let error = match call() {
                Ok(answer) => return Ok(answer),
                Err(Failure::Lost(error)) if repeatable => error,
                Err(
                    Failure::Unsent(error)
                    | Failure::Answered(
                        error @ Error::Declined {
                            code:
                                DeclineCode::Overloaded
                                | DeclineCode::ServerUnavailable
                                | DeclineCode::SignerUnavailable,
                            ..
                        },
                    ),
                ) => error,
                Err(failure) => return Err(failure.into()),
            };
            if started.elapsed() >= self.retry.within || self.local.context.is_interrupted() {
                return Err(error);
            } else if std::mem::take(&mut is_first) {
                (self.retry.announce)(&error);
            }
            std::thread::sleep(Duration::from_secs(1));
        }
    }

    /// `path` is beneath the team. The status comes back too. Every query and body is searched for this machine's
    /// credentials here, and an upload when it is packed.
    fn call<T: DeserializeOwned>(
        &self,
        sender: &Sender,
        path: &str,
        query: &Value,
        sent: &Sent,
    ) -> Result<(T, u16)> {
        sender.refuse_credentials_in(query)?;
        if let Sent::Json(body, _) = sent {
            sender.refuse_credentials_in(body)?;
        }
        let path = format!("teams/{}/{path}", self.standing()?.member.team);
        let timeout = if matches!(sent, Sent::Upload(_))
            || path.ends_with("/challenge")
            || path.ends_with("/judge")
        {
            LONG_TIMEOUT
        } else {
            DEFAULT_TIMEOUT
        };
        let repeatable = !matches!(sent, Sent::Json(_, None))
            || IDEMPOTENT_POSTS.iter().any(|ending| path.ends_with(ending));
        self.with_retries(repeatable, || {
            let answer = self.transport.send(&path, query, sent, timeout)?;
            let status = answer.status;
            Ok((self.transport.read(answer)?, status))
        })
    }

    fn get<T: DeserializeOwned>(&self, path: &str, query: Value) -> Result<T> {
        Ok(self
            .call(
                &self.sender(Change::default())?,
                path,
                &query,
                &Sent::Nothing,
            )?
            .0)
    }

    fn post<T: DeserializeOwned>(&self, path: &str, body: Value) -> Result<T> {
        Ok(self
            .call(
                &self.sender(Change::default())?,
                path,
                &Value::Null,
                &Sent::Json(&body, None),
            )?
            .0)
    }
    fn post_for_result(&self, path: &str, body: Value) -> Result<Report> {
        self.send_for_result(
            &self.sender(Change::default())?,
            path,
            &Sent::Json(&body, None),
        )
    }

    fn send_for_result(&self, sender: &Sender, path: &str, sent: &Sent) -> Result<Report> {
        let (report, status): (Report, _) = self.call(sender, path, &Value::Null, sent)?;
        Ok(Report {
            exit_status: if status < 300 {
                exit_status::PASS
            } else {
                exit_status::REFUSED
            },
            ..report
        })
    }

    /// Only this side can look at the tree.
    fn with_applicability(&self, report: Report) -> Report {
        let applicability = report
            .snapshot
            .as_ref()
            .map_or(report.applicability, |snapshot| {
                applicability_here(&self.local, snapshot.id)
            });
        Report {
            applicability,
            ..report
        }
    }
}
