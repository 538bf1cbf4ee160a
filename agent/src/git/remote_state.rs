//! What is there now and who put it there. This is what an agent must read before it plans.

use fence_common::Resource;
use fence_common::limits::{MISSED_FILES, SHOWN_ENTRIES};
use fence_common::text::clipped;
use fence_rules::bstr::ByteSlice;

use super::remote::{Heads, Remote};
use super::section::{Commit, Section};
use super::snapshot::Snapshot;
use super::work_tree::{WorkTree, short_id, short_name};

const LATEST_COMMITS: usize = 3;
const SUBJECT_BYTES: usize = 200;

/// The remote's branches, read from the copies that the last fetch left.
pub struct RemoteState<'a> {
    pub tree: &'a WorkTree,
    pub remote: &'a Remote<'a>,
    pub heads: &'a Heads,
    pub snapshot: &'a Snapshot,
}

impl RemoteState<'_> {
    /// The commits of `branches` that `not_in` lack, and that change one of `paths` if there are any.
    fn log(
        &self,
        branches: &[&String],
        not_in: &[&String],
        paths: &[&str],
        most: usize,
    ) -> anyhow::Result<Vec<Commit>> {
        let tips = branches.iter().map(|branch| format!("{}\n", self.remote.tracking(branch)));
        let input: String = tips.chain(not_in.iter().map(|id| format!("^{id}\n"))).collect();
        let most = format!("--max-count={most}");
        let mut arguments = vec![
            "-c",
            "core.quotePath=false",
            "log",
            "--ignore-missing",
            "--stdin",
            "--source",
            &most,
        ];
        arguments.extend([
            "--no-show-signature",
            "--name-status",
            "--no-renames",
            "--format=%x00%H%x00%S%x00%an%x00%ct%x00%s%x00",
            "--",
        ]);
        arguments.extend(paths);
        let output = if branches.is_empty() {
            String::new()
        } else {
            self.tree.output_for(&arguments, &input)?
        };
        let fields: Vec<&str> = output.split('\0').skip(1).collect();
        let commit = |[id, source, author, time, subject, changes]: &[&str; 6]| Commit {
            id: (*id).to_owned(),
            branch: source.strip_prefix(&self.remote.tracking("")).unwrap_or(source).to_owned(),
            author: clipped(author, SUBJECT_BYTES).into_owned(),
            time: fence_common::Timestamp(time.parse().unwrap_or(0_u64).saturating_mul(1000))
                .to_string(),
            subject: clipped(subject, SUBJECT_BYTES).into_owned(),
            changes: changes
                .lines()
                .filter(|line| !line.is_empty())
                .take(SHOWN_ENTRIES)
                .map(|line| line.replace('\t', " "))
                .collect(),
        };
        Ok(fields.as_chunks::<6>().0.iter().map(commit).collect())
    }

    fn branches_in(&self, resource: &Resource) -> Vec<&String> {
        let is_in = |name: &&String| {
            !resource.is_ref() || resource.covers(&Resource::from_ref(name.as_bytes()))
        };
        self.heads.tips.keys().filter(is_in).collect()
    }

    pub fn present(&self, resource: &Resource) -> anyhow::Result<Vec<Section>> {
        let branches = self.branches_in(resource);
        let trunk = self.heads.trunk.as_ref().and_then(|name| self.heads.tips.get_key_value(name));
        if resource.is_ref() {
            let tips = branches.iter().map(|name| {
                format!("{} is at {}", short_name(name), short_id(&self.heads.tips[*name]))
            });
            let mut section =
                Section::listing(format!("{resource} on {}", self.remote.name), tips.collect());
            let merged: Vec<&String> = trunk
                .iter()
                .filter(|(name, _)| !branches.contains(name))
                .map(|(_, tip)| *tip)
                .collect();
            section.commits = self.log(&branches, &merged, &[], LATEST_COMMITS)?;
            return Ok(vec![section]);
        }
        let mut sections: Vec<Section> = Vec::new();
        if let Some((name, _)) = trunk {
            let list = [
                "-c",
                "core.quotePath=false",
                "ls-tree",
                "-r",
                "--name-only",
                &self.remote.tracking(name),
                "--",
                resource.as_str(),
            ];
            let files = self.tree.output(&list)?.lines().map(str::to_owned).collect();
            let mut section =
                Section::listing(format!("{resource} on {}", short_name(name)), files);
            section.commits = self.log(&[name], &[], &[resource.as_str()], LATEST_COMMITS)?;
            sections.push(section);
        }
        let merged: Vec<&String> = trunk.iter().map(|(_, tip)| *tip).collect();
        // A clone that the rules cannot read, such as one without trees, is shown every branch.
        let commits = match self.open_under(resource) {
            Ok((open, files)) => {
                let files: Vec<&str> = files.iter().map(String::as_str).collect();
                self.log(&Vec::from_iter(&open), &merged, &files, SHOWN_ENTRIES)?
            }
            Err(_) => self.log(&branches, &merged, &[resource.as_str()], SHOWN_ENTRIES)?,
        };
        sections.push(Section {
            title: format!("{resource} on unmerged branches"),
            commits,
            ..Section::default()
        });
        Ok(sections)
    }

    /// The branches that are open under `path`, and the files of their unmerged changes. A branch
    /// that was squashed or rebased into a trunk still has its commits, but it is not among them.
    fn open_under(&self, path: &Resource) -> anyhow::Result<(Vec<String>, Vec<String>)> {
        let (mut names, mut files): (Vec<String>, Vec<String>) = Default::default();
        for (branch, changes) in self.snapshot.branches()?.open_under(path.to_ref().as_bstr())? {
            names.push(branch.name.to_string());
            files.extend(changes.keys().map(ToString::to_string));
        }
        if files.len() > MISSED_FILES {
            files = vec![path.to_string()];
        }
        Ok((names, files))
    }

    /// What others have done to `resource` since the remote had the tips `known`.
    pub fn changed(&self, resource: &Resource, known: &[&String]) -> anyhow::Result<Section> {
        let paths: &[&str] = if resource.is_ref() { &[] } else { &[resource.as_str()] };
        let commits = self.log(&self.branches_in(resource), known, paths, SHOWN_ENTRIES)?;
        Ok(Section {
            title: format!("Changed in {resource} since you last acquired"),
            commits,
            ..Section::default()
        })
    }
}
