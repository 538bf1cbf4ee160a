//! Checks the settings, the issuer, the remote's hook and the harnesses' wiring.

use fence_common::{Code, Failure, Refusal};
use serde_json::json;

use crate::git::WorkTree;
use crate::git::snapshot::rules_in_work_tree;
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

fn advice_on_the_rules(tree: &WorkTree) -> Option<String> {
    let rules = rules_in_work_tree(tree).ok()??;
    let has_no_tool = !(rules.guard_numbers.is_empty() && rules.guard_serial.is_empty());
    init::advice_to_upgrade(&rules, &has_no_tool.then(|| init::find(tree).ok())??)
}
