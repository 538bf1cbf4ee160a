//! What can happen next, and what it does.

use std::sync::{Arc, Mutex};

use stateright::{Model, Property};

use crate::commits::{Author, Commits};
use crate::hook::{self, Hook, Question};
use crate::issuer::{AGENTS, Standing};
use crate::promises::{self, Promise};
use crate::setup::{Safeguard, Server, Setup};
use crate::state::{Landing, Name, Note, Record, Sender, Stage, State, Tips, Update};
use crate::workloads::{EVERYTHING, Edit, Pushes, Workload};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Grant(&'static [Name]),
    /// A lease runs out. This is its position among the grants.
    Lapse(usize),
    /// A push passes pre-receive. One that is refused changes nothing, and so is no step.
    PreReceive(Attempt),
    /// The forge, or a hook other than ours, refuses one update of a push.
    Refuse(Landing),
    /// Our hook compares an update's token again, and refuses it or raises its marks.
    Clear(Landing),
    /// An update has been in flight for so long that nobody waits for it any more.
    Forget(Landing),
    Land(Landing),
    /// Git fails an update that every hook has passed.
    Fail(Landing),
    /// The server and the issuer lose all that they have not synced.
    Crash,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    pub author: Author,
    pub edits: &'static [Edit],
    /// The refs as they were when the work was written.
    pub built_on: Tips,
    /// The refs as they were when the push began.
    pub begun_at: Tips,
}

/// What searches under the same rules can share.
pub struct Shared {
    pub commits: Commits,
    pub hook: Hook,
}

#[derive(Clone)]
pub struct System {
    pub setup: Setup,
    pub workload: Workload,
    pub pushes: u8,
    pub merges: u8,
    pub watched: Vec<Promise>,
    pub shared: Arc<Mutex<Shared>>,
}

impl Model for System {
    type State = State;
    type Action = Step;

    fn init_states(&self) -> Vec<State> {
        let commits = &mut self.shared.lock().unwrap().commits;
        let root = commits.migration(Author::Person, None);
        let work = self.workload.has_unmerged_work.then(|| commits.plain(Author::Person, root));
        let first: Tips = [Some(root), work, None];
        let newer = self.workload.has_a_copy.then(|| commits.migration(Author::Person, Some(root)));
        let tips: Tips = [newer.or(Some(root)), work, newer];
        let mut state = State {
            issuer: Default::default(),
            tips,
            marks: [None; 4],
            set_aside: [None; 3],
            landings: Vec::new(),
            fetched: [first, tips].into(),
            pushes_left: self.pushes,
            merges_left: self.merges,
            record: Record { owed: tips.into_iter().flatten().collect(), ..Record::default() },
        };
        // A hook that asks no issuer takes any token at any time, so the order of grants adds nothing.
        if !self.setup.is_connected {
            for position in 0..AGENTS {
                state.issuer.grant(EVERYTHING);
                state.issuer.grants[position].standing = Standing::Lapsed;
            }
        }
        vec![state]
    }

    fn actions(&self, state: &State, steps: &mut Vec<Step>) {
        let Workload { grants, with_a_token, without_a_token, by_a_person, by_the_forge, .. } =
            self.workload;
        if state.pushes_left > 0 {
            if state.issuer.grants.len() < AGENTS {
                steps.extend(grants.iter().copied().map(Step::Grant));
                steps.extend((0..state.issuer.grants.len()).map(Step::Lapse));
            }
            for grant in &state.issuer.grants {
                self.attempts(state, Author::Agent(grant.token), with_a_token, steps);
            }
            self.attempts(state, Author::AgentWithoutToken, without_a_token, steps);
            self.attempts(state, Author::Person, by_a_person, steps);
        }
        if state.merges_left > 0 {
            self.attempts(state, Author::Forge, by_the_forge, steps);
        }
        for landing in state.landings.iter().copied() {
            match landing.stage {
                Stage::Judged => steps.extend([Step::Clear(landing), Step::Refuse(landing)]),
                Stage::BetweenHooks => steps.extend([Step::Clear(landing), Step::Fail(landing)]),
                _ => steps.extend([Step::Land(landing), Step::Fail(landing)]),
            }
            if landing.stage == Stage::Cleared && self.setup.server == Server::GitLabWithALongStall
            {
                steps.push(Step::Forget(landing));
            }
        }
        steps.push(Step::Crash);
    }

