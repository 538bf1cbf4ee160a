//! What both hooks know about a push before they look at its refs: who makes it, where, and under
//! which rules. Also how a verdict reaches the pusher and the log.

use std::path::PathBuf;

use fence_common::advice::{folded, shell_word};
use fence_common::limits::{RESOURCE_BYTES, RESOURCES_PER_DECISION, RESOURCES_PER_GRANT};
use fence_common::wire::{PushFacts, RefChange};
use fence_common::{Code, Refusal, Resource, Scope, Timestamp};
use fence_rules::patterns::NameGlob;
use fence_rules::repo::{Repository, Update, split_namespace};
use fence_rules::{ObjectId, Pusher, undecided};

use super::invocation::Invocation;
use super::output::warn;
use crate::forge::Identity;
use crate::settings::{MarksMode, Policy, Settings};
use crate::state::State;
use crate::state::decisions::{self, Decision, Outcome};
use fence_rules::tokens::{Claim, Write};

pub struct Push<'a> {
    pub invocation: &'a Invocation<'a>,
    pub identity: Identity,
    pub policy: Policy,
}

/// What is known of a push when it is decided, for the log and the issuer's events.
#[derive(Default)]
pub struct Record {
    pub updates: Vec<Update>,
    pub discards: Vec<ObjectId>,
    pub writes: Vec<Write>,
    pub claim: Option<Claim>,
    /// What it does to the rules themselves, if it passes.
    pub notices: Vec<Refusal>,
}

impl Record {
    pub fn facts(&self, refused: Option<Code>) -> PushFacts {
        let fits = |update: &&Update| update.name.as_str().len() <= RESOURCE_BYTES;
        let commits =
            self.updates.iter().filter(fits).take(RESOURCES_PER_DECISION).map(RefChange::from);
        let discards = self.discards.iter().take(RESOURCES_PER_DECISION).map(ToString::to_string);
        PushFacts { commits: commits.collect(), discards: discards.collect(), refused }
    }
}

/// `None` for a repository that only shares its hooks folder with a fenced one.
pub fn load_settings(invocation: &Invocation<'_>) -> Result<Option<Settings>, Refusal> {
    let Invocation { stub, stub_path, git_dir, .. } = invocation;
    let is_its_own = || {
        let places = stub_path.canonicalize().ok().zip(git_dir.canonicalize().ok());
        stub.users.iter().any(|user| user == ".")
            && places.is_some_and(|(stub, git_dir)| stub.starts_with(git_dir))
    };
    if !stub.users.is_empty()
        && !is_its_own()
        && !crate::forge::bare::is_fenced(git_dir).map_err(|error| undecided(&error))?
    {
        return Ok(None);
    }
    Settings::load(&invocation.state.settings_file()).map(Some).map_err(|problem| {
        Refusal::unavailable(problem).with_remedy(
            "An admin must mend the fence's settings; `fence-hook check-settings` helps.",
        )
    })
}

impl<'a> Push<'a> {
    /// `None` if the fence is not on for this repository.
    pub fn begin(invocation: &'a Invocation<'a>) -> Result<Option<Self>, Refusal> {
        let Some(settings) = load_settings(invocation)? else { return Ok(None) };
        let Some(identity) = invocation.stub.forge.identify(&invocation.git_dir) else {
            if settings.default_policy().warn {
                return Ok(None);
            }
            return Err(Refusal::unavailable(
                "the server did not tell the hook which repository this is",
            )
            .with_remedy("Push through the server, not straight to its disk."));
        };
        let policy = settings.policy_for(&identity.repository.name);
        Ok(policy.enabled.then_some(Self { invocation, identity, policy }))
    }

    pub fn state(&self) -> &State {
        &self.invocation.state
    }

    /// Where Gitaly's two hooks leave word for each other.
    pub fn notes_folder(&self) -> PathBuf {
        self.state().notes_folder_of(&self.identity.repository)
    }

    pub fn keeps_marks(&self) -> bool {
        self.policy.marks == MarksMode::File
    }

    pub fn scope(&self) -> Result<Scope, Refusal> {
        let named = || self.identity.repository.name.parse::<Scope>();
        self.policy.scope.clone().map_or_else(named, Ok).map_err(|problem| {
            Refusal::unavailable(format!(
                "this repository's name will not do as its scope: {problem}"
            ))
            .with_remedy("An admin must set `scope` in the fence's settings.")
        })
    }

    pub fn pusher(&self) -> Pusher {
        let Identity { user, owner_of_the_key, .. } = &self.identity;
        let is_in = |name: &Option<String>, globs: &[NameGlob]| {
            name.as_ref().is_some_and(|name| globs.iter().any(|glob| glob.matches(name)))
        };
        Pusher {
            // A key has no more rights than the account that can make it.
            is_agent: [user, owner_of_the_key]
                .iter()
                .any(|name| is_in(name, &self.policy.agent_user)),
            is_exempt: is_in(user, &self.policy.exempt_user),
            is_forge_made: self.identity.is_forge_made,
        }
    }

