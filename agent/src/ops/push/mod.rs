//! A push that protects even where the remote has no hook: it asks the issuer first, and lands
//! only on the tips that this holder recorded.

mod plan;
mod targets;
pub mod tips;

use anyhow::{Context, bail};
use fence_common::limits::GRANT_LOCK_WAIT;
use fence_common::wire::{DISCARD_OPTION, PushFacts, RECEIPT, RefChange};
use fence_common::{Code, Refusal, Resource};
use plan::{Plan, Planner};
use serde_json::{Value, json};
use targets::Target;

use super::report::Report;
use super::review;
use crate::git::remote::Remote;
use crate::git::send::{Move, PushOutput, Sending};
use crate::git::{short_id, short_name};
use crate::session::config::Config;
use crate::session::holding::{Branch, Held};
use crate::session::{Session, code_of};

#[derive(Debug, Default, clap::Args)]
pub struct Args {
    /// [default: the remote of your grant]
    pub remote: Option<String>,
    /// Branches or tags, SOURCE:BRANCH, or :BRANCH to delete. All land, or none [default: the
    /// current branch]
    #[arg(value_name = "REF")]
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
    /// Drop commits that you did not push. Name the remote's tip that you mean to replace (repeatable)
    #[arg(long, value_name = "ID")]
    pub discard: Vec<String>,
}

struct Push<'a> {
    session: &'a Session,
    held: &'a Held,
    remote: &'a Remote<'a>,
    targets: Vec<Target>,
    /// BEHIND, if a commit changes a path on which there is something to review.
    unreviewed: Option<Refusal>,
}

pub fn run(session: &Session, args: &Args) -> anyhow::Result<Report> {
    // A widening meanwhile would end the token that is on its way to the remote.
    let _lock = session.lock_grant(GRANT_LOCK_WAIT)?;
    let held = session.unfenced()?;
    let config =
        Config::read(&session.tree, held.as_ref().and_then(|held| held.remote.as_deref()))?;
    let remote = config.open_remote().context("this repository has no remote")?;
    if held.is_some() && args.remote.as_ref().is_some_and(|name| *name != remote.name) {
        let problem =
            format!("your grant is for {}, and the remote comes before the branch", remote.name);
        bail!(Refusal::invalid("remote", problem));
    }
    let targets = targets::read(&remote, &args.refs, args.delete, args.tags)?;
    // A new tag replaces nothing, so any grant will do for it.
    let mut needed = targets.clone();
    if held.is_some() {
        needed.retain(|target| !target.is_a_new_tag());
    }
    let mut needed: Vec<Resource> = needed.iter().map(Target::resource).collect();
    // The refusal names all that the push needs, so that one `acquire` is enough.
    if !needed.iter().all(|name| held.as_ref().is_some_and(|held| held.covers(name))) {
        needed.extend(targets::guarded_paths(&remote, &targets));
    }
    let held = session.grant_covering_all(&needed)?;
    if targets.is_empty() {
        return Ok(Report::new(json!({"refs": []}), vec!["The remote has every tag.".to_owned()]));
    }
    let pushed = targets.iter().filter_map(|one| Some((one.name.as_str(), one.object.as_deref()?)));
    let unreviewed = unreviewed(session, &remote, &held, pushed)?;
    let push = Push { session, held: &held, remote: &remote, targets, unreviewed };
    let output = push.send(args, &config).map_err(|error| match error.downcast::<Refusal>() {
        Ok(mut refusal) => {
            remote.name_in_advice(&mut refusal);
            refusal.facts.resource = refusal.facts.resource.or(needed.into_iter().next());
            session.remember_if_overtaken(&held, refusal)
        }
        Err(other) => other,
    })?;
    if args.set_upstream {
        push.set_upstreams()?;
    }
    Ok(push.report(&output))
}

