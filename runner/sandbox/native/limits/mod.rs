//! Keeps a check within its limits, and from taking the machine's memory or disk.
//!
//! The runner puts the check in cgroups where it can. The sandbox's supervisor watches in every case, because a limit
//! for each check does not bound their sum, and because most users have no cgroup to write to.

mod cgroup;
mod confinement;
mod delegation;
mod disk;
mod memory;
mod scope;
mod usage;
mod view;
mod watch;

pub use cgroup::sweep;
pub use confinement::Confinement;
pub use disk::largest_allocation;
pub use view::View;
pub use watch::watch;
