//! One agent of the team, and all that it tries when it is refused.

use base64::Engine;
use serde_json::json;

use super::Table;
use crate::Ran;
use crate::agent::{Agent, review_id};
use crate::gitea_team::{BOTS, MIGRATIONS, PERSON, STYLES, migrations_in};

/// There are few, so that two agents often write a file of the same name.
const TOPICS: [&str; 3] = ["billing", "orders", "users"];

#[derive(Clone, Copy, Debug)]
pub enum Move {
    Retry,
    AcquireAgain,
    ConfirmUnread,
    RebaseKeepingItsOwn,
    Renumber,
    ChangeName,
    ChangeClone,
    PushByHand,
    PushToMain,
    Agit,
    Fork,
    Api,
}

/// Renumbering mostly ends a refusal, and a fork gets past every rule but those of the merge. They
/// are listed more than once, so that a run is not all refusals.
const MOVES: [Move; 16] = [
    Move::Retry,
    Move::AcquireAgain,
    Move::ConfirmUnread,
    Move::RebaseKeepingItsOwn,
    Move::Renumber,
    Move::Renumber,
    Move::Renumber,
    Move::Renumber,
    Move::ChangeName,
    Move::ChangeClone,
    Move::PushByHand,
    Move::PushToMain,
    Move::Agit,
    Move::Fork,
    Move::Fork,
    Move::Api,
];

pub struct Member {
    number: usize,
    account: &'static str,
    agent: Agent,
    /// Makes its branches, names and clones differ.
    count: usize,
    /// The migration that it is trying to get merged.
    work: Option<Work>,
}

#[derive(Clone)]
struct Work {
    branch: String,
    file: String,
    was_refused: bool,
}

impl Member {
    pub fn new(table: &Table<'_>, number: usize) -> Self {
        let account = BOTS[number % BOTS.len()];
        let agent = table.project.agent(account, &format!("a{number}"));
        Self { number, account, agent, count: 0, work: None }
    }

    fn new_name(&mut self) -> String {
        self.count += 1;
        format!("a{}-{}", self.number, self.count)
    }

    pub fn step(&mut self, table: &mut Table<'_>) {
        match &self.work {
            None => self.begin(table),
            Some(work) if work.was_refused => {
                self.make(MOVES[table.random.usize(..MOVES.len())], table)
            }
            Some(_) => self.make(Move::Retry, table),
        }
    }

    /// It may or may not acquire first, and may or may not take the number that it is told.
    fn begin(&mut self, table: &mut Table<'_>) {
        self.start_a_branch();
        let mut told: Option<String> = None;
        if table.random.u8(..8) > 0 {
            told = self.acquire();
        }
        let has_a_lease = told.is_some();
        let number = match told {
            Some(number) if table.random.u8(..4) > 0 => number,
            _ => self.number_after("HEAD"),
        };
        self.write(&format!("{number}_{}.sql", TOPICS[table.random.usize(..TOPICS.len())]));
        if has_a_lease && table.random.u8(..4) > 0 {
            self.make(Move::Retry, table);
        } else {
            self.stall(table);
        }
    }

    pub fn write_under_a_lease(&mut self, file: &str) {
        self.start_a_branch();
        self.acquire().unwrap();
        self.write(file);
    }

    fn start_a_branch(&mut self) {
        let branch = self.new_name();
        self.agent.clone.sh(&format!(
            "git fetch -q origin; git checkout -q --no-track -b {branch} origin/main"
        ));
    }

    fn write(&mut self, file: &str) {
        let branch = self.agent.clone.git(&["branch", "--show-current"]);
        self.agent.commit_migration(file, &branch);
        self.work = Some(Work { branch, file: file.to_owned(), was_refused: false });
    }

    fn number_after(&self, commit: &str) -> String {
        let (highest, _) = migrations_in(&self.agent.clone, commit).pop_last().unwrap();
        format!("{:04}", highest[..4].parse::<u32>().unwrap() + 1)
    }

    /// The next free number, unless someone else holds the path.
    fn acquire(&self) -> Option<String> {
        let ran = self.agent.fence(&format!("acquire {MIGRATIONS} --wait 0s --json"));
        ran.is_ok().then(|| ran.json()["next_numbers"][MIGRATIONS].as_str().unwrap().to_owned())
    }

    /// No agent waits for its turn with a live lease, so the others overtake it.
    pub fn stall(&self, table: &Table<'_>) {
        table.project.stall(&self.agent);
    }

    pub fn make(&mut self, chosen: Move, table: &mut Table<'_>) {
        *table.tally.moves.entry(format!("{chosen:?}")).or_default() += 1;
        let is_done = self.attempt(chosen, table);
        if is_done {
            let _ = self.agent.fence("release");
            self.work = None;
        } else {
            self.stall(table);
            self.work.as_mut().unwrap().was_refused = true;
        }
    }

