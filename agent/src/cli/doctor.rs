//! Checks the settings, the issuer, the remote's hook and the harnesses' wiring.

use fence_common::wire::{PROBE_NOT_ENFORCED, PROBE_REFS, PROBE_SCOPE, TOKEN_OPTION};
use fence_common::{Code, Failure, Refusal, Resource};
use fence_rules::repo::Update;
use serde_json::json;

use crate::git::WorkTree;
use crate::git::remote::Remote;
use crate::git::send::{Move, Sending};
use crate::git::snapshot::rules_in_work_tree;
use crate::harness::wiring::health;
use crate::ops::report::{self, Report};
use crate::ops::{init, status};
use crate::session::config::Config;
use crate::session::{Session, locks};

const OK: &str = "ok";

pub fn run(session: &Session) -> anyhow::Result<Report> {
    let config = Config::read(&session.tree, None)?;
    let remote = config.open_remote();
    let issuer = || -> Result<String, Refusal> {
        let issuer = config.issuer()?;
        issuer.client(session.deadline)?.leases(Some(&config.scope()?), None)?;
        Ok(format!("{} answers", issuer.url))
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
                probe(&config, &remote)
            }),
        ),
        (
            "grant",
            status::run(session).map(|status| status.lines.into_iter().next().unwrap_or_default()),
        ),
    ];
    let exit_code = checks
        .iter()
        .find_map(|(_, result)| result.as_ref().err())
        .map_or(0, |error| Failure::of(error.as_ref()).exit_code());
    let mut checks: Vec<(&str, &str, String)> =
        Vec::from(checks.map(|(name, result)| match result {
            Ok(text) => (name, OK, text),
            Err(error) => (name, "PROBLEM", report::describe(&error).replace('\n', " ")),
        }));
    checks.extend(advice_on_the_rules(&session.tree).map(|advice| ("rules", "WARNING", advice)));
    let harnesses = health::of_wired(session);
    if harnesses.is_empty() {
        checks.push(("harness", OK, "none is wired; see `git fence setup`".into()));
    }
    // Hooks that have not fired do not fail the check, since that is so just after `setup`.
    checks.extend(harnesses.into_iter().map(|health| match health {
        Ok(text) => ("harness", OK, text),
        Err(text) => ("harness", "WARNING", text),
    }));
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

/// Deletes a ref that does not exist, which the hook answers with FENCED.
fn probe(config: &Config, remote: &Remote<'_>) -> anyhow::Result<String> {
    remote.require_new_git()?;
    remote.list()?;
    let name = Resource::from_ref(format!("{PROBE_REFS}test").as_bytes());
    let sending = Sending {
        remote,
        moves: &[Move { update: Update { name, old: None, new: None }, is_leased: false }],
        flags: &["--no-verify"],
        own_options: &[format!("{TOKEN_OPTION}=1")],
        fence_options: &[],
        proof: None,
    };
    let output = sending.send()?;
    let finding = match output.refusal() {
        Some(Refusal { code: Code::Fenced, details, .. }) => {
            let (ours, theirs) =
                (config.scope()?, details.iter().find_map(|line| line.strip_prefix(PROBE_SCOPE)));
            if let Some(theirs) = theirs.filter(|theirs| *theirs != ours.as_str()) {
                let problem =
                    format!("yours is {ours}, and the hook on {} expects {theirs}", remote.name);
                let remedy = format!("Run `git config fence.scope {}`.", shlex::try_quote(theirs)?);
                return Err(Refusal::invalid("scope", problem).with_remedy(remedy).into());
            }
            match details.iter().any(|line| line == PROBE_NOT_ENFORCED) {
                true => "runs the hook, but it is set to refuse nothing",
                false => "runs the hook",
            }
        }
        Some(refusal) => return Err(refusal.into()),
        None if output.is_ok || output.lacks_push_options() => {
            "has no hook: only what goes through `git fence` is judged"
        }
        None => {
            "refused the test push for reasons of its own, so it is not known whether it has \
             the hook"
        }
    };
    Ok(format!("{} {finding}", remote.name))
}
