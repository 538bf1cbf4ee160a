//! What the script says of a round.
//!
//! Text is costly for the script. So the outcome of a new grant is only its token, its event is
//! only its id, and both are made whole here.

use anyhow::{Context, ensure};

use crate::store::ledger::Journal;
use crate::store::{Command, Op, Outcome, Round};

/// The counter, the last event's id, the outcomes and the events with one to a line, and the rest of
/// the round.
pub type Reply = (u64, u64, String, String, String);

pub fn round(
    (_, _, outcomes, events, rest): Reply,
    commands: &[&Command],
    hushed: &[String],
) -> anyhow::Result<Round> {
    let outcomes: Vec<&str> = outcomes.lines().collect();
    ensure!(outcomes.len() == commands.len(), "the outcomes do not match the commands");
    let mut round: Round = serde_json::from_str(&rest)?;
    let mut grants = Journal { hushed: hushed.to_vec(), ..Journal::default() };
    for (command, text) in commands.iter().zip(outcomes) {
        round.outcomes.push(match &command.op {
            Op::Acquire(wanted) if !text.starts_with('{') => {
                let record = Box::new(wanted.granted(text.parse()?, round.now));
                grants.add_grant(&record);
                Outcome::Done { record }
            }
            _ => serde_json::from_str(text)?,
        });
    }
    let mut grants = grants.new.into_iter();
    for text in events.lines() {
        if text.starts_with('{') {
            round.events.push(serde_json::from_str(text)?);
        } else {
            round.events.push_mut(grants.next().context("an event has no grant")?).id =
                text.parse()?;
        }
    }
    Ok(round)
}
