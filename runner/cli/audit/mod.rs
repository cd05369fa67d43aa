//! The commands for auditors and operators.

mod args;
mod views;

pub use args::AuditCommand;
use args::{KeyCommand, ReceiptCommand};

use super::console::Console;
use crate::model::{IdPrefix, Result, exit_status};
use crate::service::Service;
use crate::service::audit::VerifyQuery;

pub fn dispatch(command: AuditCommand, service: &Service, console: Console) -> Result<u8> {
    match command {
        AuditCommand::Receipt(ReceiptCommand::Verify { receipt, keys, source, rev, checks_from }) => {
            let verification =
                service.verify_receipt(&VerifyQuery { receipt, keys, source, revision: rev, checks_from })?;
            console.print(&verification, views::verification);
            return Ok(verification.exit_status());
        }
        AuditCommand::List { limit } => console.print(&service.list(limit)?, views::listing),
        AuditCommand::Receipt(ReceiptCommand::Export { id, out }) => {
            console.print(&service.export_receipt(&IdPrefix::parse(&id)?, &out)?, views::exported);
        }
        AuditCommand::Key(KeyCommand::Show) => console.print(&service.public_key()?, |key, _| key.pem.clone()),
    }
    Ok(exit_status::PASS)
}
