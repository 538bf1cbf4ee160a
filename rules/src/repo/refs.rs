//! Where refs point. gix reads the files backend; reftable needs the `git` program.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, anyhow, bail};
use fence_common::Resource;
use gix::ObjectId;
use gix::bstr::ByteSlice;
use gix::hash::Kind;

/// Git's own limit on a chain of symbolic refs.
const SYMREF_DEPTH: usize = 5;
/// Beyond this many names it is cheaper to have git list every ref than to match each name.
const NAMES_PER_QUERY: usize = 100;

#[derive(Clone)]
struct Listed {
    tip: ObjectId,
    target: Option<Resource>,
}

enum Backend {
    Files(Box<gix::refs::file::Store>),
    /// The git to ask, and what it has said so far.
    Reftable {
        git: PathBuf,
        known: RefCell<HashMap<Resource, Option<Listed>>>,
    },
    Given {
        default_branch: Option<Resource>,
        tips: BTreeMap<Resource, ObjectId>,
    },
}

/// The refs of one repository.
pub struct Refs {
    git_dir: PathBuf,
    backend: Backend,
    /// By namespace. Each update of a push asks for them.
    defaults: RefCell<HashMap<String, Vec<Resource>>>,
    /// Their tips, which every rule asks for.
    default_tips: RefCell<HashMap<Resource, Option<ObjectId>>>,
}

/// What a default branch is taken to be called where nothing says so, the likelier first.
pub fn usual_trunks() -> [Resource; 2] {
    [&b"refs/heads/main"[..], b"refs/heads/master"].map(Resource::from_ref)
}

impl Refs {
    /// The refs in `git_dir`. The program `git` is started only if they are kept in a reftable.
    pub fn open(git_dir: &Path, hash: Kind, git: &Path) -> Self {
        let backend = if git_dir.join("reftable").is_dir() {
            Backend::Reftable { git: git.to_owned(), known: RefCell::default() }
        } else {
            Backend::Files(Box::new(gix::refs::file::Store::at(git_dir.to_owned(), hash)))
        };
        Self {
            git_dir: git_dir.to_owned(),
            backend,
            defaults: RefCell::default(),
            default_tips: RefCell::default(),
        }
    }

    /// The refs of a remote, as a clone has fetched them.
    pub fn given(default_branch: Option<Resource>, tips: BTreeMap<Resource, ObjectId>) -> Self {
        let backend = Backend::Given { default_branch, tips };
        Self {
            git_dir: PathBuf::new(),
            backend,
            defaults: RefCell::default(),
            default_tips: RefCell::default(),
        }
    }

    /// Looks `names` up together, so that asking about each does not start git again.
    pub fn prefetch(&self, names: &[&Resource]) -> anyhow::Result<()> {
        if let Backend::Reftable { known, .. } = &self.backend {
            let patterns = if names.len() <= NAMES_PER_QUERY { names } else { &[] };
            let listed = self.list_with_git(patterns)?;
            let mut known = known.borrow_mut();
            known.extend(names.iter().map(|name| ((*name).clone(), None)));
            known.extend(listed.into_iter().map(|(name, listed)| (name, Some(listed))));
        }
        Ok(())
    }

    fn listed(&self, name: &Resource) -> anyhow::Result<Option<Listed>> {
        let Backend::Reftable { known, .. } = &self.backend else { return Ok(None) };
        if !known.borrow().contains_key(name) {
            self.prefetch(&[name])?;
        }
        Ok(known.borrow().get(name).cloned().flatten())
    }

    /// The ref that a push to `name` moves: `name` itself, unless it is symbolic.
    pub fn resolve(&self, name: &Resource) -> anyhow::Result<Resource> {
        let mut resolved = name.clone();
        if let Some(listed) = self.listed(name)? {
            return Ok(listed.target.unwrap_or(resolved));
        }
        if let Backend::Files(_) = self.backend {
            // A symbolic ref is always a loose file. Any error means that there is no such file.
            for _ in 0..SYMREF_DEPTH {
                let content =
                    std::fs::read(self.git_dir.join(os_name(&resolved))).unwrap_or_default();
                let Some(target) = content.strip_prefix(b"ref:") else { break };
                resolved = Resource::from_ref(target.trim_ascii());
            }
        }
        Ok(resolved)
    }

    /// The default branch of a namespace, or for an empty prefix of the repository.
    pub fn default_branch(&self, namespace: &str) -> anyhow::Result<Option<Resource>> {
        let names = self.default_branches(namespace)?;
        let last = names.last().map(|name| self.tip(name)).transpose()?.flatten();
        Ok(if last.is_some() { names.last() } else { names.first() }.cloned())
    }

    /// The default branch, after those that would take its place if they were created. It is the one that
    /// HEAD names. But git starts a HEAD at `master`, whatever is pushed later, so while that branch does
    /// not exist one of the [usual](usual_trunks) stands in.
    pub fn default_branches(&self, namespace: &str) -> anyhow::Result<Vec<Resource>> {
        if let Some(known) = self.defaults.borrow().get(namespace) {
            return Ok(known.clone());
        }
        let mut names = Vec::from_iter(self.named_by_head(namespace)?);
        if matches!(self.backend, Backend::Given { .. }) {
            return Ok(names);
        }
        for usual in usual_trunks() {
            if let Some(name) = names.last() {
                let tip = self.tip(name)?;
                self.default_tips.borrow_mut().insert(name.clone(), tip);
                if tip.is_some() {
                    break;
                }
            }
            let usual = Resource::from_ref(format!("{namespace}{usual}").as_bytes());
            names.extend((!names.contains(&usual)).then_some(usual));
        }
        self.defaults.borrow_mut().insert(namespace.to_owned(), names.clone());
        Ok(names)
    }

