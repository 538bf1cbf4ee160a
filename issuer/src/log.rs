//! Structured logs: JSON Lines on standard error, written by a thread of their own so that a
//! reader who stops reading cannot stop the issuer.

use std::io::Write;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use fence_common::Timestamp;
use fence_common::wire::{Event, EventKind};
use serde::Serialize;

/// Writes that may wait for the reader. Beyond that they are dropped and counted.
const BACKLOG: usize = 1024;
const FLUSH_WAIT: Duration = Duration::from_secs(1);

enum Message {
    Line(&'static str, String),
    Events(Vec<Event>),
    Flush(SyncSender<()>),
}

static DROPPED: AtomicU64 = AtomicU64::new(0);
static WRITER: LazyLock<SyncSender<(Timestamp, Message)>> = LazyLock::new(|| {
    let (sender, receiver) = sync_channel::<(Timestamp, Message)>(BACKLOG);
    std::thread::spawn(move || {
        for (time, message) in receiver {
            match message {
                Message::Line(level, text) => write(time, level, &text, [None].into_iter()),
                Message::Events(events) => write(time, "info", "event", events.iter().map(Some)),
                Message::Flush(done) => drop(done.send(())),
            }
        }
    });
    sender
});

#[derive(Serialize)]
struct Line<'a> {
    time: &'a str,
    level: &'a str,
    message: &'a str,
    #[serde(flatten)]
    event: Option<&'a Event>,
}

fn write<'a>(
    time: Timestamp,
    level: &str,
    message: &str,
    events: impl Iterator<Item = Option<&'a Event>>,
) {
    let time = time.to_string();
    let mut lines: Vec<u8> = Vec::new();
    for event in events {
        let _ = serde_json::to_writer(&mut lines, &Line { time: &time, level, message, event });
        lines.push(b'\n');
    }
    let _ = std::io::stderr().write_all(&lines);
}

fn send(message: Message) {
    if WRITER.try_send((Timestamp::now(), message)).is_err() {
        DROPPED.fetch_add(1, Ordering::Relaxed);
    }
}

pub fn info(message: &str) {
    send(Message::Line("info", message.to_owned()));
}

pub fn warn(message: &str) {
    send(Message::Line("warn", message.to_owned()));
}

pub fn error(message: &str) {
    send(Message::Line("error", message.to_owned()));
}

/// Renewals are left out: they are most of the traffic, and `/v1/events` has them.
pub fn events(mut events: Vec<Event>) {
    events.retain(|event| event.kind != EventKind::Renew);
    if !events.is_empty() {
        send(Message::Events(events));
    }
}

pub fn dropped() -> u64 {
    DROPPED.load(Ordering::Relaxed)
}

pub fn flush() {
    let (done, wait) = sync_channel::<()>(1);
    if WRITER.try_send((Timestamp::now(), Message::Flush(done))).is_ok() {
        let _ = wait.recv_timeout(FLUSH_WAIT);
    }
}
