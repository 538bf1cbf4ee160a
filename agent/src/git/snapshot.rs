//! The remote at one moment, in the form that the rules library reads.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, bail};
use fence_common::git_process::{spelt, unspelt};
use fence_common::limits::RULES_FILE_BYTES;
use fence_common::{Code, Refusal, Resource, Timestamp, disk};
use fence_rules::branches::Branches;
use fence_rules::file::{self, Found, NAME};
use fence_rules::migrations::Rule;
use fence_rules::repo::{ObjectFolders, Refs, Repository};
use fence_rules::{HashKind, ObjectId, Rules, paths};

use super::remote::{Heads, Remote, usual_trunks};
use super::work_tree::{WorkTree, short_name};

pub struct Snapshot {
    pub heads: Heads,
    pub repository: Repository,
    /// Those of the rules file. Without one, nothing is guarded.
    pub rules: Rules,
    pub has_rules_file: bool,
    /// Whether this very command has fetched it.
    pub is_fresh: bool,
    /// A sentence on why it could not be fetched.
    pub offline: Option<String>,
    /// On a laptop, HEAD with what is uncommitted under the rules' paths.
    pub work: Option<ObjectId>,
}

/// The clone's objects, with no refs.
pub fn open(tree: &WorkTree) -> anyhow::Result<Repository> {
    let said = tree.output(&["rev-parse", "--show-object-format", "--git-path", "objects"])?;
    let (format, folder) = said.split_once('\n').context("git did not name its object folder")?;
    let hash = if format == "sha256" { HashKind::Sha256 } else { HashKind::Sha1 };
    let folder = tree.top.join(unspelt(folder));
    let folders =
        ObjectFolders { quarantine: None, info: folder.join("info"), stored: vec![folder] };
    Ok(Repository::new(Refs::given(None, Default::default()), folders, hash))
}

impl Snapshot {
    /// The remote now.
    pub fn fetch(remote: &Remote<'_>) -> anyhow::Result<Self> {
        Self::fetch_into(remote, &open(remote.tree)?)
    }

    /// Under rules on paths, a shallow clone that does not reach back to where HEAD left the default
    /// branch gets its whole history.
    pub fn fetch_into(remote: &Remote<'_>, objects: &Repository) -> anyhow::Result<Self> {
        let (tree, snapshot) = (remote.tree, Self::of(remote, objects, remote.fetch(&[])?)?);
        if tree.is_shallow()
            && snapshot.rules.all_paths().next().is_some()
            && let (Some(trunk), Some(_)) =
                (&snapshot.heads.default_branch, tree.commit_id("HEAD")?)
            && tree.lookup(&["merge-base", "HEAD", &remote.ours(trunk.as_str())])?.is_none()
        {
            return Self::fetch_whole_history(remote);
        }
        Ok(snapshot)
    }

    pub fn fetch_whole_history(remote: &Remote<'_>) -> anyhow::Result<Self> {
        let heads = remote.fetch(if remote.tree.is_shallow() { &["--unshallow"] } else { &[] })?;
        Self::of(remote, &open(remote.tree)?, heads)
    }

    /// The best guess with no connection: what we last fetched, except where the user has since
    /// fetched or pushed more of the default branch or of the branches in `names`.
    pub fn last_known(remote: &Remote<'_>, names: &[Resource]) -> anyhow::Result<Self> {
        let ((mut heads, users), objects) = (remote.remembered()?, open(remote.tree)?);
        // A clone that was not made by `git clone` may not know the default branch.
        let usual = usual_trunks().into_iter().find(|name| users.tips.contains_key(name));
        heads.default_branch = heads.default_branch.or(users.default_branch).or(usual);
        for name in names.iter().chain(&heads.default_branch) {
            if let Some(&theirs) = users.tips.get(name) {
                let ours = heads.tips.entry(name.clone()).or_insert(theirs);
                if *ours != theirs && objects.contains(theirs, *ours)? {
                    *ours = theirs;
                }
            }
        }
        Ok(Self { is_fresh: remote.is_the_clone(), ..Self::of(remote, &objects, heads)? })
    }

