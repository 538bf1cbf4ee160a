//! A harness runs every hook that it finds. Ours may be in a project's settings and in the user's, and
//! some harnesses read another's too. Whichever hears of an event first acts on it.

use std::fs::File;
use std::io::{Read, Write};

use fence_common::disk;
use fence_common::limits::HARNESS_DEADLINE;

use super::Hook;
use super::places::Places;
use crate::harness::event::Event;
use crate::review::record::digest;

/// In the session's notes: a line for each of the latest events, and the hook that it came by.
const HEARD: &str = "heard";
const LINES: usize = 128;

/// An agent may do one thing twice. So an event is a repeat only if another hook has heard of its like
/// more often than this one.
pub fn is_a_repeat(places: &Places, event: &Event, hook: &Hook<'_>) -> bool {
    let what = digest([format!(
        "{:?}",
        (event.event, &event.agent, &event.command, &event.reads, &event.writes)
    )]);
    let line = format!("{what} {} {}", hook.wired_as, hook.is_the_users);
    let count = || -> std::io::Result<bool> {
        let mut file =
            File::options().read(true).append(true).create(true).open(places.notes.path(HEARD))?;
        disk::lock(&file, HARNESS_DEADLINE)?;
        let mut text = String::new();
        file.read_to_string(&mut text)?;
        let lines: Vec<&str> = text.lines().collect();
        let times = |wanted: &str| lines.iter().filter(|line| **line == wanted).count();
        let most =
            lines.iter().filter(|other| other.starts_with(&what)).map(|other| times(other)).max();
        let mut added = format!("{line}\n");
        if lines.len() >= LINES {
            file.set_len(0)?;
            added = format!("{}\n{added}", lines[LINES / 2..].join("\n"));
        }
        file.write_all(added.as_bytes())?;
        Ok(times(&line) < most.unwrap_or(0))
    };
    count()
        .or_else(|_| places.notes.create().map_err(std::io::Error::other).and_then(|()| count()))
        .unwrap_or(false)
}
