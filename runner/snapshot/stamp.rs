//! Stamps, which change whenever a file does.

use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::fs::Stat;

use crate::platform::stat_field;

pub fn stamp_of(stat: &Stat) -> Stamp {
    let nanoseconds = |seconds: i64, nanoseconds: u64| {
        seconds
            .cast_unsigned()
            .wrapping_mul(1_000_000_000)
            .wrapping_add(nanoseconds)
    };
    let fields = [
        stat.st_size.cast_unsigned(),
        nanoseconds(stat.st_mtime, stat_field(stat.st_mtime_nsec)),
        nanoseconds(stat.st_ctime, stat_field(stat.st_ctime_nsec)),
        stat.st_ino,
        stat_field(stat.st_dev),
        stat.st_mode.into(),
    ];
    let mut stamp = [0; 48];
    stamp.copy_from_slice(fields.map(u64::to_le_bytes).as_flattened());
    stamp
}

/// `None` for a file that has not settled.
pub fn settled_stamp(stat: &Stat, now: Duration) -> Option<Stamp> {
    has_settled(stat, now).then(|| stamp_of(stat))
}

pub fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// A file changed within the clock's last tick could change again and keep its stamp.
pub fn has_settled(stat: &Stat, now: Duration) -> bool {
    let tick = if stat.st_ctime_nsec == 0 {
        Duration::from_secs(3)
    } else {
        Duration::from_millis(50)
    };
    let changed = Duration::from_secs(stat.st_ctime.cast_unsigned())
        .saturating_add(Duration::from_nanos(stat_field(stat.st_ctime_nsec)));
    now.saturating_sub(changed) > tick
}

pub type Stamp = [u8; 48];

pub fn stamp_at(path: &Path) -> Option<Stamp> {
    rustix::fs::stat(path).ok().map(|stat| stamp_of(&stat))
}

pub fn device_of(stamp: &Stamp) -> [u8; 8] {
    stamp.as_chunks().0[4]
}
