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
    Lines(Vec<u8>),
    Flush(SyncSender<()>),
}

static DROPPED: AtomicU64 = AtomicU64::new(0);
static WRITER: LazyLock<SyncSender<Message>> = LazyLock::new(|| {
    let (sender, receiver) = sync_channel::<Message>(BACKLOG);
    std::thread::spawn(move || {
        for message in receiver {
            match message {
                Message::Lines(lines) => drop(std::io::stderr().write_all(&lines)),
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

fn write<'a>(level: &str, message: &str, events: impl Iterator<Item = Option<&'a Event>>) {
    let time = Timestamp::now().to_string();
    let mut lines: Vec<u8> = Vec::new();
    for event in events {
        let _ = serde_json::to_writer(&mut lines, &Line { time: &time, level, message, event });
        lines.push(b'\n');
    }
    if !lines.is_empty() && WRITER.try_send(Message::Lines(lines)).is_err() {
        DROPPED.fetch_add(1, Ordering::Relaxed);
    }
}

pub fn info(message: &str) {
    write("info", message, [None].into_iter());
}

pub fn warn(message: &str) {
    write("warn", message, [None].into_iter());
}

pub fn error(message: &str) {
    write("error", message, [None].into_iter());
}

/// Renewals are left out: they are most of the traffic, and `/v1/events` has them.
pub fn events(events: &[Event]) {
    write("info", "event", events.iter().filter(|event| event.kind != EventKind::Renew).map(Some));
}

pub fn dropped() -> u64 {
    DROPPED.load(Ordering::Relaxed)
}

pub fn flush() {
    let (done, wait) = sync_channel::<()>(1);
    if WRITER.try_send(Message::Flush(done)).is_ok() {
        let _ = wait.recv_timeout(FLUSH_WAIT);
    }
}
