//! Checks the settings, the issuer, the remote's hook and the harnesses' wiring.

use fence_common::{Code, Failure, Refusal};
use fence_rules::coverage::{self, Survey};
use fence_rules::file::NAME;
use serde_json::json;

use crate::git::remote::Remote;
use crate::git::snapshot::{Snapshot, rules_in_work_tree};
use crate::git::{WorkTree, short_name};
use crate::harness::wiring::health::{self, Finding};
use crate::ops::report::{self, Report};
use crate::ops::{init, probe, status};
use crate::session::config::Config;
use crate::session::{Session, locks};

const OK: &str = "ok";
const PROBLEM: &str = "PROBLEM";

pub fn run(session: &Session) -> anyhow::Result<Report> {
    let config = Config::read(&session.tree, None)?;
    let remote = config.open_remote();
    let issuer = || -> Result<String, Refusal> {
        let issuer = config.issuer()?;
        issuer.client(session.deadline)?.leases(Some(&config.scope()?), None)?;
        Ok(format!(
            "{} answers",
            issuer.local.map_or(issuer.url.to_string(), |_| "the local one".into())
        ))
    };
    let checks: [(&str, anyhow::Result<String>); 6] = [
        ("holder", Ok(session.holder.to_string())),
        (
            "state",
            locks::require_writable(&session.store)
                .map(|()| "can be saved".into())
                .map_err(Into::into),
        ),
        ("scope", config.scope().map(|scope| scope.to_string()).map_err(Into::into)),
        ("issuer", issuer().map_err(Into::into)),
        (
            "remote",
            remote.map_or(Ok("none, so only files and databases can be fenced".into()), |remote| {
                match remote.is_the_clone() {
                    true => Ok("none, so work is judged against this clone's own trunk".into()),
                    false => probe::run(&config, &remote),
                }
            }),
        ),
        (
            "grant",
            status::run(session).map(|status| status.lines.into_iter().next().unwrap_or_default()),
        ),
    ];
    let mut exit_code = checks
        .iter()
        .find_map(|(_, result)| result.as_ref().err())
        .map_or(0, |error| Failure::of(error.as_ref()).exit_code());
    let mut checks: Vec<(&str, &str, String)> =
        Vec::from(checks.map(|(name, result)| match result {
            Ok(text) => (name, OK, text),
            Err(error) => (name, PROBLEM, report::describe(&error).replace('\n', " ")),
        }));
    checks.extend(advice_on_the_rules(&session.tree).map(|advice| ("rules", "WARNING", advice)));
    if let Some(remote) = config.open_remote() {
        // A remote that cannot be read has been reported above.
        checks.extend(
            idle_rules(&remote)
                .unwrap_or_default()
                .into_iter()
                .map(|(state, text)| ("rules", state, text)),
        );
    }
    for finding in health::findings(session, &config) {
        checks.push(match finding {
            Finding::Fine(text) => ("harness", OK, text),
            Finding::Doubtful(text) => ("harness", "WARNING", text),
            Finding::Unprotected(text) => ("harness", PROBLEM, text),
        });
    }
    if exit_code == 0 && checks.iter().any(|(_, state, _)| *state == PROBLEM) {
        exit_code = Code::Invalid.exit_code();
    }
    let lines = checks.iter().map(|(name, state, text)| format!("{state:<8}{name:<8}{text}"));
    let json: Vec<_> = checks
        .iter()
        .map(|(name, state, text)| json!({"check": name, "ok": *state == OK, "finding": text}))
        .collect();
    Ok(Report {
        json: json!({"ok": exit_code == 0, "checks": json}),
        lines: lines.collect(),
        exit_code,
    })
}

/// Where the rules guard less than they seem to.
fn idle_rules(remote: &Remote<'_>) -> anyhow::Result<Vec<(&'static str, String)>> {
    let (snapshot, mut found) = (Snapshot::fetch(remote)?, Vec::<(&str, String)>::new());
    let (Snapshot { heads, repository, rules, .. }, tree) = (&snapshot, remote.tree);
    if !snapshot.has_rules_file {
        return Ok(found);
    }
    if !(remote.is_the_clone() || heads.tips.is_empty())
        && remote.ask_for_the_default_branch()?.is_none()
    {
        let so =
            heads.default_branch.as_ref().map_or(format!("so no {NAME} is read there"), |name| {
                format!(
                    "so {} stands in as the default branch only until that changes",
                    short_name(name.as_str())
                )
            });
        let remedy = "An admin must set the default branch there: `git symbolic-ref HEAD refs/heads/BRANCH`.";
        found.push((
            PROBLEM,
            format!("the HEAD of {} names no branch that exists, {so}. {remedy}", remote.name),
        ));
    }
    // A file that has not reached the default branch is about the work that will bring it there.
    let trunk = heads.default_branch.as_ref().and_then(|name| heads.tips.get(name).copied());
    let has_landed = repository.entry(trunk, NAME.into())?.is_some();
    let commit = if has_landed { trunk } else { tree.commit_id("HEAD")? };
    let mut gaps = Survey::of(repository, rules, commit)?.warnings();
    gaps.extend(coverage::gaps_among(&snapshot.branches()?)?);
    if let Some(ours) = rules_in_work_tree(tree)?.filter(|ours| ours != rules) {
        let more = Survey::of(repository, &ours, tree.commit_id("HEAD")?)?.warnings();
        gaps.extend(Vec::from_iter(more.into_iter().filter(|gap| !gaps.contains(gap))));
    }
    found.extend(gaps.iter().map(|gap| ("WARNING", gap.in_one_line())));
    Ok(found)
}

fn advice_on_the_rules(tree: &WorkTree) -> Option<String> {
    let rules = rules_in_work_tree(tree).ok()??;
    let has_no_tool = !(rules.guard_numbers.is_empty() && rules.guard_serial.is_empty());
    init::advice_to_upgrade(&rules, &has_no_tool.then(|| init::find(tree).ok())??)
}