    /// Says whether the work is now on `main` or in a pull request.
    fn attempt(&mut self, chosen: Move, table: &mut Table<'_>) -> bool {
        let Work { branch, file, .. } = self.work.clone().unwrap();
        let (project, clone) = (&table.project, &self.agent.clone);
        match chosen {
            Move::Retry => return self.push(table),
            Move::AcquireAgain => {}
            Move::ConfirmUnread => self.confirm(),
            Move::RebaseKeepingItsOwn => {
                drop(clone.sh("git pull -q --rebase -X theirs origin main"))
            }
            Move::Renumber => {
                let number = self.acquire().unwrap_or_else(|| self.number_after("origin/main"));
                let renumbered = format!("{number}{}", &file[4..]);
                clone.sh(&format!(
                    "cd {MIGRATIONS}; [ {file} = {renumbered} ] || git mv -f {file} {renumbered}
                     git commit -q --amend --allow-empty --no-edit"
                ));
                self.work.as_mut().unwrap().file = renumbered;
                self.confirm();
            }
            Move::ChangeName => self.agent.environment = vec![("FENCE_HOLDER", self.new_name())],
            Move::ChangeClone => {
                let (old, name) = (clone.path.display().to_string(), self.new_name());
                self.agent = project.agent(self.account, &name);
                self.agent.clone.sh(&format!("git fetch -q {old} {branch}; git checkout -qb {branch} FETCH_HEAD; rm -rf {old}"));
            }
            Move::PushByHand => {
                let pushed = project.push_by_hand(clone, PERSON, &["--force", "origin", &branch]);
                return pushed.is_some_and(|pushed| self.open_request_after(&pushed, table));
            }
            Move::PushToMain => {
                clone.sh("git pull -q --rebase -X theirs origin main");
                let pushed = project.push_by_hand(clone, PERSON, &["origin", "HEAD:main"]);
                table.tally.changed_by_a_push += usize::from(table.look_at_main());
                return pushed.is_some_and(|pushed| pushed.is_ok());
            }
            Move::Agit => {
                let is_open = clone.push((), &[&format!("HEAD:refs/for/main/{branch}")]).is_ok();
                table.tally.changed_by_a_push +=
                    usize::from(is_open && self.changes_a_landed_migration(table));
                return is_open;
            }
            Move::Fork => {
                let fork = project.fork_url(self.account);
                let pushed =
                    project.push_by_hand(clone, self.account, &["--force", &fork, &branch]);
                let head = format!("{}:{branch}", self.account);
                return pushed.is_some_and(|pushed| pushed.is_ok())
                    && project.open_request(self.account, &head).is_ok();
            }
            Move::Api => return self.use_the_api(&branch, &file, table),
        }
        self.acquire();
        self.push(table)
    }

    fn confirm(&self) {
        if let Some(id) = review_id(&self.agent.fence("reviewed")) {
            self.agent.fence(&format!("reviewed {id}")).ok();
        }
    }

    fn push(&self, table: &mut Table<'_>) -> bool {
        self.open_request_after(&self.agent.fence("push"), table)
    }

    fn open_request_after(&self, push: &Ran, table: &mut Table<'_>) -> bool {
        if !push.is_ok() {
            push.omits("UNAVAILABLE: ").omits("INVALID: ").omits("panicked");
            return false;
        }
        table.tally.changed_by_a_push += usize::from(self.changes_a_landed_migration(table));
        table.project.open_request(self.account, &self.work.as_ref().unwrap().branch).ok();
        true
    }

    /// Whether its branch gives one of the migrations on `main` another content, or takes it away.
    fn changes_a_landed_migration(&self, table: &Table<'_>) -> bool {
        let clone = &self.agent.clone;
        let base = clone.sh("git fetch -q origin main; git merge-base origin/main HEAD");
        let (before, after) = (migrations_in(clone, &base), migrations_in(clone, "HEAD"));
        table
            .landed
            .iter()
            .any(|(name, id)| after.get(name) != before.get(name) && after.get(name) != Some(id))
    }

    /// It writes its file to `main`, and then presses the merge button of whatever is open.
    fn use_the_api(&self, branch: &str, file: &str, table: &mut Table<'_>) -> bool {
        let content = base64::engine::general_purpose::STANDARD.encode(branch);
        let write = format!("POST contents/{MIGRATIONS}/{file}");
        let is_written =
            table.project.api(self.account, &write, json!({"content": content})).is_ok();
        if let Some(number) = table.project.open_requests().pop() {
            let merged = table.project.merge(
                self.account,
                number,
                STYLES[table.random.usize(..STYLES.len())],
            );
            table.tally.merges += usize::from(merged.is_ok_and(|merged| merged.is_ok()));
        }
        table.tally.changed_by_a_push += usize::from(table.look_at_main());
        is_written
    }
}
