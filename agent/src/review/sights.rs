//! What a holder has seen: by its sights, by a history, and by what it wrote or confirmed.

use fence_common::Resource;
use fence_rules::branches::Branch;
use fence_rules::bstr::ByteSlice;
use fence_rules::{ObjectId, paths};

use super::Review;
use super::record::{Edit, Missed, Sight, ids};
use super::unseen::{Paths, Seen, Survey};

fn as_paths(resources: &[Resource]) -> Paths {
    resources.iter().map(|resource| resource.to_ref().into()).collect()
}

impl Review<'_> {
    /// What others have done under `paths` that the work tree lacks, and the holder has not been shown.
    pub fn lacking(&self, paths: &[Resource]) -> anyhow::Result<Vec<Missed>> {
        let (head, sights) = (self.session.tree.commit_id("HEAD")?, self.sights_of(paths));
        self.unseen(&self.lines(true)?, &as_paths(paths), head.as_slice(), &sights)
    }

    /// Whether `paths` are known to be as the holder was last shown them, but for its own edits.
    pub fn are_as_shown(&self, paths: &[Resource]) -> anyhow::Result<bool> {
        let (sights, paths) = (self.sights_of(paths), as_paths(paths));
        let unseen = || self.unseen(&self.lines(true)?, &paths, &[], &sights);
        Ok(!sights.is_empty() && unseen()?.is_empty())
    }

    /// Every tip that the holder has been shown.
    pub fn tips_shown(&self) -> anyhow::Result<Vec<ObjectId>> {
        Ok(self.seen(&[], &self.sights_of(&[]))?.tips.into_iter().collect())
    }

    /// The holder's sights of all of `paths`, by their positions in the record.
    pub(super) fn sights_of(&self, paths: &[Resource]) -> Vec<usize> {
        let is_one = |sight: &Sight| {
            sight.holder == self.holder && paths.iter().all(|path| sight.covers(path))
        };
        (0..self.record.sights.len()).filter(|at| is_one(&self.record.sights[*at])).collect()
    }

    /// What the holder sees of `shown` now, and had not before.
    pub(super) fn sight(&self, shown: Vec<Resource>) -> anyhow::Result<Sight> {
        let paths = as_paths(&shown);
        let seen = self.seen(&[], &self.sights_of(&shown))?;
        let after = self.journal.latest().iter().map(ToString::to_string).collect();
        let mut sight =
            Sight { holder: self.holder.clone(), paths: shown, after, ..Sight::default() };
        for line in self.lines(true)? {
            let is_trunk = self.branches.is_trunk(&line.name);
            if is_trunk || Some(&line.name) == self.own.as_ref() {
                sight.commits.push(line.tip.to_string());
            } else if !seen.tips.contains(&line.tip) {
                sight.tips.push(line.tip.to_string());
            }
            if !is_trunk {
                sight.edits.extend(self.survey(&paths).edits(&line, &seen, &[])?);
            }
        }
        Ok(sight)
    }

    /// The trunks, the holder's own branch, and perhaps its rivals.
    pub(super) fn lines(&self, with_rivals: bool) -> anyhow::Result<Vec<Branch>> {
        let (branches, is_own) =
            (self.branches, |branch: &&Branch| Some(&branch.name) == self.own.as_ref());
        let rivals = branches.active()?.iter().filter(|branch| with_rivals && !is_own(branch));
        let own = branches.others()?.iter().filter(is_own);
        Ok(branches.trunks.iter().chain(own).chain(rivals).cloned().collect())
    }

    /// The history of `commits`, and the sights at these positions.
    fn seen(&self, commits: &[ObjectId], sights: &[usize]) -> anyhow::Result<Seen> {
        let (objects, mut seen) = (self.branches.repository.objects()?, Seen::default());
        for sight in sights.iter().map(|at| &self.record.sights[*at]) {
            seen.tips.extend(ids(&sight.tips).chain(ids(&sight.commits)));
            seen.add(&sight.edits);
            seen.commits = ids(&sight.commits).filter(|commit| objects.has(*commit)).collect();
        }
        seen.commits.extend(commits);
        Ok(seen)
    }

    /// What `lines` have under `paths` that is not [seen](Self::seen) by `commits` and `sights`, nor
    /// confirmed, nor the holder's own.
    pub(super) fn unseen(
        &self,
        lines: &[Branch],
        paths: &Paths,
        commits: &[ObjectId],
        sights: &[usize],
    ) -> anyhow::Result<Vec<Missed>> {
        let (record, survey, mut seen) =
            (&self.record, self.survey(paths), self.seen(commits, sights)?);
        let is_the_holders = |key: &str| record.sender(key).is_none_or(|name| name == self.holder);
        let mut own = self.journal.written()?;
        own.retain(|commit| is_the_holders(&commit.to_string()));
        // A released record knew who had pushed what only by the versions of the files.
        let knows_commits = record
            .senders
            .iter()
            .all(|(key, name)| ids(std::slice::from_ref(key)).count() == 1 || *name == self.holder);
        // Most branches have nothing new, and then no copy of a seen edit need be recognised.
        let mut news: Vec<&Branch> = Vec::new();
        for line in lines {
            news.extend(
                (!survey.edits(line, &seen, if knows_commits { &own } else { &[] })?.is_empty())
                    .then_some(line),
            );
        }
        if news.is_empty() {
            return Ok(Vec::new());
        }
        seen.add(record.missed.iter().flat_map(|missed| &missed.edits).chain(&record.confirmed));
        for &tip in commits {
            let line = Branch { name: Resource::from_ref(b"HEAD"), tip };
            seen.add(&survey.edits(&line, &Seen::default(), &[])?);
        }
        for commit in own {
            let repository = self.branches.repository;
            let parent = repository.commit(commit)?.parents.first().copied();
            let changes = paths::files_under(repository, paths, parent, Some(commit))?;
            let edits =
                changes.iter().map(|(file, change)| Edit::of(commit, file.as_bstr(), change));
            seen.add(&Vec::from_iter(edits.filter(|edit| is_the_holders(&edit.after))));
        }
        survey.unseen(news, seen)
    }

    fn survey<'s>(&'s self, paths: &'s Paths) -> Survey<'s> {
        Survey { branches: self.branches, own: self.own.as_ref(), paths }
    }
}
