//! Which steps a push to a server takes.

use std::collections::BTreeSet;

use fence_common::Refusal;

use super::gap;
use super::notices::{Step, headless};
use crate::file::NAME;
use crate::repo::{Update, branch_name, split_namespace};
use crate::{Examined, Push, Rules, repo_rules};

/// For how many updates of one push it is asked what they do to the rules.
const NOTICED_UPDATES: usize = 10;

impl Examined<'_> {
    /// The rules that the push ends, and the gaps that it opens in them. These refuse nothing, so what
    /// cannot be read is left out.
    pub fn notices(&self) -> Vec<Refusal> {
        let mut notices = self.excused.clone();
        if !self.push.reads_rules_file && !self.push.rules.looks_at_trunks() {
            return notices;
        }
        let is_a_branch = |update: &&Update| branch_name(&update.name).is_some();
        let mut updates =
            Vec::from_iter(self.changes.iter().map(|change| &change.update).filter(is_a_branch));
        let defaults = self.push.repository.refs.default_branches("").unwrap_or_default();
        updates.sort_by_key(|update| !defaults.contains(&update.name));
        for update in updates.into_iter().take(NOTICED_UPDATES) {
            let _ = self.notice(update, &mut notices);
        }
        let mut causes: BTreeSet<String> = BTreeSet::new();
        notices.retain(|notice| causes.insert(notice.cause.clone()));
        notices
    }

    fn notice(&self, update: &Update, notices: &mut Vec<Refusal>) -> anyhow::Result<()> {
        let Push { repository, rules, reads_rules_file, .. } = *self.push;
        let (namespace, none) = (split_namespace(&update.name).0, Rules::default());
        let file = reads_rules_file.then(|| self.files.get(namespace).unwrap_or(&none));
        let trunk = repo_rules::default_tip(repository, namespace)?;
        let lands = repository.refs.default_branches(namespace)?.contains(&update.name);
        if !lands && trunk.is_none() {
            let has_rules = (rules.orders_work() && rules.trunk.is_empty())
                || (reads_rules_file && repository.entry(update.new, NAME.into())?.is_some());
            let head = repository.refs.named_by_head(namespace)?;
            notices.extend(has_rules.then(|| headless(head.as_ref())));
            return Ok(());
        }
        let displaced = repo_rules::displacing(repository, update)?;
        notices.extend(displaced.map(|cause| {
            gap(NAME.into(), cause, "If that is not meant, an admin must set HEAD back.")
        }));
        let before = match (lands, update.old, update.new) {
            (_, None, None) | (false, _, None) => return Ok(()),
            (true, ..) => trunk,
            (false, Some(old), _) => Some(old),
            // A new branch answers only for the commits that come with it.
            (false, None, Some(tip)) => {
                let objects = repository.objects()?;
                repository
                    .first_parents(tip)
                    .find(|id| !id.as_ref().is_ok_and(|id| objects.came_with_the_push(*id)))
                    .transpose()?
            }
        };
        let step =
            Step { repository, standing: rules, file, trunk, lands, before, after: update.new };
        notices.extend(step.ended()?);
        notices.extend(step.gaps()?);
        Ok(())
    }
}
