//! The one way to push, for the command, the MCP tool and the remote helper. It judges with the hook's
//! own code before it sends, so a remote with no hook gets the same verdicts.
//!
//! [`targets`] reads what is to be pushed, and [`sequence`] takes it from there. That asks [`judge`]
//! for a verdict.

mod judge;
pub mod sequence;
pub mod targets;

use anyhow::{Context, bail};
use fence_common::Refusal;
use fence_common::text::first_line;
use fence_common::wire::RECEIPT;
use sequence::{Request, Sent};
use serde_json::{Value, json};
use targets::Target;

use super::report::{Report, note};
use crate::git::remote::Remote;
use crate::git::{short_id, short_name};
use crate::session::Session;
use crate::session::config::Config;
use crate::session::names::any_name;

#[derive(Debug, Default, clap::Args)]
pub struct Args {
    /// [default: the remote of your grant]
    pub remote: Option<String>,
    /// Branches or tags, SOURCE:BRANCH, or :BRANCH to delete. All land, or none [default: the
    /// current branch]
    #[arg(value_name = "REF", value_parser = any_name())]
    pub refs: Vec<String>,
    /// Delete the named refs on the remote
    #[arg(short = 'd', long, conflicts_with = "tags")]
    pub delete: bool,
    /// Push every tag that the remote lacks
    #[arg(long)]
    pub tags: bool,
    /// One more push option (repeatable)
    #[arg(short = 'o', long = "push-option", value_name = "OPTION")]
    pub options: Vec<String>,
    /// Make the remote's branch the upstream
    #[arg(short = 'u', long)]
    pub set_upstream: bool,
    /// Take what the push needs and you do not hold, and give that back after it. A rules file of
    /// version 2 turns this on
    #[arg(long)]
    pub acquire: bool,
    /// Drop others' commits, rewind a trunk or change a landed migration. Name the remote's tip that
    /// you mean to overrule (repeatable)
    #[arg(long, value_name = "ID")]
    pub discard: Vec<String>,
    /// Print what is compared, here and in the remote's hook
    #[arg(long)]
    pub explain: bool,
}

pub fn run(session: &Session, args: &Args) -> anyhow::Result<Report> {
    let granted_on = session.store.read()?.unfenced_grant().and_then(|held| held.remote.clone());
    let config = Config::read(&session.tree, granted_on.as_deref().or(args.remote.as_deref()))?;
    let mut name = config.remote.as_ref();
    if config.enrolment.is_some() {
        // Its turns are taken for it, so the remote of its grant says nothing of where it means to push.
        name = args.remote.as_ref().or(config.push_remote.as_ref());
    }
    if let Some(named) =
        args.remote.as_ref().filter(|named| name != Some(named) || config.url_of(named).is_none())
    {
        let theirs = granted_on.as_ref().unwrap_or(named);
        let problem = format!("your grant is for {theirs}, and the remote comes before the branch");
        bail!(Refusal::invalid("remote", problem));
    }
    let remote = config.remote_named(name.context("this repository has no remote")?);
    let targets = targets::read(&remote, &args.refs, args.delete, args.tags)?;
    if targets.is_empty() {
        return Ok(Report::new(json!({"refs": []}), vec!["The remote has every tag.".to_owned()]));
    }
    let request = Request {
        targets: &targets,
        flags: if targets.len() > 1 { &["--atomic"] } else { &[] },
        options: &own_options(args, &config),
        discards: &args.discard,
        acquires: args.acquire,
        acquires_refs: false,
        explains: args.explain,
        presents_the_grant: name == config.remote.as_ref(),
    };
    let sent = sequence::push(session, &config, &remote, &request)?;
    if !sent.has_landed {
        bail!("the push failed:\n{}", sent.output.lines().join("\n"));
    }
    for target in targets.iter().filter(|_| args.set_upstream) {
        if let Err(error) = set_upstream(&remote, target) {
            note(&format!("the push has landed, but no upstream was set: {}", first_line(&error)));
        }
    }
    Ok(report(&remote, &targets, &sent))
}

/// The user's push options. Any `-o` makes git drop the configured ones, so ours must carry those
/// along. An empty value in the configuration clears those before it.
fn own_options(args: &Args, config: &Config) -> Vec<String> {
    if !args.options.is_empty() {
        return args.options.clone();
    }
    let newest_first = config.all("push.pushoption").rev().take_while(|option| !option.is_empty());
    let mut options: Vec<String> = newest_first.map(str::to_owned).collect();
    options.reverse();
    options
}

fn set_upstream(remote: &Remote<'_>, target: &Target) -> anyhow::Result<()> {
    if let (Some(local), true) = (&target.local_branch, target.is_branch()) {
        let key = |name: &str| format!("branch.{}.{name}", short_name(local.as_str()));
        remote.tree.output(&["config", &key("remote"), &remote.name])?;
        remote.tree.output(&["config", &key("merge"), target.name.as_str()])?;
    }
    Ok(())
}

fn report(
    remote: &Remote<'_>,
    targets: &[Target],
    Sent { output, warnings, token, .. }: &Sent,
) -> Report {
    let has = |mode: &str| {
        output.server_lines().any(|line| line.starts_with(&format!("{RECEIPT}{mode})")))
    };
    let (protection, how) = if has("connected") {
        ("connected", "Protected by the remote's hook, which checked your grant with the issuer.")
    } else if has("standalone") {
        ("standalone", "Protected by the remote's hook, and by the issuer's check.")
    } else if has("warn only") {
        (
            "recorded-tip",
            "The remote's hook only warns. The push was judged here, and by the issuer.",
        )
    } else if output.is_up_to_date() || !output.is_ok {
        ("unknown", "The remote already has this commit.")
    } else {
        ("recorded-tip", "No hook judged this push. It was judged only here, and by the issuer.")
    };
    let (mut lines, mut refs): (Vec<String>, Vec<Value>) = Default::default();
    for target in targets {
        let (name, id) = (short_name(target.name.as_str()), target.object.map(|id| id.to_string()));
        lines.push(match &id {
            Some(id) => {
                format!("{name} on {} is at {}, under token {token}.", remote.name, short_id(id))
            }
            None => format!("{name} is gone from {}, under token {token}.", remote.name),
        });
        refs.push(json!({"ref": target.name, "commit": id}));
    }
    lines.push(how.to_owned());
    lines.extend(warnings.iter().cloned());
    let others =
        output.server_lines().filter(|line| !line.is_empty() && !line.starts_with(RECEIPT));
    lines.extend(others.map(|line| format!("remote: {line}")));
    let json = json!({
        "ref": refs[0]["ref"],
        "commit": refs[0]["commit"],
        "token": token,
        "protection": protection,
        "refs": refs,
    });
    Report::new(json, lines)
}
