//! Reading the engine's errors.

use bollard::errors::Error as ApiError;

/// The status of the engine's answer, if it gave one.
pub fn status_of(fault: &ApiError) -> Option<u16> {
    match fault {
        ApiError::DockerResponseServerError { status_code, .. } => Some(*status_code),
        _ => None,
    }
}

pub fn describe(fault: &ApiError) -> String {
    match fault {
        ApiError::DockerResponseServerError { message, .. }
        | ApiError::DockerStreamError { error: message } => {
            message.trim().trim_end_matches('.').to_owned()
        }
        _ => anyhow::Chain::new(fault)
            .last()
            .map(ToString::to_string)
            .unwrap_or_default(),
    }
}
