//! Turning what was asked into what the policy allows, or refusing it.

mod checks;
mod environment;
