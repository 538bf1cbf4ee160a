//! The one thread that talks to the store. It takes every request that has arrived, runs them as
//! one round, and answers. While a round waits for its sync the next one gathers, so a lone client
//! pays for one sync and a crowd shares it, with no timer and no lock.

mod allowances;
mod job;
mod places;
mod queue;
mod reads;
mod turn;

use std::time::{Duration, Instant};

use allowances::Allowances;
use fence_common::limits::WAITERS;
use fence_common::wire::{Blocker, Waiter};
use fence_common::{Code, Refusal};
use job::Job;
use queue::{Obstacle, Queue, Ticket};
use reads::Reads;
use turn::{Turn, run_round};

use crate::api::answers::Moment;
use crate::api::{self, Routed, Secret, Task, answers};
use crate::edge::{Answer, Backend, Responder};
use crate::keys::Keys;
use crate::log;
use crate::metrics::Metrics;
use crate::store::{Command, Op, Outcome, Round, Store};

/// The most waiters in one round.
const ROUND: usize = 256;
/// How often the store is asked what has lapsed, or been released at another issuer.
const TICK_WITH_WAITERS: Duration = Duration::from_millis(20);
const TICK: Duration = Duration::from_millis(500);

pub struct Worker {
    backend: Backend,
    store: Box<dyn Store>,
    keys: Option<Keys>,
    queue: Queue,
    reads: Reads,
    allowances: Allowances,
    scanned_at: Instant,
    metrics: Metrics,
    /// So that an outage is logged once.
    last_failure: Option<String>,
}

impl Worker {
    pub fn new(
        backend: Backend,
        store: Box<dyn Store>,
        keys: Option<Keys>,
        most_connections: usize,
    ) -> Self {
        let (allowances, metrics) = Default::default();
        Self {
            backend,
            store,
            keys,
            // Both hold connections, and must leave some for releases and checks.
            queue: Queue::new(WAITERS.min(most_connections / 2)),
            reads: Reads::new(most_connections.div_ceil(4)),
            allowances,
            scanned_at: Instant::now(),
            metrics,
            last_failure: None,
        }
    }

    /// Serves until the edge has stopped.
    pub fn run(mut self) {
        loop {
            let is_last = self.backend.is_stopped();
            let patience = match self.queue.len() {
                _ if is_last || self.queue.has_awake() => Duration::ZERO,
                0 => TICK,
                _ => TICK_WITH_WAITERS,
            };
            let turns = self.gather(patience.min(self.reads.due_in().unwrap_or(patience)));
            // The round of a read does as well for what has lapsed.
            if !turns.is_empty() || self.reads.due_in() != Some(Duration::ZERO) {
                self.serve(turns);
            }
            self.backend.flush();
            self.serve_a_read();
            if is_last {
                return self.store.close();
            }
        }
    }

    fn serve_a_read(&mut self) {
        let Some(job) = self.reads.take_due() else { return };
        let started = Instant::now();
        self.serve(vec![Turn::Now(job, None)]);
        self.reads.rest_for(started.elapsed());
        self.backend.flush();
    }

    fn gather(&mut self, patience: Duration) -> Vec<Turn> {
        let requests = self.backend.receive(patience);
        if let Some(keys) = &mut self.keys {
            keys.reload_if_changed();
        }
        let abandon =
            |token| Job::new("", Task::new(Op::Abandon { token }, Secret::None).into(), None);
        let mut turns: Vec<Turn> =
            self.backend.undelivered().map(|token| Turn::Now(abandon(token), None)).collect();
        for (request, responder) in requests {
            let (route, routed) = api::dispatch(&request, self.keys.as_ref());
            match routed {
                Routed::Answer(answer) => self.reply(route, Some(responder), answer),
                Routed::Metrics => {
                    self.metrics.waiters = self.queue.len();
                    self.metrics.events_withheld = self.allowances.withheld;
                    let answer =
                        Answer::ok("text/plain; version=0.0.4", self.metrics.render().into());
                    self.reply(route, Some(responder), answer);
                }
                Routed::Task(task) => {
                    turns.extend(self.admit(Job::new(route, task, Some(responder))))
                }
            }
        }
        if self.scanned_at.elapsed() >= TICK_WITH_WAITERS {
            let now = Instant::now();
            self.queue.wake_those(|waiter| waiter.deadline() <= now || waiter.job.is_gone());
            self.scanned_at = now;
        }
        for ticket in self.queue.take_awake(ROUND) {
            turns.extend(self.turn_for(ticket));
        }
        turns
    }