/// BEHIND if any of the objects that are `pushed`, each with the name of its ref, changes a path on
/// which there is something to review.
pub fn unreviewed<'a>(
    session: &Session,
    remote: &Remote<'_>,
    held: &Held,
    pushed: impl Iterator<Item = (&'a str, &'a str)>,
) -> anyhow::Result<Option<Refusal>> {
    let Some(snapshot) = review::fetch_if_guarded(remote, held)? else { return Ok(None) };
    for (name, object) in pushed {
        let name = Resource::from_ref(name.as_bytes());
        if let Some(commit) = session.tree.commit_id(object)
            && let Some(refusal) = review::on_push(session, &snapshot, held, &name, commit)?
        {
            return Ok(Some(refusal));
        }
    }
    Ok(None)
}

/// The tip that `change` replaces, if `git fence push` would replace it unasked.
pub fn harmless_discard(
    session: &Session,
    remote: &Remote<'_>,
    held: &Held,
    change: &Move,
) -> Option<String> {
    let from = tips::known(session, remote, &change.name).ok()?.at(change.from.as_deref())?;
    let target = Target {
        name: change.name.clone(),
        object: change.to.clone(),
        local_branch: None,
        remote_tag: None,
    };
    let planner = Planner { remote, trunk: held.trunk.as_deref(), discards: &[] };
    discards(&[planner.plan(&target, from).ok()?]).pop()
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

impl Push<'_> {
    fn send(&self, args: &Args, config: &Config) -> anyhow::Result<PushOutput> {
        let planned = self.prepare(&args.discard);
        // The issuer's answer comes first, since a stale token outranks every other fault.
        let facts = self.facts(&planned)?;
        let names: Vec<Resource> = self.targets.iter().map(Target::resource).collect();
        self.session.announce_push(self.held, &names, &facts)?;
        let report =
            |code: Code| self.session.report_refused(self.held, &names, facts.clone(), code);
        let plans = planned?;
        self.record(&plans, Plan::while_sending)?;

        let own_options = own_options(args, config);
        let mut fence_options = self.held.push_options();
        fence_options.extend(discards(&plans).iter().map(|tip| format!("{DISCARD_OPTION}={tip}")));
        let moves: Vec<Move> = plans.iter().map(Plan::as_move).collect();
        let output = Sending {
            remote: &self.remote.name,
            moves: &moves,
            flags: if moves.len() > 1 { &["--atomic"] } else { &[] },
            own_options: &own_options,
            fence_options: &fence_options,
            proof: Some(&self.held.proof),
        }
        .send(|arguments| self.session.tree.command(arguments))?;
        if !output.is_ok {
            if let Some(refusal) = output.refusal() {
                report(refusal.code);
                self.record(&plans, Plan::if_refused)?;
                bail!(refusal);
            }
            // The answer may have been lost, or a ref may have moved. The remote knows which.
            let now = self.remote.tips_and_tags()?;
            let mut has_landed = true;
            for plan in &plans {
                let settled = tips::settle(self.held, &plan.name, &plan.while_sending(), &now);
                has_landed &= settled.inspect_err(|refusal| report(refusal.code))? == plan.to;
            }
            if !has_landed {
                // The remote has refused it for a reason of its own.
                report(Code::Denied);
                bail!("the push failed:\n{}", output.lines().join("\n"));
            }
        }
        self.record(&plans, Plan::if_landed)?;
        Ok(output)
    }

    /// All that can be refused before anything is sent. FENCED comes before BEHIND.
    fn prepare(&self, discards: &[String]) -> anyhow::Result<Vec<Plan>> {
        let planner = Planner { remote: self.remote, trunk: self.held.trunk.as_deref(), discards };
        let mut plans: Vec<Plan> = Vec::new();
        for target in &self.targets {
            let known = tips::known(self.session, self.remote, &target.name)?;
            let from = if target.is_tag() {
                tips::of_tag(&known, target.remote_tag.as_deref())
            } else if known.attempted.is_some() || self.unreviewed.is_some() {
                tips::settle(self.held, &target.name, &known, &self.remote.heads()?.tips)?
            } else {
                known.recorded
            };
            plans.push(planner.plan(target, from)?);
        }
        match &self.unreviewed {
            Some(refusal) => Err(refusal.clone().into()),
            None => Ok(plans),
        }
    }

    fn facts(&self, planned: &anyhow::Result<Vec<Plan>>) -> anyhow::Result<PushFacts> {
        let plans = planned.as_deref().unwrap_or_default();
        let recorded = self.session.store.read()?.branches;
        let change_of = |target: &Target| {
            let planned = plans.iter().find(|plan| plan.name == target.name).map(|plan| &plan.from);
            let from = planned.or(recorded.get(&target.name).map(|known| &known.recorded));
            let old = from.and_then(|from| from.tip.clone());
            RefChange { name: target.resource(), old, new: target.object.clone() }
        };
        Ok(PushFacts {
            discards: discards(plans),
            commits: self.targets.iter().map(change_of).collect(),
            refused: planned.as_ref().err().and_then(code_of),
        })
    }

    fn record(&self, plans: &[Plan], state: fn(&Plan) -> Branch) -> anyhow::Result<()> {
        self.session.store.update(|holding| {
            holding.branches.extend(plans.iter().map(|plan| (plan.name.clone(), state(plan))))
        })
    }

    fn set_upstreams(&self) -> anyhow::Result<()> {
        for target in self.targets.iter().filter(|target| !target.is_tag()) {
            if let Some(local) = &target.local_branch {
                let tree = &self.session.tree;
                tree.output(&["config", &format!("branch.{local}.remote"), &self.remote.name])?;
                tree.output(&["config", &format!("branch.{local}.merge"), &target.name])?;
            }
        }
        Ok(())
    }

    fn report(&self, output: &PushOutput) -> Report {
        let has = |mode: &str| {
            output.server_lines().any(|line| line.starts_with(&format!("{RECEIPT}{mode})")))
        };
        let (protection, how) = if has("connected") {
            (
                "connected",
                "Protected by the remote's hook, which checked your grant with the issuer.",
            )
        } else if has("standalone") {
            (
                "standalone",
                "Protected by the remote's hook, by the recorded tip and by the issuer's check.",
            )
        } else if has("warn only") {
            (
                "recorded-tip",
                "The remote's hook only warns. The push was protected by the recorded tip and \
                 the issuer's check.",
            )
        } else if output.is_up_to_date() || !output.is_ok {
            ("unknown", "The remote already has this commit.")
        } else {
            (
                "recorded-tip",
                "No hook judged this push. It was protected only by the recorded tip and the \
                 issuer's check.",
            )
        };
        let (remote, token) = (&self.remote.name, self.held.token);
        let line_of = |target: &Target| {
            let name = short_name(&target.name);
            match &target.object {
                Some(id) => {
                    format!("{name} on {remote} is at {}, under token {token}.", short_id(id))
                }
                None => format!("{name} is gone from {remote}, under token {token}."),
            }
        };
        let mut lines: Vec<String> = self.targets.iter().map(line_of).collect();
        lines.push(how.to_owned());
        let others =
            output.server_lines().filter(|line| !line.is_empty() && !line.starts_with(RECEIPT));
        lines.extend(others.map(|line| format!("remote: {line}")));
        let refs: Vec<Value> = self
            .targets
            .iter()
            .map(|target| json!({"ref": target.name, "commit": target.object}))
            .collect();
        let json = json!({
            "ref": refs[0]["ref"],
            "commit": refs[0]["commit"],
            "token": token,
            "protection": protection,
            "refs": refs,
        });
        Report::new(json, lines)
    }
}

/// The tips that the plans replace.
fn discards(plans: &[Plan]) -> Vec<String> {
    plans.iter().filter(|plan| plan.rewrites).filter_map(|plan| plan.from.tip.clone()).collect()
}
