//! What one person may see of a store.

use crate::model::{IdPrefix, Record, Result};
use crate::service::context::{Actor, Context};
use crate::service::judging::{is_held_to_the_base, refuse_unless_expected};
use crate::service::policies::Policies;
use crate::store::Store;

pub struct Inspector<'a> {
    pub(in crate::service) context: &'a Context,
    pub(in crate::service) actor: &'a Actor,
    pub(in crate::service) store: &'a Store,
    pub(in crate::service) policies: Policies<'a>,
}

impl Inspector<'_> {
    /// Refuses a reviewer who may not see the change yet.
    pub(in crate::service) fn find_unveiled(&self, id: &IdPrefix) -> Result<Record> {
        let record = self.store.find(id)?;
        refuse_unless_expected(self.store, self.actor, &record)?;
        Ok(record)
    }

    pub(super) fn is_veiled(&self, record: &Record) -> Result<bool> {
        is_held_to_the_base(self.store, self.actor, record)
    }
}