    fn next_state(&self, before: &State, step: Step) -> Option<State> {
        // Most pushes are refused, so they are judged before the state is copied.
        let mut state = match &step {
            Step::PreReceive(attempt) => self.pre_receive(before, attempt)?,
            _ => before.clone(),
        };
        match step {
            Step::PreReceive(_) => {}
            Step::Grant(names) => {
                if self.setup.has(Safeguard::Leases) && state.issuer.is_held(names) {
                    return None;
                }
                state.issuer.grant(names);
                promises::after_a_grant(&mut state);
            }
            Step::Lapse(position) => match &mut state.issuer.grants[position].standing {
                standing @ Standing::Live => *standing = Standing::Lapsed,
                _ => return None,
            },
            Step::Refuse(landing) => refuse(&mut state, landing),
            Step::Clear(landing) => self.clear(&mut state, landing)?,
            Step::Forget(landing) => {
                remove(&mut state, landing);
                state.landings.push(Landing { stage: Stage::Forgotten, ..landing });
            }
            Step::Land(landing) => self.land(&mut state, landing)?,
            Step::Fail(landing) => {
                remove(&mut state, landing);
                state.require(Promise::NoMarkWithoutAWrite, !landing.has_raised_a_mark);
            }
            Step::Crash => self.crash(&mut state),
        }
        self.keep_only_what_matters(&mut state);
        Some(state)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![Property::always(NO_BREACH, |_, state: &State| state.record.broken == 0)]
    }
}

pub const NO_BREACH: &str = "no promise is broken";

fn remove(state: &mut State, landing: Landing) {
    let position = state.landings.iter().position(|other| *other == landing);
    state.landings.remove(position.unwrap());
}

fn refuse(state: &mut State, landing: Landing) {
    remove(state, landing);
    state.require(Promise::Harmless, !landing.has_raised_a_mark);
}

fn raise(state: &mut State, landing: &mut Landing) {
    let before = state.marks;
    hook::raise(&mut state.marks, landing.sender, landing.update.name, landing.note);
    landing.has_raised_a_mark |= state.marks != before;
}

/// Whether `landing` waits for `flight`.
fn holds_up(state: &State, flight: &Landing, landing: &Landing, is_under_gits_lock: bool) -> bool {
    let name = flight.update.name;
    let is_lower = flight.sender.token().is_some_and(|token| Some(token) < landing.sender.token());
    let shares_the_path = flight.note.changes_the_path && landing.note.changes_the_path;
    if is_under_gits_lock {
        return is_lower && shares_the_path;
    }
    // Gitaly reports no outcome, so a flight counts as over once its ref has moved.
    is_lower
        && (shares_the_path || name == landing.update.name)
        && state.tips[name as usize] == flight.update.old
}

impl System {
    fn attempts(&self, state: &State, author: Author, pushes: Pushes, steps: &mut Vec<Step>) {
        for built_on in state.fetched.iter().copied() {
            let is_late = built_on != state.tips;
            // The forge merges what the refs have when it is asked to.
            if is_late && author == Author::Forge {
                continue;
            }
            for edits in pushes {
                let attempt = Attempt { author, edits, built_on, begun_at: state.tips };
                if is_late && self.workload.has_late_pushes {
                    steps.push(Step::PreReceive(Attempt { begun_at: built_on, ..attempt }));
                }
                steps.push(Step::PreReceive(attempt));
            }
        }
    }

    fn pre_receive(&self, before: &State, attempt: &Attempt) -> Option<State> {
        let mut sender = Sender { author: attempt.author, granted: None };
        if let (Some(token), true) = (sender.token(), self.setup.is_connected) {
            sender.granted = Some(before.issuer.current(token)?.covers);
        }
        let shared = &mut *self.shared.lock().unwrap();
        let mut updates: Vec<Update> = Vec::new();
        for edit in attempt.edits {
            let (name, new) = edit.make(&mut shared.commits, attempt.author, attempt.built_on)?;
            // The hook judges a delete by the ref's real tip, and holds it to that.
            let tips = if new.is_none() { before.tips } else { attempt.begun_at };
            if tips[name as usize] == new {
                return None;
            }
            updates.push(Update { name, old: tips[name as usize], new });
        }
        let notes = self.judge(shared, before, sender, &updates)?;

        let mut state = before.clone();
        for (update, note) in updates.into_iter().zip(notes) {
            let mut landing = Landing {
                sender,
                update,
                note,
                stage: Stage::Judged,
                writes_the_path: promises::writes_the_path(&shared.commits, state.tips, update),
                has_raised_a_mark: false,
            };
            promises::after_pre_receive(&mut state, &landing);
            if self.setup.server == Server::GitLabWithPreReceiveAlone {
                raise(&mut state, &mut landing);
            }
            state.landings.push(landing);
        }
        match sender.author {
            Author::Forge => state.merges_left -= 1,
            _ => state.pushes_left -= 1,
        }
        Some(state)
    }

