//! How an admitted request enters the store: as a new one, or as the earlier one that it repeats.

use crate::model::{DeclineCode, Digest, Error, InputCode, Record, Request, Result};
use crate::policy::Policy;
use crate::service::capturing::{BaseSource, Staged};
use crate::service::judging::charge;
use crate::service::requests::Requests;
use crate::store::Transaction;

const MAX_KEY_BYTES: usize = 255;

/// What to do when the same was asked before.
pub struct Repeat {
    /// Make a new request all the same.
    pub again: bool,
    /// The same key always gives the same request, even with `again`.
    pub key: Option<String>,
}

impl Repeat {
    pub const ANEW: Self = Self {
        again: true,
        key: None,
    };
}

pub struct Submitter<'a> {
    pub requests: Requests<'a>,
    pub policy: &'a Policy,
    pub repeat: &'a Repeat,
}

pub struct Submitted {
    pub record: Record,
    /// False if it is an earlier request.
    pub is_new: bool,
    /// The checks that this process is to start.
    pub claimed: Vec<usize>,
}

impl Submitter<'_> {
    /// Stores the request with its base and its capture. `also` runs in the same transaction.
    pub fn submit(
        &self,
        request: Request,
        base: Option<BaseSource>,
        captured: Option<&Staged>,
        also: impl FnOnce(&Transaction, &mut Submitted) -> Result<()>,
    ) -> Result<Submitted> {
        let store = self.requests.store;
        let may_be_refused = request.judging.task.is_some() || self.repeat.key.is_some();
        if may_be_refused && (base.is_some() || captured.is_some()) {
            // A refusal must store nothing, so the budget is looked at before the objects are.
            store.read(|transaction| self.reuse_or_charge(transaction, request.clone()))?;
        }
        if let Some(BaseSource::Revision(base)) = &base {
            base.keep_as_base(store, false)?;
        }
        captured.map_or(Ok(()), |captured| captured.store_objects(false))?;
        let submitted = store.write(|transaction| {
            captured.map_or(Ok(()), |captured| captured.record(store, transaction))?;
            let mut submitted = self.enter(transaction, request)?;
            also(transaction, &mut submitted)?;
            Ok(submitted)
        })?;
        captured.inspect(|captured| captured.staging.unpin());
        Ok(submitted)
    }

    /// With nothing to set up first, the start is recorded in the same commit as the request.
    pub fn submit_and_claim(
        &self,
        request: Request,
        base: Option<BaseSource>,
        captured: &Staged,
    ) -> Result<Submitted> {
        self.submit(
            request,
            base,
            Some(captured),
            |transaction,
             Submitted {
                 record, claimed, ..
             }| {
                self.requests.apply(transaction, record, |record| {
                    if record.request.environment.setup.is_empty() {
                        *claimed = self.requests.claim(transaction, record, None)?;
                    }
                    Ok(())
                })
            },
        )
    }

    fn enter(&self, transaction: &Transaction, request: Request) -> Result<Submitted> {
        let id = request.id;
        let record = self.reuse_or_charge(transaction, request)?;
        let request = &record.request;
        let is_new = request.id == id;
        if is_new {
            transaction.add_request(&record)?;
        }
        if let Some(key) = &self.repeat.key {
            self.requests.context.fail_point(key.as_bytes());
            let key = Digest::of(key).to_string();
            transaction.add_idempotency_key(
                &request.requester.name,
                &key,
                request.reuse_key(),
                request.id,
            )?;
        }
        Ok(Submitted {
            record,
            is_new,
            claimed: Vec::new(),
        })
    }

    /// The earlier request that this one repeats. Otherwise this one, numbered within its task.
    fn reuse_or_charge(&self, transaction: &Transaction, mut request: Request) -> Result<Record> {
        if let Some(key) = &self.repeat.key {
            if key.is_empty() || key.len() > MAX_KEY_BYTES {
                let message =
                    format!("The idempotency key is empty, or longer than {MAX_KEY_BYTES} bytes.");
                return Err(Error::invalid(
                    InputCode::Usage,
                    message,
                    "Use a random one, such as a UUID.",
                ));
            }
            match transaction
                .find_by_idempotency_key(&request.requester.name, &Digest::of(key).to_string())?
            {
                Some((id, asked)) if asked == request.reuse_key() => return transaction.record(id),
                Some((id, _)) => {
                    let message = format!(
                        "The idempotency key belongs to the request {id:.12}, which had other checks or another tree."
                    );
                    return Err(Error::declined(
                        DeclineCode::Conflict,
                        message,
                        "Use a new key for a new question.",
                    ));
                }
                None => {}
            }
        }
        let is_reusable = |record: &Record| record.is_reusable(request.created_at);
        if !self.repeat.again
            && let Some(earlier) =
                transaction.find_by_reuse_key(request.reuse_key(), is_reusable)?
            && !transaction.has_revoked_receipt(earlier.request.id)?
        {
            return Ok(earlier);
        }
        request.again = self.repeat.again;
        charge(transaction, &mut request, self.policy)?;
        Ok(Record::new(request))
    }
}