    /// When the line is full, an acquire is tried once and does not wait.
    fn admit(&mut self, mut job: Job) -> Option<Turn> {
        if job.task.command.op.is_read() {
            self.admit_read(job);
            return None;
        }
        if let Op::Check { records_unknown, .. } = &mut job.task.command.op {
            *records_unknown &= self.allowances.may_record_unknown(&job.task.key_hash);
        }
        if !job.task.wait.is_zero() {
            job.line_limit = self.queue.limit_for(&job);
        }
        if !job.task.wait.is_zero() && job.line_limit.is_none() {
            // It is parked even if its first try will succeed, because only then does the edge
            // see its client leave.
            job.responder = job.responder.map(|responder| self.backend.park(responder));
            self.queue.join(job);
            return None;
        }
        let ahead = job.wanted().and_then(|wanted| self.queue.ahead_of(wanted, Ticket::MAX));
        job.set_repeat_only(ahead.is_some());
        Some(Turn::Now(job, ahead.and_then(|ticket| self.queue.describe(ticket)).map(Box::new)))
    }

    fn admit_read(&mut self, mut job: Job) {
        if let Err(refusal) = self.reads.require_room(&job) {
            return self.reply(job.route, job.responder, Answer::refusal(refusal));
        }
        job.responder = job.responder.map(|responder| self.backend.park(responder));
        self.reads.join(job);
    }

    fn turn_for(&mut self, ticket: Ticket) -> Option<Turn> {
        let job = &self.queue.get(ticket)?.job;
        let scope = &job.wanted()?.scope;
        if job.is_gone() {
            self.queue.cut_off(ticket);
            return None;
        }
        if self.keys.as_ref().is_some_and(|keys| !keys.may_acquire(&job.task.key_hash, scope)) {
            let Job { route, responder, .. } = self.queue.leave(ticket)?.job;
            let withdrawn =
                Refusal::new(Code::Denied, "the key was withdrawn while this acquire waited");
            self.reply(route, responder, Answer::refusal(withdrawn));
            return None;
        }
        let ahead = self.queue.ahead_of(job.wanted()?, ticket);
        self.queue.get_mut(ticket)?.job.set_repeat_only(ahead.is_some());
        Some(Turn::Waiting(ticket, ahead))
    }

    fn serve(&mut self, mut turns: Vec<Turn>) {
        let started = Instant::now();
        self.store.hush(self.allowances.hushed());
        let round = run_round(self.store.as_mut(), &self.queue, &mut turns);
        let Round { now, outcomes, mut events, freed, counts, store_id, is_out_of_memory } =
            match round {
                Ok(round) => round,
                Err(refusal) => return self.fail(turns, &refusal),
            };
        if !turns.is_empty() {
            self.metrics.time_round(started.elapsed());
        }
        if self.last_failure.take().is_some() {
            log::info("the store is answering again");
        }
        (self.metrics.counts, self.metrics.is_out_of_memory) = (Some(counts), is_out_of_memory);
        let moment = Moment { now, store_id };
        self.metrics.count_events(&events);
        for (turn, outcome) in turns.into_iter().zip(outcomes) {
            match turn {
                Turn::Now(job, ahead) => {
                    self.conclude(job, outcome, ahead.map(|waiter| *waiter), moment)
                }
                Turn::Waiting(ticket, ahead) => self.settle(ticket, ahead, outcome, moment),
            }
        }
        match freed {
            Some(tokens) => {
                tokens.into_iter().for_each(|token| self.queue.wake(Obstacle::Grant(token)))
            }
            None => self.queue.wake_those(|_| true),
        }
        self.allowances.charge(&mut events);
        log::events(events);
    }

