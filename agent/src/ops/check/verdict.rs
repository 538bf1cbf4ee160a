//! Tells the verdict of a check, to its reader and to the job that it runs in.

use anyhow::bail;
use fence_common::{Code, Refusal};
use fence_rules::branches::Branches;
use fence_rules::client::Proposal;
use fence_rules::explain;
use fence_rules::file::NAME;
use fence_rules::repo::{Refs, Update};
use serde_json::json;

use super::job::Job;
use super::looked_at::LookedAt;
use super::marks::{self, inert};
use crate::git::remote::{Remote, Tips};
use crate::git::{WorkTree, branch_named, short_id, short_name};
use crate::ops::report::{self, Report};

/// `verdict` is the rules' own: their warnings, or their refusal.
pub fn give(
    tree: &WorkTree,
    proposal: &Proposal<'_>,
    verdict: anyhow::Result<Vec<Refusal>>,
    mut seen: LookedAt,
    (job, as_json): (&Job, bool),
) -> anyhow::Result<Report> {
    let (mut refusal, mut overridden_by) = (None::<Refusal>, None::<&str>);
    match verdict.map_err(anyhow::Error::downcast::<Refusal>) {
        Ok(warnings) => drop(seen.warnings.splice(..0, warnings)),
        Err(Ok(lifted)) if job.is_overridden && lifted.code == Code::Behind => {
            seen.warnings.insert(0, Refusal { remedy: None, ..lifted });
            overridden_by = Some(job.way_through());
        }
        Err(Ok(standing)) => refusal = Some(standing),
        Err(Err(error)) => return Err(error),
    }
    if let Some(service) = job.service {
        // Nobody can add a flag to one run of a job.
        if let Some(Refusal { code: Code::Behind, remedy: Some(remedy), .. }) = &mut refusal {
            remedy.truncate(remedy.find(" To overrule this").unwrap_or(remedy.len()));
            *remedy += &format!(" A maintainer can let it through, by {}.", job.way_through());
        }
        marks::leave(service, tree, &seen.changed, (refusal.as_ref(), &seen.warnings), as_json)?;
    }
    if let Some(refusal) = refusal {
        seen.warnings.iter().for_each(|it| report::note(&inert(warning(it))));
        bail!(refusal);
    }
    Ok(passed(proposal, &seen, overridden_by))
}

fn passed(proposal: &Proposal<'_>, seen: &LookedAt, overridden_by: Option<&str>) -> Report {
    let (id, base) = (proposal.commit.to_string(), short_name(proposal.base.as_str()));
    let may = format!("{} may be merged into {base}", short_id(&id));
    let mut lines = vec![match seen.guarantees() {
        _ if overridden_by.is_some() => {
            format!("{may}, but only by {}.", overridden_by.unwrap_or_default())
        }
        Some(names) => format!("{may}: it passes {names}."),
        None if seen.has_failed => format!("{may}."),
        None if seen.sights.is_empty() => format!(
            "Nothing was checked, since {NAME} has no [[migrations]], guard-numbers or guard-serial."
        ),
        None => "Nothing was checked, since the rules find nothing here to judge.".to_owned(),
    }];
    lines.extend(
        seen.sights
            .iter()
            .map(|it| format!("  {} looked at {}: {}.", it.guarantee, it.path, it.found)),
    );
    lines.extend(proposal.stacked_for.iter().map(|trunk| {
        format!(
            "  {base} is no trunk, so only what {} has counts as having landed.",
            trunk.short_name()
        )
    }));
    lines.extend(seen.warnings.iter().map(warning));
    let json = json!({
        "commit": id,
        "base": base,
        "checked": seen.guarantees().is_some() || (seen.has_failed && proposal.rules.orders_work()),
        "looked_at": seen.sights,
        "overridden": overridden_by.is_some(),
        "warnings": seen.warnings,
    });
    Report::new(json, lines)
}

pub fn warning(refusal: &Refusal) -> String {
    format!("Warning: {}", refusal.in_one_line())
}

/// Lines on what is compared.
pub fn explain(
    proposal: &Proposal<'_>,
    remote: &Remote<'_>,
    tips: &Tips,
) -> anyhow::Result<Vec<String>> {
    let Proposal { repository, rules, commit, base, now, .. } = proposal;
    let repository = repository.with_refs(Refs::given(Some(base.clone()), tips.clone()));
    let name = proposal
        .own_branch
        .clone()
        .filter(|name| name != base)
        .unwrap_or_else(|| branch_named("HEAD"));
    let update = Update { name, old: None, new: Some(*commit) };
    let whose = if proposal.is_agents { "an agent's" } else { "a person's" };
    let mut lines = vec![format!(
        "Taken for {whose} work, on its way into {}.",
        remote.spelling(base.as_str())
    )];
    lines.extend(proposal.queued.iter().map(|queued| {
        let [head, onto] = [queued.head, queued.onto]
            .map(|id| id.map_or("not given".into(), |id| short_id(&id.to_string()).to_owned()));
        format!("It is in a merge queue. The request's head: {head}. What it stands on: {onto}.")
    }));
    lines.extend(explain::compared(&Branches::read(&repository, "", rules, *now)?, &[&update]));
    Ok(lines)
}