    /// The push as the rules want it, if it had no options.
    pub fn for_rules<'r>(
        &'r self,
        repository: &'r Repository,
        updates: &'r [Update],
    ) -> fence_rules::Push<'r> {
        fence_rules::Push {
            repository,
            rules: &self.policy.rules,
            reads_rules_file: self.policy.repo_rules,
            updates,
            proposals: &[],
            pusher: self.pusher(),
            has_token: false,
            discards: &[],
            requests_folder: self.invocation.stub.forge.requests_folder(),
            now: Timestamp::now(),
        }
    }

    pub fn read_marks(&self, writes: &mut [Write]) -> Result<(), Refusal> {
        if self.keeps_marks()
            && let Some(marks) = self.state().marks(&self.identity.repository)?
        {
            for write in writes {
                write.mark = marks.get(&write.resource)?;
            }
        }
        Ok(())
    }

    /// A log that cannot be written refuses nothing. `fence-hook doctor` reports it.
    pub fn log(&self, outcome: Outcome, record: &Record, why: Option<&Refusal>) {
        let (writes, claim) = (&record.writes, record.claim.as_ref());
        let at_fault = why.and_then(|refusal| refusal.facts.resource.as_ref());
        let mut ranked: Vec<&Write> = writes.iter().collect();
        ranked.sort_by_key(|write| (Some(&write.resource) != at_fault, !write.is_guarded()));
        let mut resources: Vec<&Resource> =
            ranked.into_iter().map(|write| &write.resource).collect();
        if resources.is_empty() {
            resources.extend(record.updates.iter().map(|update| &update.name));
        }
        // A folder of migrations may be at fault without being a write that needs a token.
        if let Some(at_fault) = at_fault.filter(|at_fault| !resources.contains(at_fault)) {
            resources.insert(0, at_fault);
        }
        let by = self.invocation.stub.slot.name();
        let mut decision = Decision::new(&self.identity.repository.name, outcome, by, &resources);
        decision.user = self.identity.user.clone();
        decision.token = claim.map(|claim| claim.token);
        decision.holder = claim.and_then(|claim| claim.holder.clone());
        PushFacts { commits: decision.commits, discards: decision.discards, .. } =
            record.facts(None);
        let notices = record.notices.iter().filter(|_| outcome != Outcome::Refused);
        let causes: Vec<&str> =
            why.into_iter().chain(notices).map(|it| it.cause.as_str()).collect();
        if !causes.is_empty() {
            decision = decision.because(&causes.join("; "));
        }
        decision.code = why.map(|refusal| refusal.code);
        let _ = decisions::append(self.state(), &decision);
    }

    /// Logs a refusal and returns it, or under `warn` only mentions it.
    pub fn refuse(&self, refusal: Refusal, record: &Record) -> Result<(), Refusal> {
        if self.policy.warn {
            self.log(Outcome::Warned, record, Some(&refusal));
            warn(&refusal);
            return Ok(());
        }
        self.log(Outcome::Refused, record, Some(&refusal));
        Err(match refusal.code {
            Code::Fenced => refusal.with_remedy(READ_AGAIN),
            Code::NoLease if self.identity.is_forge_made => {
                refusal.with_remedy(self.how_to_write_without_the_forge())
            }
            Code::NoLease if refusal.remedy.is_none() => {
                let remedy = self.how_to_get_a_grant(&record.writes);
                refusal.with_remedy(remedy)
            }
            _ => refusal,
        })
    }

    fn how_to_write_without_the_forge(&self) -> String {
        let merging = if self.policy.agent_merges {
            "This account may only merge, update a branch by a merge, and delete a merged branch \
             here. What it brings under a guarded path must already be on a branch of this repository. \
             If both sides have changed such a path, merge the trunk into the branch in a clone first."
        } else {
            "To merge a pull request, ask a person, or ask an admin to install with --agent-merges."
        };
        format!(
            "A write through the web interface or the API cannot carry a token, even if you hold a \
             grant. {merging} Make any other change in a clone: run `git fence acquire` with what \
             is named above, commit, and run `git fence push`."
        )
    }

    /// `git fence push` wants a grant on each branch that it moves, whether that is guarded or not.
    fn how_to_get_a_grant(&self, writes: &[Write]) -> String {
        let is_needed = |write: &&Write| write.is_guarded() || write.resource.is_ref();
        let mut needed: Vec<&Write> = writes.iter().filter(is_needed).collect();
        needed.sort_by_key(|write| !write.is_guarded());
        let names: Vec<Resource> =
            folded(needed.iter().map(|write| split_namespace(&write.resource).1).collect());
        let mut words: Vec<String> = names
            .iter()
            .take(RESOURCES_PER_GRANT)
            .map(|name| shell_word(name.as_str().as_bytes()))
            .collect();
        if names.iter().any(|name| name.as_str().starts_with('-')) {
            words.insert(0, "--".to_owned());
        }
        let names = words.join(" ");
        let without_it = match (&self.policy.issuer, self.scope()) {
            (Some(issuer), Ok(scope)) => {
                format!("The issuer is {issuer}, and the scope is {scope}.")
            }
            _ => {
                "Without `git fence`, ask your team's issuer, and push with -o fence=<your token>. \
                  Do not guess a token."
                    .to_owned()
            }
        };
        format!(
            "Run `git fence acquire {names}`, and read what it prints. Then type `git fence push` in \
             place of `git push`, even if you hold the grant already: a plain push does not carry it. \
             {without_it}"
        )
    }
}

const READ_AGAIN: &str =
    "To read the present state, run `git fetch --all`, then `git log --remotes`.";
