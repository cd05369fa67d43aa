//! Keeping a range's evidence from being pruned.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::gather::gather;
use super::source::{Fetch, RangeSource};
use crate::model::{DeclineCode, Error, Identity, InputCode, Result, TeamName};
use crate::receipt::ledger::AdminSubject;
use crate::service::steps::Service;
use crate::store::{Hold, Store};

const MAX_REASON_BYTES: usize = 4000;

#[derive(Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct HoldOrder {
    pub name: String,
    pub reason: String,
}

#[derive(Serialize, Deserialize)]
pub struct ShownHold {
    pub name: String,
    pub reason: String,
    pub asked: String,
    pub first: String,
    pub last: String,
    pub by: Identity,
    pub at: Timestamp,
    pub requests: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Holds {
    pub holds: Vec<ShownHold>,
    /// After placing one: how many of its requests had lost their snapshots already.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub already_pruned: Option<usize>,
}

impl From<Hold> for ShownHold {
    fn from(hold: Hold) -> Self {
        Self {
            name: hold.name,
            reason: hold.reason,
            asked: hold.asked,
            first: hold.first,
            last: hold.last,
            by: hold.by,
            at: hold.at,
            requests: hold.requests.len(),
        }
    }
}

impl HoldOrder {
    fn refuse_unfit(&self) -> Result<()> {
        let invalid =
            |message: &str, remedy: &str| Err(Error::invalid(InputCode::Usage, message, remedy));
        if self.name.parse::<TeamName>().is_err() {
            invalid(
                "The hold's name is not plain.",
                "Use up to 64 letters, digits, dots, dashes and underscores.",
            )
        } else if self.reason.trim().is_empty() || self.reason.len() > MAX_REASON_BYTES {
            invalid(
                &format!("The reason is empty, or longer than {MAX_REASON_BYTES} bytes."),
                "Say it in a few words that an auditor can follow.",
            )
        } else {
            Ok(())
        }
    }
}

pub fn list_holds(service: &Service) -> Result<Holds> {
    let holds = service.store()?.read(|transaction| transaction.holds())?;
    Ok(Holds {
        holds: holds.into_iter().map(ShownHold::from).collect(),
        already_pruned: None,
    })
}

/// Whoever placed it may place it again on the same commits, which adds the evidence that has come since.
pub fn place_hold(
    service: &Service,
    order: &HoldOrder,
    source: RangeSource,
    fetch: Fetch,
) -> Result<Holds> {
    order.refuse_unfit()?;
    let store = service.store()?;
    let requests = gather(store, &source, fetch)?.requests;
    let hold = Hold {
        name: order.name.clone(),
        reason: order.reason.clone(),
        asked: source.asked,
        first: source.bounds.first,
        last: source.bounds.last,
        by: service.actor.identity.clone(),
        at: Timestamp::now(),
        requests,
    };
    // No pruning of snapshots begins or ends meanwhile, so the count below is final.
    let _pin = store.objects.pin()?;
    store.write(|transaction| {
        let mut kept = hold.clone();
        if let Some(earlier) = transaction.holds()?.into_iter().find(|one| one.name == hold.name) {
            if (&earlier.first, &earlier.last) != (&hold.first, &hold.last) || !hold.by.speaks_for(&earlier.by) {
                let message = format!("{} has placed a hold {}, from {:.12} to {:.12}.", earlier.by.name, hold.name, earlier.first, earlier.last);
                return Err(Error::declined(DeclineCode::Conflict, message, "Choose another name, or lift that one."));
            }
            kept = earlier;
            kept.requests.extend(&hold.requests);
            kept.requests.sort();
            kept.requests.dedup();
        }
        transaction.note_recorded(AdminSubject::Hold, &hold.name, &json!(kept))?;
        let details = json!({ "reason": hold.reason, "asked": hold.asked, "first": hold.first, "last": hold.last, "requests": kept.requests.len() });
        transaction.record_change(Some(&hold.by), AdminSubject::Hold, "placed", &hold.name, details)
    })?;
    Ok(Holds {
        already_pruned: Some(count_pruned(store, &hold)?),
        ..list_holds(service)?
    })
}

fn count_pruned(store: &Store, hold: &Hold) -> Result<usize> {
    let mut count = 0;
    for &id in &hold.requests {
        count += usize::from(!store.objects.holds(store.record(id)?.request.snapshot.id));
    }
    Ok(count)
}

/// `may_lift` is asked about whoever placed it.
pub fn lift_hold(
    service: &Service,
    order: &HoldOrder,
    may_lift: &dyn Fn(&Identity) -> bool,
) -> Result<Holds> {
    order.refuse_unfit()?;
    service.store()?.write(|transaction| {
        let hold = transaction
            .holds()?
            .into_iter()
            .find(|one| one.name == order.name);
        let hold = hold.ok_or_else(|| {
            Error::invalid(
                InputCode::NotFound,
                format!("There is no hold {}.", order.name),
                "`proctor hold list` shows them.",
            )
        })?;
        if !may_lift(&hold.by) {
            let message = format!("{} placed the hold {}.", hold.by.name, hold.name);
            return Err(Error::declined(
                DeclineCode::Forbidden,
                message,
                "Ask them or an admin to lift it.",
            ));
        }
        transaction.remove_hold(&hold.name)?;
        let details = json!({ "reason": order.reason, "first": hold.first, "last": hold.last });
        transaction.record_change(
            Some(&service.actor.identity),
            AdminSubject::Hold,
            "lifted",
            &hold.name,
            details,
        )
    })?;
    list_holds(service)
}
