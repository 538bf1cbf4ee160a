//! Finds out whether a remote has the hook, by deleting a ref that does not exist. The hook refuses that.

use fence_common::wire::{PROBE_NOT_ENFORCED, PROBE_REFS, PROBE_SCOPE, TOKEN_OPTION};
use fence_common::{Code, Refusal, Resource};
use fence_rules::repo::Update;

use crate::git::remote::Remote;
use crate::git::send::{Move, Sending};
use crate::session::config::Config;

pub const USE_THE_TEAMS_ISSUER: &str = "That hook takes only the tokens of the team's issuer, and this clone \
    has the local one. Ask the server's admin for its address, and run `git config fence.issuer URL`. An agent \
    that holds a grant must then run `git fence release`.";

/// A sentence on what was found. It is an error if this clone's grants would be of no use there.
pub fn run(config: &Config, remote: &Remote<'_>) -> anyhow::Result<String> {
    remote.require_new_git()?;
    remote.list()?;
    let (name, is_local) =
        (Resource::from_ref(format!("{PROBE_REFS}test").as_bytes()), config.has_the_local_issuer());
    let sending = Sending {
        remote,
        moves: &[Move { update: Update { name, old: None, new: None }, is_leased: false }],
        flags: &["--no-verify"],
        own_options: &Vec::from_iter((!is_local).then(|| format!("{TOKEN_OPTION}=1"))),
        fence_options: &[],
        proof: None,
    };
    let output = sending.send()?;
    let finding = match output.refusal() {
        Some(Refusal { code: Code::NoLease, .. }) if is_local => {
            let problem = format!("the remote {} runs the hook of git-fence", remote.name);
            return Err(Refusal::invalid("issuer", problem)
                .with_remedy(USE_THE_TEAMS_ISSUER)
                .into());
        }
        Some(Refusal { code: Code::Fenced, details, .. }) => {
            let (ours, theirs) =
                (config.scope()?, details.iter().find_map(|line| line.strip_prefix(PROBE_SCOPE)));
            if let Some(theirs) = theirs.filter(|theirs| *theirs != ours.as_str()) {
                let problem =
                    format!("yours is {ours}, and the hook on {} expects {theirs}", remote.name);
                let remedy = format!("Run `git config fence.scope {}`.", shlex::try_quote(theirs)?);
                return Err(Refusal::invalid("scope", problem).with_remedy(remedy).into());
            }
            match details.iter().any(|line| line == PROBE_NOT_ENFORCED) {
                true => "runs the hook, but it is set to refuse nothing",
                false => "runs the hook",
            }
        }
        Some(refusal) => return Err(refusal.into()),
        None if output.is_ok || output.lacks_push_options() => {
            "has no hook: only what goes through `git fence` is judged"
        }
        None => {
            "refused the test push for reasons of its own, so it is not known whether it has \
             the hook"
        }
    };
    Ok(format!("{} {finding}", remote.name))
}
