//! Work for a native sandbox that can be done during the capture, on a core that would otherwise be idle.
//! It rests on guesses, and a wrong one costs only time.

use std::path::Path;

#[cfg(target_os = "linux")]
use super::native;

#[derive(Default)]
pub struct HeadStart {
    #[cfg(target_os = "linux")]
    spare: native::Spare,
}

impl HeadStart {
    pub fn begin() -> Self {
        let head_start = Self::default();
        #[cfg(target_os = "linux")]
        head_start.spare.start();
        head_start
    }

    /// The tree has been listed, and the store is open at `home`.
    pub fn expect_tree(&self, home: &Path, files: usize) {
        let home = home.to_owned();
        #[cfg(target_os = "linux")]
        std::thread::spawn(move || native::look_ahead(&home, files));
    }
}
