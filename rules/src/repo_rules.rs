//! `repo-rules`: the rules file that holds for a push is the default branch's, as it was before the
//! push. So no push can loosen the rules that judge it.

use fence_common::{Code, Refusal};

use crate::faults::undecided;
use crate::file::{self, Found, NAME};
use crate::pusher::Pusher;
use crate::repo::{Repository, Update};
use crate::rules::Rules;

/// The rules in the file, for the `updates` of one namespace. It refuses an update that would break
/// the file on the default branch, and any change to it there by an agent's account.
pub fn in_force(
    repository: &Repository,
    namespace: &str,
    updates: &[&Update],
    pusher: Pusher,
) -> Result<Option<Rules>, Refusal> {
    let unreadable = |error: anyhow::Error| undecided(&error);
    let Some(default_branch) = repository.refs.default_branch(namespace).map_err(unreadable)?
    else {
        return Ok(None);
    };
    let tip = repository.refs.tip(&default_branch).map_err(unreadable)?;
    let mut is_replaced = false;
    if let Some(update) = updates.iter().find(|update| update.name == default_branch) {
        let file = repository.compare(tip, update.new, NAME.into()).map_err(unreadable)?;
        is_replaced = file.before != file.after;
        if is_replaced && pusher.is_agent {
            let cause = format!("an agent's account cannot change {NAME} on {default_branch}");
            return Err(Refusal::new(Code::Denied, cause).with_remedy(
                "Put the change on a branch of its own, and ask a person to merge that.",
            ));
        }
        if is_replaced
            && let Found::Broken(problem) =
                file::read(repository, update.new).map_err(unreadable)?
        {
            return Err(Refusal::new(Code::Invalid, problem).with_remedy(
                "Mend the file, commit, and push again. The rules that are in force stay so.",
            ));
        }
    }
    match file::read(repository, tip).map_err(unreadable)? {
        Found::Nothing => Ok(None),
        Found::Sound(rules) => Ok(Some(rules)),
        Found::Broken(problem) => match updates {
            // The file was broken before it was guarded, or is for a newer git-fence. Only a
            // person's push that mends it passes, and that is held to the mended rules.
            [only] if !pusher.is_agent => {
                match file::read(repository, only.new).map_err(unreadable)? {
                    Found::Sound(rules) => Ok(Some(rules)),
                    Found::Nothing if is_replaced => Ok(None),
                    _ => Err(broken(&problem)),
                }
            }
            _ => Err(broken(&problem)),
        },
    }
}

fn broken(problem: &str) -> Refusal {
    Refusal::unavailable(format!("the default branch's rules cannot be read: {problem}")).with_remedy(format!(
        "A person must push a sound {NAME}, either to the default branch or to one branch that is then merged."
    ))
}
