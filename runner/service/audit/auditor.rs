//! What it takes to sign for a store's past.

use crate::model::Result;
use crate::service::context::Actor;
use crate::service::keys::Keys;
use crate::service::steps::Service;
use crate::store::Store;

pub struct Auditor<'a> {
    pub(super) actor: &'a Actor,
    pub(super) store: &'a Store,
    pub(super) keys: Keys<'a>,
}

impl<'a> Auditor<'a> {
    pub fn of(service: &'a Service) -> Result<Self> {
        Ok(Self {
            actor: &service.actor,
            store: service.store()?,
            keys: service.keys(),
        })
    }
}