    /// As `fetch` gives it. But a laptop that cannot reach its remote goes on with what was last fetched.
    pub fn or_offline(
        remote: &Remote<'_>,
        fetch: fn(&Remote<'_>) -> anyhow::Result<Self>,
    ) -> anyhow::Result<Self> {
        let error = match fetch(remote) {
            Ok(snapshot) => return Ok(snapshot),
            Err(error) => error,
        };
        let (Some(_), Some(Refusal { code: Code::Unavailable, .. })) =
            (&remote.laptop, error.downcast_ref())
        else {
            return Err(error);
        };
        let names = Vec::from_iter(remote.remembered()?.1.tips.into_keys());
        let offline = format!(
            "The remote {} cannot be reached, so this goes by what was last fetched. A push is judged anew.",
            remote.name
        );
        Ok(Self { offline: Some(offline), ..Self::last_known(remote, &names)? })
    }

    fn of(remote: &Remote<'_>, objects: &Repository, mut heads: Heads) -> anyhow::Result<Self> {
        let (tree, rules) = (remote.tree, rules_in_force(remote, objects, &heads)?);
        if remote.is_the_clone() {
            // Its other branches are local work, which has not been handed to anyone.
            let globs = || rules.iter().flat_map(|rules| &rules.trunk);
            heads.tips.retain(|name, _| {
                Some(name) == heads.default_branch.as_ref()
                    || globs().any(|glob| glob.matches(name))
            });
        }
        let repository =
            objects.with_refs(Refs::given(heads.default_branch.clone(), heads.tips.clone()));
        let has_rules_file = rules.is_some();
        if let Some(rules) = &rules {
            fetch_migrations(tree, &repository, rules)?;
        }
        Ok(Self {
            heads,
            repository,
            rules: rules.unwrap_or_default(),
            has_rules_file,
            is_fresh: true,
            offline: None,
            work: None,
        })
    }

    pub fn branches(&self) -> anyhow::Result<Branches<'_>> {
        Branches::read(&self.repository, "", &self.rules, Timestamp::now())
    }
}

/// Has git fetch, in one go for each trunk, the migrations that a partial clone has left out.
fn fetch_migrations(tree: &WorkTree, repository: &Repository, rules: &Rules) -> anyhow::Result<()> {
    if rules.migrations.is_empty() || !tree.is_partial() {
        return Ok(());
    }
    let patterns = || rules.migrations.iter().flat_map(Rule::patterns);
    for trunk in Branches::read(repository, "", rules, Timestamp::now())?.trunks {
        let folders = paths::matching(repository, patterns(), Some(trunk.tip))?;
        let words = [trunk.tip.kind().empty_tree().to_string(), trunk.tip.to_string(), "--".into()];
        let words: Vec<String> =
            words.into_iter().chain(folders.iter().map(|it| spelt(it))).collect();
        if !folders.is_empty() {
            let diff = ["diff-tree", "-r", "--shortstat"]
                .into_iter()
                .chain(words.iter().map(String::as_str));
            tree.output(&Vec::from_iter(diff))?;
        }
    }
    Ok(())
}

/// The file on the default branch, or else that of a laptop's main checkout, or else the work tree's.
fn rules_in_force(
    remote: &Remote<'_>,
    repository: &Repository,
    heads: &Heads,
) -> anyhow::Result<Option<Rules>> {
    let tree = remote.tree;
    let at_hand = || match remote.laptop.as_ref().map(|laptop| rules_in(&laptop.checkout)) {
        None | Some(Ok(None)) => {
            let written = || file::parse(remote.laptop.as_ref()?.rules.as_ref()?.as_bytes()).ok();
            rules_in_work_tree(tree).map(|found| found.or_else(written))
        }
        Some(found) => found,
    };
    let Some(name) = &heads.default_branch else { return Ok(at_hand()?) };
    let tip = heads.tips.get(name).copied();
    if let (Some(tip), Err(_)) = (tip, file::read(repository, tip)) {
        // This makes git fetch what a partial clone lacks of it.
        tree.output(&["ls-tree", "--long", &tip.to_string(), "--", NAME])?;
    }
    match file::read(repository, tip)? {
        Found::Sound(rules) => Ok(Some(rules)),
        Found::Nothing => Ok(at_hand()?),
        // Whoever is mending the file must be able to push the mend.
        Found::Broken(problem) => match rules_in_work_tree(tree) {
            Ok(Some(mended)) => Ok(Some(mended)),
            _ => {
                let cause = format!("on {}, {problem}", short_name(name.as_str()));
                let remedy = format!("Mend {NAME} in this work tree, and have that merged.");
                bail!(Refusal::new(Code::Invalid, cause).with_remedy(remedy))
            }
        },
    }
}

pub fn rules_in_work_tree(tree: &WorkTree) -> Result<Option<Rules>, Refusal> {
    rules_in(&tree.top)
}

fn rules_in(folder: &Path) -> Result<Option<Rules>, Refusal> {
    let opened = std::fs::File::open(folder.join(NAME));
    match opened.and_then(|file| disk::read_at_most(file, RULES_FILE_BYTES)) {
        Ok(content) => file::parse(&content).map(Some).map_err(|problem| {
            Refusal::new(Code::Invalid, problem).with_remedy("Mend the file, and try again.")
        }),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Refusal::invalid(NAME, error)),
    }
}

/// Says what to do about an object that the rules cannot read. Any other error stays as it is.
pub fn unreadable(error: anyhow::Error) -> anyhow::Error {
    let cause =
        error.downcast_ref::<Refusal>().map_or(format!("{error:#}"), |its| its.cause.clone());
    if !(cause.starts_with("cannot read object ") || cause.starts_with("object ")) {
        return error;
    }
    let remedy = "If it was made with --filter=tree:0, run `git fetch --refetch --filter=blob:none`. \
                  If not, `git fsck` says what is damaged.";
    Refusal::unavailable(format!("cannot read this clone: {cause}")).with_remedy(remedy).into()
}
