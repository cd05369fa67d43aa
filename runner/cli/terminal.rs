//! Lends the user's terminal to a shell in a sandbox.

use std::io::{self, Read as _};
use std::sync::{Mutex, mpsc};

use rustix::termios::{self, OptionalActions, Termios};

use super::console::Console;
use crate::model::{IdPrefix, Result};
use crate::service::{Event, Observer, Service, Terminal};

const END_OF_INPUT: u8 = 4;

/// Puts the terminal back as it was when dropped.
struct RawMode(Option<Termios>);

impl RawMode {
    fn enter() -> Self {
        let before = termios::tcgetattr(io::stdin()).ok();
        if let Some(mut raw) = before.clone() {
            raw.make_raw();
            let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw);
        }
        Self(before)
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = self
            .0
            .as_ref()
            .map(|before| termios::tcsetattr(io::stdin(), OptionalActions::Drain, before));
    }
}

impl Observer for Console {
    fn observe(&self, event: Event) {
        if let Event::SettingUp(step) = event {
            self.eprint(&format!("setting up: {step}\n"));
        }
    }
}

pub fn shell(service: &Service, id: Option<&IdPrefix>, console: Console) -> Result<u8> {
    let (typed, keys) = mpsc::channel();
    // It is never joined: a read from a terminal cannot be called off.
    std::thread::spawn(move || {
        let mut chunk = [0; 1024];
        while let Ok(count @ 1..) = io::stdin().read(&mut chunk) {
            let _ = typed.send(chunk[..count].to_vec());
        }
        // A shell that is still starting may discard the first one.
        while typed.send(vec![END_OF_INPUT]).is_ok() {
            std::thread::sleep(std::time::Duration::from_millis(500));
        }
    });
    let size = termios::tcgetwinsize(io::stdout())
        .ok()
        .filter(|size| size.ws_col > 0);
    let (rows, columns) = size.map_or((24, 80), |size| (size.ws_row, size.ws_col));
    // Until the shell speaks, Ctrl-C must still stop proctor itself.
    let mut raw_mode = None;
    crate::service::shell(
        service,
        id,
        &Terminal {
            rows,
            columns,
            keys: Mutex::new(keys),
        },
        &console,
        &mut |bytes| {
            raw_mode.get_or_insert_with(RawMode::enter);
            console.write(bytes);
        },
    )
}
