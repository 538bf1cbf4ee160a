//! A push that protects even where the remote has no hook: it asks the issuer first, and lands
//! only on the tip that this holder recorded.

use anyhow::{Context, bail};
use fence_common::wire::{
    DISCARD_OPTION, PROOF_OPTION, PushFacts, RECEIPT, RefChange, TOKEN_OPTION,
};
use fence_common::{Code, Refusal, Resource};
use serde_json::json;

use super::report::Report;
use super::review;
use crate::git::remote::Remote;
use crate::git::send::{Move, PushOutput};
use crate::git::{WorkTree, short_id, short_name};
use crate::session::Session;
use crate::session::config::Config;
use crate::session::holding::{Branch, Held, Position};

#[derive(Debug, Default, clap::Args)]
pub struct Args {
    /// [default: the remote of your grant]
    pub remote: Option<String>,
    /// A local branch, or SOURCE:BRANCH [default: the current branch]
    pub branch: Option<String>,
    /// One more push option (repeatable)
    #[arg(short = 'o', long = "push-option", value_name = "OPTION")]
    pub options: Vec<String>,
    /// Make the remote's branch the upstream
    #[arg(short = 'u', long)]
    pub set_upstream: bool,
    /// Drop commits that you did not push. Name the remote's tip that you mean to replace
    #[arg(long, value_name = "ID")]
    pub discard: Option<String>,
}

struct Push<'a> {
    session: &'a Session,
    held: &'a Held,
    remote: Remote<'a>,
    /// The full name on the remote.
    branch: String,
    commit: String,
    /// BEHIND, if the commit changes a path on which there is something to review.
    unreviewed: Option<Refusal>,
}

/// The move that a push is about to make.
struct Plan {
    from: Position,
    to: Position,
    rewrites: bool,
}

pub fn run(session: &Session, args: &Args) -> anyhow::Result<Report> {
    let (source, branch) = names(&session.tree, args.branch.as_deref())?;
    let resource = Resource::from_ref(branch.as_bytes());
    let held = session.grant_covering(&resource)?;
    if args.remote.is_some() && args.remote != held.remote {
        let ours = held.remote.as_deref().unwrap_or("no remote");
        bail!(Refusal::invalid(
            "remote",
            format!("your grant is for {ours}, and the remote comes before the branch")
        ));
    }
    let config = Config::read(&session.tree, held.remote.as_deref())?;
    let remote = config.open_remote().context("this repository has no remote")?;
    let commit = session.tree.commit_id(&source).ok_or_else(|| {
        Refusal::invalid("branch", format!("{source} is not a branch or commit here"))
    })?;
    let unreviewed = match review::fetch_if_guarded(&remote, &held)? {
        Some(snapshot) => review::on_push(session, &snapshot, &held, &resource, commit)?,
        None => None,
    };
    let push =
        Push { session, held: &held, remote, branch, commit: commit.to_string(), unreviewed };
    let output = push.send(args, &config).map_err(|error| match error.downcast::<Refusal>() {
        Ok(mut refusal) => {
            refusal.facts.resource.get_or_insert(resource);
            session.remember_if_overtaken(&held, refusal)
        }
        Err(other) => other,
    })?;
    if args.set_upstream
        && let Some(local) = source.strip_prefix("refs/heads/")
    {
        session.tree.output(&["config", &format!("branch.{local}.remote"), &push.remote.name])?;
        session.tree.output(&["config", &format!("branch.{local}.merge"), &push.branch])?;
    }
    Ok(push.report(&output))
}