    /// Puts a waiter back to sleep, or gives it its answer.
    fn settle(&mut self, ticket: Ticket, ahead: Option<Ticket>, outcome: Outcome, moment: Moment) {
        let obstacle = match &outcome {
            Outcome::Held { record, .. } => Some(Obstacle::Grant(record.token)),
            Outcome::NotRepeated => ahead.map(Obstacle::Waiter),
            _ => None,
        };
        let in_front = ahead.and_then(|ahead| self.queue.describe(ahead));
        // If the one ahead has just left, one more try will say what is in the way now.
        let has_moved_up = ahead.is_some() && in_front.is_none();
        let Some(waiter) = self.queue.get_mut(ticket) else { return };
        waiter.blocker = match &outcome {
            Outcome::Held { record, resource } => Some(Blocker {
                token: record.token,
                holder: record.holder.clone(),
                resource: resource.clone(),
            }),
            _ => None,
        };
        if let Some(obstacle) = obstacle
            && (has_moved_up || Instant::now() < waiter.deadline())
        {
            self.queue.put_to_sleep(ticket, obstacle);
        } else if let Some(waiter) = self.queue.leave(ticket) {
            if let Some(key) = waiter.job.request_key() {
                // Its own retry may be further down the line, and can be answered now.
                self.queue.wake_those(|other| other.job.request_key() == Some(key));
            }
            self.conclude(waiter.job, outcome, in_front, moment);
        }
    }

    fn conclude(&mut self, mut job: Job, outcome: Outcome, ahead: Option<Waiter>, moment: Moment) {
        let Command { op, scopes } = &job.task.command;
        let waiting = match op {
            Op::Leases(page) if page.after.is_none() => {
                self.queue.visible(page.scope.as_ref(), scopes, page.limit)
            }
            _ => Vec::new(),
        };
        // A repeated request shares its grant with the first, and must not give that up.
        if let (Op::Acquire(wanted), Outcome::Done { record }, Some(responder)) =
            (op, &outcome, &mut job.responder)
            && record.salt == wanted.salt
        {
            self.backend.report_if_undelivered(responder, record.token);
        }
        if let (Op::Check { records_unknown, .. }, Outcome::Unknown { .. }) = (op, &outcome) {
            self.allowances.spend_on_unknown(&job.task.key_hash, *records_unknown);
        }
        let held = |refusal: Refusal| match &job.line_limit {
            Some(limit) => Answer::refusal(answers::could_not_wait(refusal, limit)),
            None => Answer::refusal(refusal),
        };
        let answer = match (outcome, ahead) {
            (Outcome::NotRepeated, Some(waiter)) => held(answers::behind(waiter)),
            (Outcome::Held { record, resource }, _) => {
                held(answers::held(&record, resource, moment.now))
            }
            (outcome, _) => answers::answer(outcome, &job.task, moment, waiting),
        };
        self.reply(job.route, job.responder, answer);
    }

    /// Also answers whoever arrived during the failed round, who would otherwise wait for two.
    fn fail(&mut self, mut turns: Vec<Turn>, refusal: &Refusal) {
        if self.last_failure.replace(refusal.cause.clone()).as_ref() != Some(&refusal.cause) {
            log::error(&refusal.cause);
        }
        self.metrics.counts = None;
        turns.extend(self.gather(Duration::ZERO));
        let now = turns
            .into_iter()
            .filter_map(|turn| if let Turn::Now(job, _) = turn { Some(job) } else { None });
        let reads: Vec<Job> = std::iter::from_fn(|| self.reads.take()).collect();
        for job in now.chain(self.queue.drain()).chain(reads) {
            self.reply(job.route, job.responder, Answer::refusal(refusal.clone()));
        }
    }

    fn reply(&mut self, route: &'static str, responder: Option<Responder>, answer: Answer) {
        if let Some(responder) = responder {
            self.metrics.count_request(route, answer.status);
            self.backend.answer(responder, answer);
        }
    }
}
