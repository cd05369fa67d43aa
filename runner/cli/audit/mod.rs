//! The commands for auditors and operators.

mod args;
mod changes;
mod listing;
mod views;
pub mod witnesses;

pub use args::AuditCommand;
use args::{KeyCommand, LedgerCommand, ReceiptCommand, StoreCommand};

use super::args::shared::Scope;
use super::console::Console;
use super::{progress, teams};
use crate::model::plain::plain_line;
use crate::model::{IdPrefix, Result, exit_status};
use crate::service::audit::{
    self, Auditor, Exported, LedgerQuery, PruneQuery, ReplayQuery, RevokeOrder, VerifyQuery,
};
use crate::service::hosted::{ServerStore, rename_ledger};
use crate::service::{Api, Service};

impl AuditCommand {
    pub fn scope(&self) -> Scope {
        match self {
            Self::List(_)
            | Self::Receipt(ReceiptCommand::Export { .. })
            | Self::Key(KeyCommand::Show { .. })
            | Self::Ledger(LedgerCommand::Checkpoint | LedgerCommand::Changes { .. }) => Scope::Api,
            Self::Receipt(ReceiptCommand::Verify { .. })
            | Self::Ledger(LedgerCommand::Verify { proof: Some(_), .. }) => Scope::Files,
            Self::Replay { .. } => Scope::Machine,
            Self::Store(StoreCommand::Reconcile) => Scope::Server,
            Self::Store(StoreCommand::Check) => Scope::DamagedStore,
            Self::Store(_) | Self::Prune { .. } | Self::Key(_) | Self::Ledger(_) => Scope::Store,
        }
    }
}

/// For a command whose output is kept as a file.
fn warn(console: Console, warnings: &[String]) {
    for warning in warnings {
        console.eprint(&format!("{}\n", plain_line(warning)));
    }
}

pub fn dispatch(
    command: AuditCommand,
    service: &Service,
    api: &dyn Api,
    console: Console,
) -> Result<u8> {
    match command {
        AuditCommand::Receipt(ReceiptCommand::Verify {
            receipt,
            keys,
            witnesses,
            source,
            checks_from,
        }) => {
            let verification = audit::verify_receipt(
                &service.context,
                &VerifyQuery {
                    receipt,
                    keys,
                    witnesses: witnesses.rule(&service.context.folder)?,
                    source: source.into(),
                    checks_from,
                },
            )?;
            console.print(&verification, views::verification);
            return Ok(verification.exit_status());
        }
        AuditCommand::Ledger(LedgerCommand::Verify {
            since,
            proof,
            keys,
            witnesses,
        }) => {
            let witnesses = witnesses.rule(&service.context.folder)?;
            let audit = audit::verify_ledger(
                service,
                &LedgerQuery {
                    since,
                    proof,
                    keys,
                    witnesses,
                },
            )?;
            console.print(&audit, views::ledger);
            return Ok(audit.problems.exit_status());
        }
        AuditCommand::Store(StoreCommand::Check) => {
            let audit = audit::check_store(service)?;
            console.print(&audit, views::store);
            return Ok(audit.problems.exit_status());
        }
        AuditCommand::Replay {
            bundle,
            keys,
            source,
            policy,
            watching,
        } => {
            let query = ReplayQuery {
                bundle,
                keys,
                source: source.into(),
                policy: policy.policy,
            };
            let replay = progress::show_during(console, watching, |observer| {
                audit::replay(service, &query, observer)
            })?;
            console.print(&replay, views::replay);
            return Ok(replay.exit_status);
        }
        AuditCommand::List(options) => listing::list(&options, console, &|query| api.list(query))?,
        AuditCommand::Receipt(ReceiptCommand::Export {
            id,
            out,
            with_source,
        }) => {
            console.print(
                &Exported::write(
                    api.bundle(&IdPrefix::parse(&id)?, with_source)?,
                    &service.context.folder.join(out),
                )?,
                views::exported,
            );
        }
        AuditCommand::Key(KeyCommand::Show { all }) => {
            console.print(&api.public_key(all)?, |key, page| page.text += &key.pem)
        }
        AuditCommand::Key(KeyCommand::Rotate) => {
            console.print(&service.keys().rotate()?, views::rotated)
        }
        AuditCommand::Key(KeyCommand::Revoke { id, from, reason }) => {
            let order = RevokeOrder { id, from, reason };
            console.print(&audit::revoke_key(service, &order)?, views::revoked)
        }
        AuditCommand::Ledger(LedgerCommand::Rename { reason }) => {
            console.print(&rename_ledger(service, &reason)?, views::renamed)
        }
        AuditCommand::Ledger(LedgerCommand::Checkpoint) => {
            let signed = api.checkpoint()?;
            console.print(&signed, |signed, page| page.text += &signed.note);
            warn(console, &signed.unwitnessed);
        }
        AuditCommand::Ledger(LedgerCommand::Changes { subject, after }) => {
            changes::list(api, subject, after, console)?
        }
        AuditCommand::Ledger(LedgerCommand::Prove { since }) => {
            let proof = Auditor::of(service)?.prove_since(&since)?;
            console.print_json(&proof);
            warn(console, &proof.unwitnessed);
        }
        AuditCommand::Prune {
            older_than,
            max_size,
            dry_run,
            policy,
        } => {
            let query = PruneQuery {
                policy: policy.policy,
                older_than,
                size: max_size,
                dry_run,
            };
            console.print(&audit::prune(service, &query)?, views::pruned);
        }
        AuditCommand::Store(StoreCommand::Backup { out }) => {
            console.print(&audit::back_up(service, &out)?, teams::backed_up)
        }
        AuditCommand::Store(StoreCommand::Reconcile) => {
            console.print(&ServerStore(service).reconcile()?, teams::reconciled)
        }
    }
    Ok(exit_status::PASS)
}
