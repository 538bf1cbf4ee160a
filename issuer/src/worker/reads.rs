//! Reads of pages, which wait so that pushes need not.
//!
//! A page can cost as much as hundreds of checks. So reads run one at a time, keys take turns, and
//! after each read the store is left to other work for as long as the read took.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use fence_common::Refusal;
use fence_common::limits::READS_WAITING;

use super::job::Job;
use super::places::Places;

pub struct Reads {
    /// One line for each key that has reads waiting. None is empty.
    lines: VecDeque<VecDeque<Job>>,
    places: Places,
    next_at: Instant,
}

impl Reads {
    pub fn new(most: usize) -> Self {
        Self {
            lines: VecDeque::new(),
            places: Places::new(most.min(READS_WAITING)),
            next_at: Instant::now(),
        }
    }

    pub fn require_room(&self, job: &Job) -> Result<(), Refusal> {
        if self.places.has_room(&job.task.key_hash, 1) {
            return Ok(());
        }
        Err(Refusal::unavailable(format!(
            "too many reads are waiting: the limit is {}, \
             and one key may take half of what is free",
            self.places.most
        )))
    }

    pub fn join(&mut self, job: Job) {
        self.places.take(&job.task.key_hash, 1);
        let is_its_line = |line: &&mut VecDeque<Job>| line[0].task.key_hash == job.task.key_hash;
        match self.lines.iter_mut().find(is_its_line) {
            Some(line) => line.push_back(job),
            None => self.lines.push_back([job].into()),
        }
    }

    /// How long until the next read may run, if one is waiting.
    pub fn due_in(&self) -> Option<Duration> {
        if self.lines.is_empty() {
            None
        } else {
            Some(self.next_at.saturating_duration_since(Instant::now()))
        }
    }

    pub fn take_due(&mut self) -> Option<Job> {
        if self.due_in()? > Duration::ZERO {
            return None;
        }
        std::iter::from_fn(|| self.take()).find(|job| !job.is_gone())
    }

    pub fn take(&mut self) -> Option<Job> {
        let mut line = self.lines.pop_front()?;
        let job = line.pop_front()?;
        self.places.give_back(&job.task.key_hash, 1);
        if !line.is_empty() {
            self.lines.push_back(line);
        }
        Some(job)
    }

    pub fn rest_for(&mut self, time: Duration) {
        self.next_at = Instant::now() + time;
    }
}
