use std::collections::{BTreeMap, VecDeque};

use anyhow::Context;
use clap::ValueEnum;
use fence_common::text::{counted, listed};
use fence_common::wire::RefChange;
use fence_common::{Code, Resource};
use fence_rules::patterns::NameGlob;
use serde::Serialize;
use serde_json::json;

use super::location::Location;
use super::report::Report;
use super::status::is_beneath;
use crate::state::decisions::{self, Decision, Outcome};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only the repositories with this name
    #[arg(long, value_name = "GLOB")]
    repository: Option<NameGlob>,
    /// Only this ref or guarded path, and those beneath it
    #[arg(long = "ref", value_name = "REF")]
    resource: Option<Resource>,
    /// Only decisions that ended so
    #[arg(long)]
    outcome: Option<Outcome>,
    /// How many of the newest to show
    #[arg(long, short = 'n', value_name = "COUNT", default_value_t = 100)]
    limit: usize,
    /// Count by repository, user, code and resource what --warn would have refused (or --outcome)
    #[arg(long)]
    summary: bool,
    #[command(flatten)]
    location: Location,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Group {
    repository: String,
    user: Option<String>,
    code: Option<Code>,
    resource: Option<String>,
}

pub fn run(args: &Args) -> anyhow::Result<Report> {
    let installation = args.location.open()?;
    let outcome = args.outcome.or(args.summary.then_some(Outcome::Warned));
    let mut newest: VecDeque<Decision> = VecDeque::new();
    let mut groups: BTreeMap<Group, usize> = BTreeMap::new();
    let skipped = decisions::read(&installation.state, |decision| {
        let mut names = decision.resources.iter().map(|name| Resource::from_ref(name.as_bytes()));
        let is_wanted = outcome.is_none_or(|outcome| outcome == decision.outcome)
            && args
                .repository
                .as_ref()
                .is_none_or(|glob| glob.matches_repository(&decision.repository))
            && args
                .resource
                .as_ref()
                .is_none_or(|asked| names.any(|name| is_beneath(&name, asked)));
        if is_wanted && args.summary {
            let Decision { repository, user, code, resources, .. } = decision;
            *groups
                .entry(Group { repository, user, code, resource: resources.into_iter().next() })
                .or_default() += 1;
        } else if is_wanted {
            newest.push_back(decision);
            newest.drain(..newest.len().saturating_sub(args.limit));
        }
    });
    let skipped = skipped.context("cannot read the decision log")?;
    let mut report = if args.summary {
        summary(groups, outcome == Some(Outcome::Warned))
    } else {
        Report::new(json!({"decisions": newest}), newest.iter().map(line).collect())
    };
    report.json["unreadable_lines"] = skipped.into();
    if skipped > 0 {
        report.lines.push(format!(
            "Left out: {} damaged or in a newer format.",
            counted(skipped, "line", "lines")
        ));
    }
    Ok(report)
}

fn line(decision: &Decision) -> String {
    let outcome = decision.outcome.to_possible_value();
    let short = |id: Option<&String>| id.map_or("none", |id| id.get(..12).unwrap_or(id)).to_owned();
    let moved = |change: &RefChange| {
        format!("{}..{}", short(change.old.as_ref()), short(change.new.as_ref()))
    };
    let commits: Vec<String> = decision.commits.iter().map(moved).collect();
    let discards: Vec<String> = decision.discards.iter().map(|id| short(Some(id))).collect();
    let parts = [
        Some(decision.time.clone()),
        outcome.map(|outcome| format!("{:<7}", outcome.get_name())),
        Some(decision.repository.clone()),
        Some(listed(&decision.resources, 3)).filter(|names| !names.is_empty()),
        decision.token.map(|token| format!("token {token}")),
        decision.holder.as_ref().map(|holder| format!("holder {holder}")),
        decision.user.as_ref().map(|user| format!("user {user}")),
        decision.code.map(|code| code.to_string()),
        decision.cause.clone(),
        (!commits.is_empty()).then(|| format!("commits {}", listed(&commits, 3))),
        (!discards.is_empty()).then(|| format!("discards {}", listed(&discards, 3))),
    ];
    parts.into_iter().flatten().collect::<Vec<String>>().join("  ")
}

fn summary(groups: BTreeMap<Group, usize>, is_warned: bool) -> Report {
    let mut groups: Vec<(Group, usize)> = groups.into_iter().collect();
    groups.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let total: usize = groups.iter().map(|(_, count)| count).sum();
    let mut lines = vec![match is_warned {
        true => format!("{} would have been refused.", counted(total, "push", "pushes")),
        false => format!("{}.", counted(total, "decision", "decisions")),
    }];
    let mut rows: Vec<serde_json::Value> = Vec::new();
    for (group, count) in groups {
        let Group { repository, user, code, resource } = &group;
        let (user, resource) = (user.as_deref().unwrap_or("-"), resource.as_deref().unwrap_or("-"));
        lines.push(format!(
            "{count:>6}  {:<11}  {repository}  {resource}  {user}",
            code.map_or("-", Code::as_str)
        ));
        let mut row = json!(group);
        row["count"] = count.into();
        rows.push(row);
    }
    Report::new(json!({"total": total, "groups": rows}), lines)
}
