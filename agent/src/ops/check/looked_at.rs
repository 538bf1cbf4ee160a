//! What the rules found to judge, and where they guard less than they seem to.

use fence_common::Refusal;
use fence_rules::client::Proposal;
use fence_rules::coverage::notices::Step;
use fence_rules::coverage::{Sight, Survey};
use fence_rules::{ObjectId, Rules};

#[derive(Default)]
pub struct LookedAt {
    pub sights: Vec<Sight>,
    pub warnings: Vec<Refusal>,
    /// The files that the work changes.
    pub changed: Vec<String>,
    pub has_failed: bool,
}

impl LookedAt {
    /// This reads more than the rules do, and refuses nothing. So a failure is only a warning.
    pub fn of(proposal: &Proposal<'_>, base_tip: ObjectId) -> Self {
        Self::read(proposal, base_tip).unwrap_or_else(|error| {
            let warning = Refusal::unavailable(format!(
                "what the rules cover was not looked into: {error:#}"
            ));
            Self { warnings: vec![warning], has_failed: true, ..Self::default() }
        })
    }

    fn read(proposal: &Proposal<'_>, base_tip: ObjectId) -> anyhow::Result<Self> {
        let Proposal { repository, rules, commit, .. } = *proposal;
        let before = match repository.merge_base(commit, base_tip)? {
            Some(start) if start == commit => repository.commit(commit)?.parents.first().copied(),
            start => start,
        };
        let (standing, trunk, after) = (&Rules::default(), Some(base_tip), Some(commit));
        let step =
            Step { repository, standing, file: Some(rules), trunk, lands: false, before, after };
        let [_, later] = step.rules()?;
        let mut survey = Survey::of(repository, &later, after)?;
        let sights = match later.entries() == rules.entries() {
            true => std::mem::take(&mut survey.sights),
            false => Survey::of(repository, rules, after)?.sights,
        };
        let mut warnings = survey.warnings();
        if !warnings.is_empty() {
            // An old branch may lack a folder that its base has gained since.
            let real = [step.gaps()?, Survey::of(repository, rules, trunk)?.warnings()].concat();
            warnings.retain(|gap| real.iter().any(|real| real.cause == gap.cause));
        }
        warnings.splice(..0, step.ended()?);
        let changed = repository
            .changed_files(before, after, "".into())?
            .into_keys()
            .map(|file| file.to_string());
        Ok(Self { sights, warnings, changed: changed.collect(), has_failed: false })
    }

    /// The guarantees whose rules found something, in words. `None` if none did.
    pub fn guarantees(&self) -> Option<String> {
        let mut names =
            Vec::from_iter(self.sights.iter().filter(|it| it.count > 0).map(|it| it.guarantee));
        names.dedup();
        let last = names.pop()?;
        Some(if names.is_empty() {
            last.to_owned()
        } else {
            format!("{} and {last}", names.join(", "))
        })
    }
}