/// The local revision, and the full name on the remote.
fn names(tree: &WorkTree, given: Option<&str>) -> Result<(String, String), Refusal> {
    let full = |name: &str| match name {
        "HEAD" => tree
            .current_branch()
            .ok_or_else(|| Refusal::invalid("branch", "name one, since HEAD is detached")),
        name if name.is_empty()
            || name.starts_with('+')
            || short_name(name).starts_with("refs/") =>
        {
            Err(Refusal::invalid(
                "branch",
                "give a branch, or SOURCE:BRANCH; no `+` is needed to rewrite your own commits",
            ))
        }
        name => Ok(format!("refs/heads/{}", short_name(name))),
    };
    let given = given.unwrap_or("HEAD");
    match given.split_once(':') {
        Some((source, branch)) => {
            full(source).and(full(branch)).map(|branch| (source.to_owned(), branch))
        }
        None => full(given).map(|branch| (branch.clone(), branch)),
    }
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
        let known = self.session.store.read()?.branches.remove(&self.branch).unwrap_or_default();
        let planned = self.prepare(&known, args.discard.as_deref());
        // The issuer's answer comes first, since a stale token outranks every other fault.
        self.announce(&known, &planned)?;
        let Plan { from, to, rewrites } = planned?;
        let sent = Branch { recorded: from.clone(), attempted: Some(to.clone()) };
        self.record(sent.clone())?;

        let mut options = own_options(args, config);
        let has_own_options = !options.is_empty();
        options.extend([
            format!("{TOKEN_OPTION}={}", self.held.token),
            format!("{PROOF_OPTION}={}", self.held.proof.expose()),
        ]);
        if rewrites && let Some(tip) = &from.tip {
            options.push(format!("{DISCARD_OPTION}={tip}"));
        }
        let change = Move {
            remote: &self.remote.name,
            branch: &self.branch,
            from: from.tip.as_deref(),
            to: &self.commit,
        };
        let mut output = change.send(&self.session.tree, &options, &self.held.proof)?;
        if output.lacks_push_options() && !has_own_options {
            output = change.send(&self.session.tree, &[], &self.held.proof)?;
        }
        if !output.is_ok {
            if let Some(refusal) = output.refusal() {
                self.record(Branch { recorded: from, attempted: None })?;
                bail!(refusal);
            }
            // The answer may have been lost, or the ref may have moved. The remote knows which.
            if self.settle(&sent)? != to {
                bail!("the push failed:\n{}", output.lines().join("\n"));
            }
        }
        self.record(Branch { recorded: to, attempted: None })?;
        Ok(output)
    }

    /// All that can be refused before anything is sent. FENCED comes before BEHIND.
    fn prepare(&self, known: &Branch, discard: Option<&str>) -> Result<Plan, Refusal> {
        let from = if known.attempted.is_some() || self.unreviewed.is_some() {
            self.settle(known)?
        } else {
            known.recorded.clone()
        };
        let (to, rewrites) = self.plan(&from, discard)?;
        match &self.unreviewed {
            Some(refusal) => Err(refusal.clone()),
            None => Ok(Plan { from, to, rewrites }),
        }
    }

    fn announce(&self, known: &Branch, planned: &Result<Plan, Refusal>) -> anyhow::Result<()> {
        let name = Resource::from_ref(self.branch.as_bytes());
        let old = planned.as_ref().map_or(&known.recorded, |plan| &plan.from).tip.clone();
        let rewrites = planned.as_ref().is_ok_and(|plan| plan.rewrites);
        let facts = PushFacts {
            discards: if rewrites { Vec::from_iter(old.clone()) } else { Vec::new() },
            commits: vec![RefChange { name: name.clone(), old, new: Some(self.commit.clone()) }],
            refused: planned.as_ref().err().map(|refusal| refusal.code),
        };
        self.session.announce_push(self.held, &[name], &facts)
    }

    fn record(&self, branch: Branch) -> anyhow::Result<()> {
        self.session
            .store
            .update(|holding| drop(holding.branches.insert(self.branch.clone(), branch)))
    }

    /// Where the remote has the branch, if this holder put it there.
    fn settle(&self, known: &Branch) -> Result<Position, Refusal> {
        let tip = self.remote.heads()?.tips.remove(&self.branch);
        known.at(tip.as_deref()).ok_or_else(|| {
            let place = |tip: Option<&str>| {
                tip.map_or("absent".to_owned(), |tip| format!("at {}", short_id(tip)))
            };
            let (then, now) = (place(known.recorded.tip.as_deref()), place(tip.as_deref()));
            Refusal::new(
                Code::Fenced,
                format!(
                    "{} was {then} when you read it with token {}, and is now {now}",
                    self.branch, self.held.token
                ),
            )
        })
    }

    /// Where the push leaves the branch, and whether it rewrites history to get there.
    fn plan(&self, from: &Position, discard: Option<&str>) -> Result<(Position, bool), Refusal> {
        let tree = &self.session.tree;
        let mut to = Position { tip: Some(self.commit.clone()), base: from.base.clone() };
        let Some(tip) = from.tip.as_deref().filter(|tip| !tree.contains(&self.commit, tip)) else {
            return Ok((to, false));
        };
        if let Some(base) = from.base.as_deref().filter(|base| !tree.contains(&self.commit, base)) {
            let trunk = self.held.trunk.as_deref().filter(|trunk| *trunk != self.branch);
            let is_merged =
                trunk.is_some_and(|trunk| tree.contains(&self.remote.tracking(trunk), base));
            match discard {
                Some(named) if named.len() >= 7 && tip.starts_with(named) => {}
                Some(_) => {
                    return Err(Refusal::invalid(
                        "--discard",
                        "it is not the id of the tip that you read",
                    ));
                }
                None if is_merged => {}
                None => {
                    let cause = format!(
                        "this push would drop commits from {} that you did not push, up to {}",
                        self.branch,
                        short_id(base)
                    );
                    return Err(Refusal::new(Code::Fenced, cause));
                }
            }
            to.base = tree.lookup(&["merge-base", base, &self.commit]);
        }
        Ok((to, true))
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
        let name = short_name(&self.branch);
        let mut lines = vec![
            format!(
                "{name} on {} is at {}, under token {}.",
                self.remote.name,
                short_id(&self.commit),
                self.held.token
            ),
            how.to_owned(),
        ];
        let others =
            output.server_lines().filter(|line| !line.is_empty() && !line.starts_with(RECEIPT));
        lines.extend(others.map(|line| format!("remote: {line}")));
        Report::new(
            json!({"ref": self.branch, "commit": self.commit, "token": self.held.token, "protection": protection}),
            lines,
        )
    }
}