    /// The branch that HEAD names, whether it exists or not.
    pub fn named_by_head(&self, namespace: &str) -> anyhow::Result<Option<Resource>> {
        let head = Resource::from_ref(format!("{namespace}HEAD").as_bytes());
        let target = match self.backend {
            Backend::Files(_) => Some(self.resolve(&head)?).filter(|target| *target != head),
            Backend::Reftable { .. } => {
                let target = self.run_git(&["symbolic-ref", "-q"], &[&head])?;
                target.lines().next().map(Resource::from_ref)
            }
            Backend::Given { ref default_branch, .. } => default_branch.clone(),
        };
        if target.is_some() || namespace.is_empty() {
            return Ok(target);
        }
        let outer = self.named_by_head("")?;
        Ok(outer.map(|branch| Resource::from_ref(format!("{namespace}{branch}").as_bytes())))
    }

    /// Where a ref that is not symbolic points.
    pub fn tip(&self, name: &Resource) -> anyhow::Result<Option<ObjectId>> {
        if let Some(tip) = self.default_tips.borrow().get(name) {
            return Ok(*tip);
        }
        let store = match &self.backend {
            Backend::Files(store) => store,
            Backend::Reftable { .. } => return Ok(self.listed(name)?.map(|listed| listed.tip)),
            Backend::Given { tips, .. } => return Ok(tips.get(name).copied()),
        };
        let bytes = name.to_ref();
        let found = store
            .try_find(bytes.as_bstr())
            .map_err(|error| anyhow!("cannot read {name}: {error}"))?;
        // gix also tries the name beneath refs/heads/ and the like, as git does for a short one.
        let exact = found.filter(|found| found.name.as_bstr() == bytes.as_bstr());
        Ok(exact.and_then(|found| found.target.try_id().map(ToOwned::to_owned)))
    }

    /// Every ref beneath `folder` that is not symbolic.
    pub fn beneath(&self, folder: &Resource) -> anyhow::Result<Vec<(Resource, ObjectId)>> {
        let store = match &self.backend {
            Backend::Files(store) => store,
            Backend::Reftable { .. } => {
                let listed = self.list_with_git(&[folder])?.into_iter();
                let direct = listed.filter(|(_, listed)| listed.target.is_none());
                return Ok(direct.map(|(name, listed)| (name, listed.tip)).collect());
            }
            Backend::Given { tips, .. } => {
                let inside = tips.iter().filter(|(name, _)| folder.covers(name));
                return Ok(inside.map(|(name, tip)| (name.clone(), *tip)).collect());
            }
        };
        let failed = |error: &dyn std::fmt::Display| anyhow!("cannot list {folder}: {error}");
        let prefix = [folder.to_ref().as_slice(), b"/"].concat();
        let prefix = prefix.as_bstr().try_into().map_err(|error| failed(&error))?;
        let platform = store.iter().map_err(|error| failed(&error))?;
        let mut found: Vec<(Resource, ObjectId)> = Vec::new();
        for reference in platform.prefixed(prefix).map_err(|error| failed(&error))? {
            let reference = reference.map_err(|error| failed(&error))?;
            let name = Resource::from_ref(reference.name.as_bstr());
            found.extend(reference.target.try_id().map(|tip| (name, tip.to_owned())));
        }
        Ok(found)
    }

    /// Exit code 1 with no complaint is how `symbolic-ref -q` says that there is no such thing.
    fn run_git(&self, arguments: &[&str], names: &[&Resource]) -> anyhow::Result<Vec<u8>> {
        let Backend::Reftable { git, .. } = &self.backend else { return Ok(Vec::new()) };
        let mut command = Command::new(git);
        command.env("LC_ALL", "C").stdin(Stdio::null()).arg("--git-dir").arg(&self.git_dir);
        command.args(arguments).args(names.iter().map(|name| os_name(name)));
        let output = command.output().with_context(|| format!("cannot run {}", git.display()))?;
        let found_nothing = output.status.code() == Some(1) && output.stderr.is_empty();
        if !output.status.success() && !found_nothing {
            bail!("git failed: {}", String::from_utf8_lossy(&output.stderr).trim());
        }
        Ok(output.stdout)
    }

    fn list_with_git(&self, patterns: &[&Resource]) -> anyhow::Result<Vec<(Resource, Listed)>> {
        let format = "--format=%(objectname) %(refname) %(symref)";
        let output = self.run_git(&["for-each-ref", format, "--"], patterns)?;
        let parse = |line: &[u8]| {
            let mut fields = line.split(|byte| *byte == b' ');
            let tip = ObjectId::from_hex(fields.next()?).ok()?;
            let name = Resource::from_ref(fields.next()?);
            let target = fields.next().filter(|name| !name.is_empty()).map(Resource::from_ref);
            Some((name, Listed { tip, target }))
        };
        output.lines().map(parse).collect::<Option<_>>().context("cannot read git's list of refs")
    }
}

fn os_name(name: &Resource) -> OsString {
    OsString::from_vec(name.to_ref())
}
