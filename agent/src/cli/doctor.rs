//! Checks the settings, the issuer, the remote's hook and the harnesses' wiring.

use fence_common::wire::{PROBE_NOT_ENFORCED, PROBE_REFS, PROBE_SCOPE, TOKEN_OPTION};
use fence_common::{Code, Failure, Refusal};
use serde_json::json;

use crate::git;
use crate::git::remote::Remote;
use crate::git::send::PushOutput;
use crate::harness::setup;
use crate::ops::report::{self, Report};
use crate::ops::status;
use crate::session::Session;
use crate::session::config::Config;

pub fn run(session: &Session) -> anyhow::Result<Report> {
    let config = Config::read(&session.tree, None)?;
    let remote = config.open_remote();
    let issuer = || -> Result<String, Refusal> {
        let issuer = config.issuer()?;
        issuer.client(session.deadline)?.leases(Some(&config.scope()?), None)?;
        Ok(format!("{} answers", issuer.url))
    };
    let wired = setup::wired(&session.tree).join(", ");
    let checks: [(&str, anyhow::Result<String>); 6] = [
        ("holder", Ok(session.holder.to_string())),
        ("scope", config.scope().map(|scope| scope.to_string()).map_err(Into::into)),
        ("issuer", issuer().map_err(Into::into)),
        (
            "remote",
            remote.map_or(Ok("none, so only files and databases can be fenced".into()), |remote| {
                probe(session, &config, &remote)
            }),
        ),
        (
            "grant",
            status::run(session).map(|status| status.lines.into_iter().next().unwrap_or_default()),
        ),
        (
            "harness",
            Ok(if wired.is_empty() {
                "none is wired; see `git fence setup`".into()
            } else {
                wired
            }),
        ),
    ];
    let exit_code = checks
        .iter()
        .find_map(|(_, result)| result.as_ref().err())
        .map_or(0, |error| Failure::of(error.as_ref()).exit_code());
    let checks = checks.map(|(name, result)| {
        (
            name,
            result.is_ok(),
            result.unwrap_or_else(|error| report::describe(&error).replace('\n', " ")),
        )
    });
    let lines = checks.iter().map(|(name, is_ok, text)| {
        format!("{:<8}{name:<8}{text}", if *is_ok { "ok" } else { "PROBLEM" })
    });
    let json: Vec<_> = checks
        .iter()
        .map(|(name, is_ok, text)| json!({"check": name, "ok": is_ok, "finding": text}))
        .collect();
    Ok(Report {
        json: json!({"ok": exit_code == 0, "checks": json}),
        lines: lines.collect(),
        exit_code,
    })
}

/// Deletes a ref that does not exist, which the hook answers with FENCED.
fn probe(session: &Session, config: &Config, remote: &Remote<'_>) -> anyhow::Result<String> {
    remote.heads()?;
    let (option, refspec) = (format!("{TOKEN_OPTION}=1"), format!(":{PROBE_REFS}test"));
    let output = git::start(&mut session.tree.command(&[
        "push",
        "--no-verify",
        "-o",
        &option,
        "--",
        &remote.name,
        &refspec,
    ]))?;
    let output = PushOutput::from(output);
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
            "has no hook: only `git fence push` is protected, by the recorded tip and the \
             issuer's check"
        }
        None => {
            "refused the test push for reasons of its own, so it is not known whether it has \
             the hook"
        }
    };
    Ok(format!("{} {finding}", remote.name))
}
