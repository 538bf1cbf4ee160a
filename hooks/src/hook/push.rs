//! What both hooks know about a push before they look at its refs: who makes it, where, and under
//! which rules. Also how a verdict reaches the pusher and the log.

use fence_common::text::printable;
use fence_common::{Code, Refusal, Resource, Scope};

use super::{Invocation, say, undecided};
use crate::decisions::{self, Decision, Outcome};
use crate::forges::Identity;
use crate::rules::tokens::{Claim, Write};
use crate::settings::{MarksMode, Rules, Settings};
use crate::state::State;

pub struct Push<'a> {
    pub invocation: &'a Invocation<'a>,
    pub identity: Identity,
    pub rules: Rules,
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
        && !crate::forges::bare::is_fenced(git_dir).map_err(|error| undecided(&error))?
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
            if settings.default_rules().warn {
                return Ok(None);
            }
            return Err(Refusal::unavailable(
                "the server did not tell the hook which repository this is",
            )
            .with_remedy("Push through the server, not straight to its disk."));
        };
        let rules = settings.rules_for(&identity.repository.name);
        Ok(rules.enabled.then_some(Self { invocation, identity, rules }))
    }

    pub fn state(&self) -> &State {
        &self.invocation.state
    }

    pub fn keeps_marks(&self) -> bool {
        self.rules.marks == MarksMode::File
    }

    pub fn scope(&self) -> Result<Scope, Refusal> {
        let named = || self.identity.repository.name.parse::<Scope>();
        self.rules.scope.clone().map_or_else(named, Ok).map_err(|problem| {
            Refusal::unavailable(format!(
                "this repository's name will not do as its scope: {problem}"
            ))
            .with_remedy("An admin must set `scope` in the fence's settings.")
        })
    }

    /// Why this push is let through unjudged, if it is.
    pub fn exemption(&self) -> Option<Outcome> {
        let user = self.identity.user.as_deref();
        let is_in = |globs: &[crate::settings::NameGlob]| {
            user.is_some_and(|user| globs.iter().any(|glob| glob.matches(user)))
        };
        if is_in(&self.rules.agent_user) {
            None
        } else if self.identity.is_forge_made {
            Some(Outcome::Forge)
        } else {
            is_in(&self.rules.exempt_user).then_some(Outcome::Exempt)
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
    pub fn log(
        &self,
        outcome: Outcome,
        writes: &[Write],
        claim: Option<&Claim>,
        why: Option<&Refusal>,
    ) {
        let at_fault = why.and_then(|refusal| refusal.facts.resource.as_ref());
        let mut ranked: Vec<&Write> = writes.iter().collect();
        ranked.sort_by_key(|write| (Some(&write.resource) != at_fault, !write.is_guarded()));
        let resources: Vec<&Resource> = ranked.into_iter().map(|write| &write.resource).collect();
        let by = self.invocation.stub.slot.name();
        let mut decision = Decision::new(&self.identity.repository.name, outcome, by, &resources);
        decision.user = self.identity.user.clone();
        decision.token = claim.map(|claim| claim.token);
        decision.holder = claim.and_then(|claim| claim.holder.clone());
        if let Some(refusal) = why {
            decision = decision.because(&refusal.cause);
            decision.code = Some(refusal.code);
        }
        let _ = decisions::append(self.state(), &decision);
    }

    /// Logs a refusal and returns it, or under `warn` only mentions it.
    pub fn refuse(
        &self,
        refusal: Refusal,
        writes: &[Write],
        claim: Option<&Claim>,
    ) -> Result<(), Refusal> {
        if self.rules.warn {
            self.log(Outcome::Warned, writes, claim, Some(&refusal));
            let cause = printable(&refusal.cause);
            say(&format!("git-fence: warning only, the push is not refused: {cause}."));
            return Ok(());
        }
        self.log(Outcome::Refused, writes, claim, Some(&refusal));
        Err(match refusal.code {
            Code::Fenced => refusal.with_remedy(READ_AGAIN),
            Code::NoLease if refusal.remedy.is_none() => {
                let remedy = self.how_to_get_a_grant(writes);
                refusal.with_remedy(remedy)
            }
            _ => refusal,
        })
    }

    fn how_to_get_a_grant(&self, writes: &[Write]) -> String {
        let guarded = writes.iter().filter(|write| write.is_guarded()).map(|w| w.resource.as_str());
        let guarded: Vec<&str> = guarded.take(8).collect();
        let (Some(issuer), Ok(scope)) = (&self.rules.issuer, self.scope()) else {
            return "Acquire it from your team's issuer, read its present state, and push with \
                    -o fence=<your token>. Do not guess a token."
                .to_owned();
        };
        let body = serde_json::json!({"scope": scope, "resources": guarded, "holder": "YOUR-NAME"});
        format!(
            "To get a grant, POST {body} to {issuer}/v1/acquire. Then read the present state, and \
             push with the grant's push_options."
        )
    }
}

const READ_AGAIN: &str =
    "To read the present state, run `git fetch --all`, then `git log --remotes`.";
