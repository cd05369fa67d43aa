//! The use cases on a real store, with a fake backend and a signer that can be switched off.

mod fake;
mod judging;
mod running;
mod signing;
