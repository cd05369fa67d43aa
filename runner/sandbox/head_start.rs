//! Work for a native sandbox that is done between the listing and the durable start, on a core that would otherwise
//! be idle. It rests on guesses, and a wrong one costs only time.

use std::path::Path;
use std::sync::OnceLock;
use std::thread::JoinHandle;

#[cfg(target_os = "linux")]
use super::native;

/// Dropping this ends a helper that no check has taken.
#[derive(Default)]
pub struct HeadStart(OnceLock<JoinHandle<Box<dyn Send>>>);

impl HeadStart {
    /// The tree has been listed, and the store is open at `home`.
    pub fn begin(&self, home: &Path, files: usize) {
        let home = home.to_owned();
        #[cfg(target_os = "linux")]
        self.0.get_or_init(|| {
            let spare = native::Spare::expect();
            std::thread::spawn(move || {
                let ahead = native::LookAhead::at(&home, files);
                Box::new((ahead, spare.start())) as Box<dyn Send>
            })
        });
    }
}

impl Drop for HeadStart {
    fn drop(&mut self) {
        drop(self.0.take().map(JoinHandle::join));
    }
}
