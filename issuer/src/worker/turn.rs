//! The turns of a round, and the one way in which they reach the store.

use fence_common::Refusal;

use super::job::Job;
use super::queue::{Queue, Ticket};
use crate::store::{Command, Round, Store};

/// One command in a round, and the waiter that is ahead of it, if one is.
pub enum Turn {
    Now(Job, Option<Box<fence_common::wire::Waiter>>),
    Waiting(Ticket, Option<Ticket>),
}

impl Turn {
    /// `None` for a waiter that has left the line.
    fn command<'a>(&'a self, queue: &'a Queue) -> Option<&'a Command> {
        match self {
            Self::Now(job, _) => Some(&job.task.command),
            Self::Waiting(ticket, _) => Some(&queue.get(*ticket)?.job.task.command),
        }
    }
}

/// Runs `turns` as one round. Those whose waiter has left are removed first, and the round has
/// exactly one outcome for each that remains.
///
/// Outcomes are matched to turns by position, so one too few would hand a client another's grant.
/// The whole round fails instead.
pub fn run_round(
    store: &mut dyn Store,
    queue: &Queue,
    turns: &mut Vec<Turn>,
) -> Result<Round, Refusal> {
    turns.retain(|turn| turn.command(queue).is_some());
    let commands: Vec<&Command> = turns.iter().filter_map(|turn| turn.command(queue)).collect();
    let round = store.run(&commands)?;
    if round.outcomes.len() != turns.len() {
        let (given, asked) = (round.outcomes.len(), turns.len());
        return Err(Refusal::unavailable(format!(
            "the store answered {given} of {asked} commands"
        )));
    }
    Ok(round)
}

#[cfg(test)]
mod tests {
    use fence_common::{Code, Timestamp};

    use super::*;
    use crate::api::{Secret, Task};
    use crate::store::{Counts, Op, Outcome};

    /// Gives this many outcomes, whatever it is asked.
    struct Answers(usize);

    impl Store for Answers {
        fn run(&mut self, _: &[&Command]) -> Result<Round, Refusal> {
            Ok(Round {
                now: Timestamp(0),
                outcomes: vec![Outcome::Nothing; self.0],
                events: Vec::new(),
                freed: None,
                counts: Counts::default(),
                store_id: 0,
                is_out_of_memory: false,
            })
        }
    }

    fn ping() -> Turn {
        let task = Box::new(Task::new(Op::Ping, Secret::None));
        Turn::Now(Job::new("", task, None), None)
    }

    #[test]
    fn a_waiter_that_has_left_takes_nobodys_outcome() {
        let mut turns = vec![Turn::Waiting(7, None), ping()];
        run_round(&mut Answers(1), &Queue::new(1), &mut turns).unwrap();
        assert!(matches!(turns[..], [Turn::Now(..)]));
    }

    #[test]
    fn too_few_or_too_many_outcomes_fail_the_round() {
        for count in [1, 3] {
            let round = run_round(&mut Answers(count), &Queue::new(1), &mut vec![ping(), ping()]);
            assert_eq!(round.unwrap_err().code, Code::Unavailable);
        }
    }
}
