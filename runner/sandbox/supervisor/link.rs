//! The watchdog's line to `watchdog.sh`. Orders and replies travel on the check's own streams, so the thread that
//! reads those passes them on.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedSender;

use super::gauge::Room;
use crate::model::named_enum;
use crate::sandbox::headroom::Holding;

const REPLY_TIMEOUT: Duration = Duration::from_secs(2);
/// For an order that walks every file that the check has written.
const WALK_TIMEOUT: Duration = Duration::from_secs(120);

named_enum! {
    /// A reply begins with the name of its order.
    Order {
        Room = "room",
        Memory = "memory",
        Pause = "pause",
        Resume = "resume",
        Files = "files",
        Clear = "clear",
        /// For the backend, and not for the script.
        Kill = "kill",
    }
}

#[derive(Clone, Copy, Default)]
pub struct Files {
    pub bytes: Holding,
    pub inodes: Holding,
}

const UNKNOWN: Holding = Holding {
    amount: 0,
    is_partial: true,
};

impl Files {
    fn parse(text: &str) -> Option<Self> {
        let mut words = text.split_whitespace();
        let bytes = words.next()?.parse().ok()?;
        let inodes = words.next()?.parse().ok()?;
        let is_partial = words.next()? != "whole";
        let [bytes, inodes] = [bytes, inodes].map(|amount| Holding { amount, is_partial });
        Some(Self { bytes, inodes })
    }
}

pub struct Link {
    orders: UnboundedSender<Order>,
    replies: Receiver<String>,
    /// The latest that the script has said, asked or not.
    pub room: Room,
    pub files: Option<Files>,
    pub has_ended: bool,
    is_paused: bool,
    /// The check may have killed the script, so no reply is waited for until one comes.
    is_silent: bool,
}

impl Link {
    pub fn new(orders: UnboundedSender<Order>, replies: Receiver<String>) -> Self {
        Self {
            orders,
            replies,
            room: Room::default(),
            files: None,
            has_ended: false,
            is_paused: false,
            is_silent: false,
        }
    }

    pub fn send(&self, order: Order) {
        let _ = self.orders.send(order);
    }

    /// Returns early with the reply to `awaited`, or when the check ends.
    pub fn listen(&mut self, awaited: Option<Order>, timeout: Duration) -> Option<String> {
        let until = Instant::now() + timeout;
        loop {
            let left = until.checked_duration_since(Instant::now())?;
            let reply = match self.replies.recv_timeout(left) {
                Ok(reply) => reply,
                Err(cause) => {
                    self.has_ended = cause == RecvTimeoutError::Disconnected;
                    return None;
                }
            };
            self.is_silent = false;
            let (word, text) = reply.split_once(' ').unwrap_or((&reply, ""));
            let order = word.parse().ok();
            if order == Some(Order::Room) {
                self.room = Room::parse(text);
            } else if order == Some(Order::Files) {
                self.files = Files::parse(text);
            }
            if order.is_some() && order == awaited {
                return Some(text.to_owned());
            }
        }
    }

    fn ask(&mut self, order: Order, timeout: Duration) -> Option<String> {
        if self.is_silent {
            return None;
        }
        self.send(order);
        let reply = self.listen(Some(order), timeout);
        self.is_silent = reply.is_none();
        reply
    }

    pub fn ask_room(&mut self) -> Option<Room> {
        self.ask(Order::Room, REPLY_TIMEOUT).map(|_| self.room)
    }

    pub fn measure_memory(&mut self) -> Holding {
        let amount = self
            .ask(Order::Memory, REPLY_TIMEOUT)
            .and_then(|text| text.parse().ok());
        // It says 0 where the container has no memory cgroup.
        amount
            .filter(|&amount| amount > 0)
            .map_or(UNKNOWN, |amount| Holding {
                amount,
                is_partial: false,
            })
    }

    /// Leaves the check paused, since it could fill the disk in the time that this takes.
    pub fn measure_files(&mut self) -> Files {
        self.pause();
        self.ask(Order::Files, WALK_TIMEOUT)
            .and(self.files)
            .unwrap_or(Files {
                bytes: UNKNOWN,
                inodes: UNKNOWN,
            })
    }

    pub fn clear_files(&mut self) {
        self.pause();
        self.ask(Order::Clear, WALK_TIMEOUT);
    }

    pub fn pause(&mut self) {
        if !self.is_paused && !self.is_silent {
            self.is_paused = true;
            self.ask(Order::Pause, REPLY_TIMEOUT);
        }
    }

    pub fn resume(&mut self) {
        if std::mem::take(&mut self.is_paused) {
            self.send(Order::Resume);
        }
    }
}
