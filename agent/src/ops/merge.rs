//! Judges an agent's merge into a laptop's local trunk, before git touches the work tree.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use fence_common::advice::shell_word;
use fence_common::git_process::{spelt, unspelt};
use fence_common::limits::HOOK_INPUT_BYTES;
use fence_common::{Code, Refusal, Resource};
use fence_rules::ObjectId;
use fence_rules::client::Proposal;

use super::check::{aim_at_the_local_trunk, by_an_agent};
use crate::git::local_work::with_uncommitted;
use crate::git::remote::{THE_CLONE, Tips};
use crate::git::snapshot::Snapshot;
use crate::git::{WorkTree, branch_named, short_id, short_name};
use crate::review::record::Record;
use crate::session::config::Config;
use crate::session::holding::Store;
use crate::session::writes::Attempt;
use crate::session::{Session, code_of};

/// After `git-fence`, for git's reference-transaction hook.
pub const HOOK: &str = "ref-transaction";

/// In the shared folder, the tip at which the local trunk was last looked at.
const LAST_TIP: &str = "trunk-1/tip";
const ONE_AT_A_TIME: &str = "Nothing was merged. Merge one branch at a time, each by a command of its own, and do as you are told then.";

/// The merges of one command in one clone. Each is judged on top of those before it.
#[derive(Default)]
pub struct Merges {
    /// By local branch, the commits that it is going to have taken in.
    coming: BTreeMap<Resource, Vec<ObjectId>>,
    /// Whether the command commits before it merges. What a branch's work tree has then counts too.
    pub commits_first: bool,
}

/// Git sets ORIG_HEAD before a merge changes any file, and by then names the incoming commits in its
/// environment. To refuse the trunk's own update would leave the merge half done.
pub fn in_a_transaction(state: &str, holder: &str) -> anyhow::Result<()> {
    let mut updates = String::new();
    std::io::stdin().take(HOOK_INPUT_BYTES as u64).read_to_string(&mut updates)?;
    if state != "prepared" || !updates.lines().any(|line| line.ends_with(" ORIG_HEAD")) {
        return Ok(());
    }
    let session = Session::open(Path::new("."), holder)?;
    let Some(into) = session.tree.current_branch()? else { return Ok(()) };
    let mut merges = Merges::default();
    for (name, revision) in std::env::vars_os() {
        if let Some(Ok(commit)) = name.to_string_lossy().strip_prefix("GITHEAD_").map(str::parse) {
            merges.judge(&session, &into, (&spelt(revision.as_encoded_bytes()), commit))?;
        }
    }
    Ok(())
}

impl Merges {
    /// The commit that `revision` is going to stand for.
    pub fn commit_of(&self, tree: &WorkTree, revision: &str) -> anyhow::Result<Option<ObjectId>> {
        let mut tip = tree.commit_id(revision)?;
        for &commit in self.coming.get(&branch_named(revision)).into_iter().flatten() {
            tip = Some(tip.map_or(commit, |tip| tree.trial_merge(tip, commit).unwrap_or(tip)));
        }
        Ok(tip)
    }

    /// Notes that the local branch `into` is going to take `commit` in, or to start at it.
    pub fn expect(&mut self, into: &Resource, commit: ObjectId) {
        self.coming.entry(into.clone()).or_default().push(commit);
    }

    /// FENCED if the holder has lost its turn on what a merge into a trunk brings. BEHIND if that waits
    /// for a review, or is not sound. `revision` is how the command names the commit.
    pub fn judge(
        &mut self,
        session: &Session,
        into: &Resource,
        (revision, commit): (&str, ObjectId),
    ) -> anyhow::Result<()> {
        let Some(tip) = self.commit_of(&session.tree, into.as_str())? else { return Ok(()) };
        let is_on_top =
            self.coming.contains_key(into) || self.coming.contains_key(&branch_named(revision));
        let judged = judge(session, (into, tip), (revision, commit), self.commits_first);
        self.expect(
            into,
            judged.map_err(|mut error| {
                if let Some(refusal @ Refusal { code: Code::Behind, .. }) = error.downcast_mut()
                    && is_on_top
                {
                    refusal.remedy = Some(ONE_AT_A_TIME.into());
                }
                error
            })?,
        );
        Ok(())
    }
}

