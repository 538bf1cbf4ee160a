//! What is there now and who put it there. This is what an agent must read before it plans.

use fence_common::Resource;
use fence_common::limits::{MISSED_FILES, SHOWN_ENTRIES};
use fence_common::text::{clipped, listed};
use fence_rules::ObjectId;
use fence_rules::bstr::ByteSlice;

use super::remote::Remote;
use super::section::{Commit, Section};
use super::snapshot::Snapshot;
use super::work_tree::{short_id, short_name};

const LATEST_COMMITS: usize = 3;
const SUBJECT_BYTES: usize = 200;

/// The remote's branches, just after a fetch.
pub struct RemoteState<'a> {
    pub remote: &'a Remote<'a>,
    pub snapshot: &'a Snapshot,
}

impl RemoteState<'_> {
    /// The commits of `branches` that `not_in` lack, and that change one of `paths` if there are any.
    fn log(
        &self,
        branches: &[&Resource],
        not_in: &[ObjectId],
        paths: &[Resource],
        most: usize,
    ) -> anyhow::Result<Vec<Commit>> {
        let tips = branches.iter().map(|branch| format!("{}\n", self.remote.ours(branch.as_str())));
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
        arguments.extend(paths.iter().map(Resource::as_str));
        let output = if branches.is_empty() {
            String::new()
        } else {
            self.remote.tree.output_for(&arguments, &input)?
        };
        let fields: Vec<&str> = output.split('\0').skip(1).collect();
        let commit = |[id, source, author, time, subject, changes]: &[&str; 6]| Commit {
            id: (*id).to_owned(),
            branch: source.strip_prefix(&self.remote.ours("")).unwrap_or(source).to_owned(),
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

    fn branches_in(&self, resource: &Resource) -> Vec<&Resource> {
        let names = self.snapshot.heads.tips.keys();
        names.filter(|name| !resource.is_ref() || resource.covers(name)).collect()
    }

    fn trunk(&self) -> Option<(&Resource, &ObjectId)> {
        let heads = &self.snapshot.heads;
        heads.tips.get_key_value(heads.default_branch.as_ref()?)
    }

    pub fn of_ref(&self, resource: &Resource) -> anyhow::Result<Section> {
        let branches = self.branches_in(resource);
        let tips = branches.iter().map(|name| {
            let tip = self.snapshot.heads.tips[*name].to_string();
            format!("{} is at {}", short_name(name.as_str()), short_id(&tip))
        });
        let mut section =
            Section::listing(format!("{resource} on {}", self.remote.name), tips.collect());
        let merged = self.trunk().filter(|(name, _)| !branches.contains(name)).map(|(_, tip)| *tip);
        section.commits = self.log(&branches, merged.as_slice(), &[], LATEST_COMMITS)?;
        Ok(section)
    }

    /// What is under `paths` on the default branch, and on unmerged branches.
    pub fn of_paths(&self, paths: &[Resource]) -> anyhow::Result<Vec<Section>> {
        let (mut sections, names) = (Vec::<Section>::new(), listed(paths, 3));
        if let Some((name, tip)) = self.trunk() {
            let tip = tip.to_string();
            let mut list = vec!["ls-tree", "-r", "-z", "--name-only", &tip, "--"];
            list.extend(paths.iter().map(Resource::as_str));
            let files = self.remote.tree.output(&list)?;
            let files = files.split_terminator('\0').map(str::to_owned).collect();
            let mut section =
                Section::listing(format!("{names} on {}", short_name(name.as_str())), files);
            section.commits = self.log(&[name], &[], paths, LATEST_COMMITS)?;
            sections.push(section);
        }
        // A clone that the rules cannot read, such as one without trees, is shown every branch.
        let every_branch = || (self.snapshot.heads.tips.keys().cloned().collect(), paths.to_vec());
        let (open, files) = self.open_under(paths).unwrap_or_else(|_| every_branch());
        let merged = self.trunk().map(|(_, tip)| *tip);
        let commits = self.log(&Vec::from_iter(&open), merged.as_slice(), &files, SHOWN_ENTRIES)?;
        let title = format!("{names} on unmerged branches");
        if !self.remote.is_the_clone() {
            sections.push(Section { title, commits, ..Section::default() });
        }
        if self.remote.laptop.is_some() {
            let title = format!("{names} in other work trees and on local branches");
            sections.push(Section::listing(title, self.local_work_under(paths)?));
        }
        Ok(sections)
    }

    /// A line for each file, with where it is and what it was written for.
    fn local_work_under(&self, paths: &[Resource]) -> anyhow::Result<Vec<String>> {
        let (branches, repository) = (self.snapshot.branches()?, &self.snapshot.repository);
        let mut entries: Vec<String> = Vec::new();
        for path in paths {
            let open = branches.open_under(path.to_ref().as_bstr())?;
            for (branch, changes) in open.iter().filter(|(branch, _)| branch.is_local()) {
                for file in changes.keys().take(SHOWN_ENTRIES) {
                    let commit = repository.last_change(branch.tip, file.as_bstr())?;
                    let subject = repository.objects()?.authorship(commit)?.subject;
                    entries.push(format!(
                        "{file} in {}: {}",
                        branch.name,
                        clipped(&subject, SUBJECT_BYTES)
                    ));
                }
            }
        }
        Ok(entries)
    }

    /// The branches that are open under `paths`, and the files of their unmerged changes. A branch
    /// that was squashed or rebased into a trunk still has its commits, but it is not among them.
    fn open_under(&self, paths: &[Resource]) -> anyhow::Result<(Vec<Resource>, Vec<Resource>)> {
        let (mut names, mut files): (Vec<Resource>, Vec<Resource>) = Default::default();
        let branches = self.snapshot.branches()?;
        for path in paths {
            let open = branches.open_under(path.to_ref().as_bstr())?;
            for (branch, changes) in open.into_iter().filter(|(branch, _)| !branch.is_local()) {
                names.push(branch.name);
                files.extend(changes.keys().map(|file| Resource::from_ref(file)));
            }
        }
        Ok((names, if files.len() > MISSED_FILES { paths.to_vec() } else { files }))
    }

    /// What others have done to `resource` since the remote had the tips `known`.
    pub fn changed(&self, resource: &Resource, known: &[ObjectId]) -> anyhow::Result<Section> {
        let paths = if resource.is_ref() { &[] } else { std::slice::from_ref(resource) };
        let commits = self.log(&self.branches_in(resource), known, paths, SHOWN_ENTRIES)?;
        let title = format!("Changed in {resource} since you last acquired");
        Ok(Section { title, commits, ..Section::default() })
    }
}
