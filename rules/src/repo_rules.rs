//! `repo-rules`: the rules file that holds for a push is the default branch's, as it was before the
//! push. So no push can loosen the rules that judge it.

use fence_common::{Code, Refusal};
use gix::ObjectId;

use crate::faults::undecided;
use crate::file::{self, Found, NAME};
use crate::pusher::Pusher;
use crate::repo::{Repository, Update, split_namespace};
use crate::rules::Rules;

/// The default branch's tip. `None` if there is no such branch.
pub(crate) fn default_tip(
    repository: &Repository,
    namespace: &str,
) -> anyhow::Result<Option<ObjectId>> {
    let name = repository.refs.default_branches(namespace)?.pop();
    Ok(name.map(|name| repository.refs.tip(&name)).transpose()?.flatten())
}

/// Those of `updates` that put another file in force, or none: they move the default branch, or create
/// one that takes its place.
pub(crate) fn replacing<'u>(
    repository: &Repository,
    namespace: &str,
    updates: &[&'u Update],
) -> anyhow::Result<Vec<&'u Update>> {
    let (names, mut found) = (repository.refs.default_branches(namespace)?, Vec::<&Update>::new());
    for update in updates.iter().filter(|update| names.contains(&update.name)) {
        let file =
            repository.compare(default_tip(repository, namespace)?, update.new, NAME.into())?;
        let is_idle = update.old.is_none() && update.new.is_none();
        found.extend((file.before != file.after && !is_idle).then_some(update));
    }
    Ok(found)
}

/// If `update` creates the branch for which another stands in as the default one: what that does, in words.
pub(crate) fn displacing(
    repository: &Repository,
    update: &Update,
) -> anyhow::Result<Option<String>> {
    let namespace = split_namespace(&update.name).0;
    if update.old.is_some() || update.new.is_none() {
        return Ok(None);
    }
    let mut names = repository.refs.default_branches(namespace)?;
    let Some(stand_in) = names.pop().filter(|_| names.contains(&update.name)) else {
        return Ok(None);
    };
    let cause = format!(
        "{} takes the place of {stand_in} as the default branch, and the rules then stop guarding that as one",
        update.name
    );
    Ok(repository.refs.tip(&stand_in)?.map(|_| cause))
}

/// The rules in the file, for the `updates` of one namespace. It refuses an update that would break
/// the file on the default branch, and any change to it there by an agent's account.
pub fn in_force(
    repository: &Repository,
    namespace: &str,
    updates: &[&Update],
    pusher: Pusher,
) -> Result<Option<Rules>, Refusal> {
    let unreadable = |error: anyhow::Error| undecided(&error);
    let tip = default_tip(repository, namespace).map_err(unreadable)?;
    let replacing = replacing(repository, namespace, updates).map_err(unreadable)?;
    for update in &replacing {
        if pusher.is_agent {
            let cause = format!("an agent's account cannot change {NAME} on {}", update.name);
            return Err(Refusal::new(Code::Denied, cause).with_remedy(
                "Put the change on a branch of its own, and ask a person to merge that.",
            ));
        }
        if let Found::Broken(problem) = file::read(repository, update.new).map_err(unreadable)? {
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
                    Found::Nothing if !replacing.is_empty() => Ok(None),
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