/// Gives the commit that would come in.
fn judge(
    session: &Session,
    (into, tip): (&Resource, ObjectId),
    (revision, commit): (&str, ObjectId),
    commits_first: bool,
) -> anyhow::Result<ObjectId> {
    let (tree, config) = (&session.tree, Config::read(&session.tree, None)?);
    let Some(remote) = config.open_remote() else { return Ok(commit) };
    let snapshot = Snapshot::last_known(&remote, std::slice::from_ref(into))?;
    if !(snapshot.branches()?.is_trunk(into) || remote.default_branch()?.as_ref() == Some(into)) {
        return Ok(commit);
    }
    let (source, repository) = (work_tree_of(tree, revision, commit), &snapshot.repository);
    let work = match source.as_ref().filter(|_| commits_first) {
        Some(source) => with_uncommitted(source, commit, &snapshot.rules)?,
        None => commit,
    };
    // To take in the remote's trunk is how one catches up. What comes of that is judged when it is pushed.
    for known in snapshot.heads.tips.get(into).into_iter().chain([&tip]) {
        if repository.contains(*known, work)? {
            return Ok(work);
        }
    }
    let files =
        repository.changed_files(repository.merge_base(tip, work)?, Some(work), "".into())?;
    let files = Vec::from_iter(files.keys().map(|file| Resource::from_ref(file)));
    require_the_turn(session, &files)?;

    let origin = source.as_ref().unwrap_or(tree);
    let (record, is_brought) =
        (Record::of(origin)?, |path: &Resource| files.iter().any(|file| path.covers(file)));
    let mut error = match record.refusal(origin).filter(|_| record.paths().iter().any(is_brought)) {
        Some(unreviewed) => unreviewed.into(),
        None => match by_an_agent(&snapshot, work, into.clone())
            .judge(Tips::from([(into.clone(), tip)]))
        {
            Ok(_) => return Ok(work),
            Err(error) => error,
        },
    };
    if let Some(refusal @ Refusal { code: Code::Behind, .. }) = error.downcast_mut() {
        if !remote.is_the_clone() {
            aim_at_the_local_trunk(refusal, into);
        }
        let place = match &source {
            Some(source) => format!("in {}", shell_word(source.top.as_os_str().as_encoded_bytes())),
            None => {
                format!("on the branch that is to be merged, not on {}", short_name(into.as_str()))
            }
        };
        let advice = refusal.remedy.take().unwrap_or_default();
        refusal.remedy =
            Some(format!("Nothing was merged. Do this {place}, and then merge again. {advice}"));
    }
    Err(config.remote_named(THE_CLONE).name_in_advice(error))
}

/// Takes no notice of what the local trunk has gained so far.
pub fn note_the_trunk(tree: &WorkTree, trunk: &Resource) -> anyhow::Result<()> {
    let tip = tree.commit_id(trunk.as_str())?.map(|tip| tip.to_string());
    Store::shared(tree).jot(LAST_TIP, &tip.unwrap_or_default())
}

/// A fault that the local trunk has gained since the last look, by whatever moved it. That is all
/// that can be done about a merge which no hook could see coming.
pub fn fault_since_the_last_look(
    tree: &WorkTree,
    trunk: &Resource,
) -> anyhow::Result<Option<String>> {
    // Any move of a branch leaves it in a file of its own, which is quicker to read than git is to ask.
    let (shared, read) =
        (Store::shared(tree), |path: PathBuf| std::fs::read_to_string(path).unwrap_or_default());
    let (now, then) =
        (read(tree.common_dir().join(unspelt(trunk.as_str()))), read(shared.path(LAST_TIP)));
    if now.is_empty() || now.trim() == then {
        return Ok(None);
    }
    shared.jot(LAST_TIP, now.trim())?;
    let config = Config::read(tree, None)?;
    let (Ok(now), Some(then), Some(remote)) =
        (now.trim().parse(), tree.commit_id(&then)?, config.open_remote())
    else {
        return Ok(None);
    };
    let snapshot = Snapshot::last_known(&remote, &[])?;
    let proposal = Proposal { is_agents: false, ..by_an_agent(&snapshot, now, trunk.clone()) };
    let is_ahead = snapshot.repository.contains(now, then)?;
    let Some(Err(error)) = is_ahead.then(|| proposal.judge(Tips::from([(trunk.clone(), then)])))
    else {
        return Ok(None);
    };
    let Refusal { cause, .. } = error.downcast()?;
    let (name, old) = (short_name(trunk.as_str()), short_id(&then.to_string()).to_owned());
    Ok(Some(format!(
        "Warning: the local {name} has moved on from {old}, and has a new fault: {cause}. If you have just merged into it, \
         take that back where {name} is checked out, with `git reset --keep {old}`. Then merge one branch at a time, each by \
         a plain `git merge`. Otherwise tell a person."
    )))
}

/// The work tree that has the branch `revision` checked out, or else another that is at its commit.
fn work_tree_of(tree: &WorkTree, revision: &str, commit: ObjectId) -> Option<WorkTree> {
    let is_on_it = |other: &&WorkTree| {
        other.current_branch().is_ok_and(|name| {
            name.is_some_and(|name| short_name(name.as_str()) == short_name(revision))
        })
    };
    let is_at_it = |other: &&WorkTree| {
        other.top != tree.top && other.commit_id("HEAD").is_ok_and(|head| head == Some(commit))
    };
    let all = tree.siblings();
    all.iter().find(is_on_it).or_else(|| all.iter().find(is_at_it)).cloned()
}

/// The holder's grants are in the work trees where it wrote. An issuer that is away holds up no merge.
fn require_the_turn(session: &Session, files: &[Resource]) -> anyhow::Result<()> {
    let has_acquired = |git_dir: &Path| Store::in_git_dir(git_dir, &session.holder).has_acquired();
    for tree in session.tree.siblings_where(has_acquired) {
        let there = Session::in_tree(tree, session.holder.clone());
        let mut writes = there.store.read()?.last_granted().to_vec();
        writes.retain(|granted| files.iter().any(|file| granted.covers(file)));
        if writes.is_empty() {
            continue;
        }
        // The check also puts the attempt on the issuer's timeline.
        if let Some(held) = there.unfenced_for(&Attempt::to_write(&writes))?
            && let Err(error) = there.check(&held, &writes)
            && code_of(&error) == Some(Code::Fenced)
        {
            return Err(error);
        }
    }
    Ok(())
}