    fn judge(
        &self,
        Shared { commits, hook }: &mut Shared,
        state: &State,
        sender: Sender,
        updates: &[Update],
    ) -> Option<Vec<Note>> {
        if sender.author == Author::Forge && !self.setup.has(Safeguard::MergesJudged) {
            let note = Note { changes_the_path: false, history: Default::default() };
            return Some(vec![note; updates.len()]);
        }
        // The rules are given only the marks that they will read, so that more questions are alike.
        let mut marks = [None; 4];
        if sender.is_agent() {
            marks[Name::Path as usize] = state.marks[Name::Path as usize];
            for Update { name, old, .. } in updates {
                let (mark, earlier) =
                    (state.marks[*name as usize], state.set_aside[*name as usize]);
                let old = old.map(|id| commits.object(id));
                marks[*name as usize] = match mark.zip(earlier) {
                    Some((mark, earlier))
                        if mark.history.tip != old
                            && (earlier.token, earlier.history.tip) == (mark.token, old) =>
                    {
                        Some(earlier)
                    }
                    _ => mark,
                };
            }
        }
        // To count on the other trunk, the default branch is judged as if it were the second.
        let is_swapped = !self.setup.has(Safeguard::TrunksInOrder) && updates[0].name == Name::Main;
        let default_branch = if is_swapped { Name::Two } else { Name::Main };
        let mut question =
            Question { default_branch, tips: state.tips, marks, sender, updates: updates.to_vec() };
        if self.setup.has(Safeguard::NoTrustInTheRestOfThePush) {
            return hook.pre_receive(commits, question);
        }
        let mut notes: Vec<Note> = Vec::new();
        for update in updates {
            question.updates = vec![*update];
            notes.extend(hook.pre_receive(commits, question.clone())?);
            question.tips[update.name as usize] = update.new;
        }
        Some(notes)
    }

    /// `None` if the update must wait, or if it can only fail for now.
    fn clear(&self, state: &mut State, landing: Landing) -> Option<()> {
        let Landing { sender, update, note, stage, .. } = landing;
        let server = self.setup.server;
        let is_under_gits_lock = server == Server::Git || stage == Stage::BetweenHooks;
        // The wait in Gitaly's update hook may run out, so where a hook follows it is left out.
        let is_last = is_under_gits_lock || server != Server::GitLabWithALockHook;
        let flights = || state.landings.iter().filter(|other| other.stage == Stage::Cleared);
        let tip = state.tips[update.name as usize];
        let has_moved = tip != update.old && self.setup.has(Safeguard::OldTipCompared);
        let is_locked = flights().any(|other| other.update.name == update.name);
        if (is_under_gits_lock && (has_moved || is_locked))
            || (server == Server::GitLab && has_moved)
        {
            return None;
        }
        let stage = if is_last { Stage::Cleared } else { Stage::BetweenHooks };
        let mut cleared = Landing { stage, ..landing };
        if server.has_a_last_hook() && sender.is_agent() {
            if self.setup.has(Safeguard::SecondComparison)
                && !hook::passes(&state.marks, sender, update.name, note)
            {
                refuse(state, landing);
                return Some(());
            }
            let covers = |name: Name| sender.granted.is_none_or(|names| names.contains(&name));
            if sender.token().is_some() && (covers(update.name) || note.changes_the_path) {
                let must_wait = is_last
                    && self.setup.has(Safeguard::Flights)
                    && flights().any(|other| holds_up(state, other, &landing, is_under_gits_lock));
                if must_wait || has_moved {
                    return None;
                }
                if !is_under_gits_lock {
                    self.set_aside(state, update);
                }
                raise(state, &mut cleared);
            }
        }
        remove(state, landing);
        state.landings.push(cleared);
        Some(())
    }

    fn set_aside(&self, state: &mut State, update: Update) {
        let commits = &self.shared.lock().unwrap().commits;
        let (mark, tip) =
            (state.marks[update.name as usize], update.old.map(|id| commits.object(id)));
        if tip.is_some() && mark.is_some_and(|mark| mark.history.tip == tip) {
            state.set_aside[update.name as usize] = mark;
        }
    }

    fn land(&self, state: &mut State, landing: Landing) -> Option<()> {
        let (before, Update { name, old, new }) = (state.tips, landing.update);
        if before[name as usize] != old && self.setup.has(Safeguard::OldTipCompared) {
            return None;
        }
        remove(state, landing);
        state.tips[name as usize] = new;
        state.fetched.insert(state.tips);
        if self.setup.server == Server::GitLab {
            // Git fails these before the ref can come back.
            state
                .landings
                .retain(|other| other.stage == Stage::Judged || other.update.name != name);
        }
        promises::after_a_landing(state, &self.shared.lock().unwrap().commits, before, &landing);
        Some(())
    }

    fn crash(&self, state: &mut State) {
        state.landings.clear();
        state.set_aside = [None; 3];
        if !self.setup.has(Safeguard::SyncedMarks) {
            state.marks = [None; 4];
        }
        if !self.setup.has(Safeguard::SyncedGrants) {
            state.issuer.lose_the_last_grant();
        }
    }

    /// Makes states equal that no later step and no watched promise can tell apart.
    fn keep_only_what_matters(&self, state: &mut State) {
        state.landings.sort_unstable();
        state.record.broken &= self.watched.iter().map(|promise| promise.bit()).sum::<u16>();
        if !self.watched.contains(&Promise::Kept) {
            state.record.owed.clear();
        }
        if state.pushes_left == 0 {
            state.issuer = Default::default();
            state.set_aside = [None; 3];
            if !self.watched.contains(&Promise::Serial) {
                state.fetched = [state.tips].into();
            }
        }
    }
}
