//! Shows what the rules would have made of the default branch's past. It changes nothing.

use anyhow::bail;
use fence_common::text::{clipped, counted};
use fence_common::{Refusal, Resource, Timestamp};
use fence_rules::branches::Branch;
use fence_rules::client::Audit;
use fence_rules::file::{self, Found, NAME};
use fence_rules::repo::Repository;
use fence_rules::{ObjectId, Rules};
use serde_json::{Value, json};

use super::init;
use super::report::Report;
use crate::git::remote::usual_trunks;
use crate::git::snapshot::{self, rules_in_work_tree, unreadable};
use crate::git::{WorkTree, short_id, short_name};
use crate::session::config::Config;

const SUBJECT_BYTES: usize = 100;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// How many of the newest commits to replay
    #[arg(long, value_name = "N", default_value = "100000")]
    pub limit: usize,
    /// Take every commit for an agent's, which may not change a landed migration
    #[arg(long)]
    pub agent: bool,
}

pub fn run(tree: &WorkTree, args: &Args) -> anyhow::Result<Report> {
    let repository = snapshot::open(tree)?;
    let trunk = default_branch(tree, &repository)?;
    let (rules, origin) = rules(tree, &repository, trunk.tip)?;
    let name = short_name(trunk.name.as_str());
    if rules.migrations.is_empty() && rules.guard_numbers.is_empty() {
        let line =
            format!("Nothing was replayed, since there is no folder of migrations in {origin}.");
        return Ok(Report::new(
            json!({"branch": name, "commits": 0, "judged": 0, "refused": [], "warned": []}),
            vec![line],
        ));
    }
    let audit = Audit::of(&repository, &rules, &trunk, (args.limit, args.agent), Timestamp::now());
    let Audit { commits, judged, refused, warned, moves } = audit.map_err(unreadable)?;

    let (mut lines, mut lists) = (Vec::<String>::new(), [Vec::<Value>::new(), Vec::new()]);
    for (verdicts, list) in [&refused, &warned].into_iter().zip(&mut lists) {
        for (commit, Refusal { cause, details, .. }) in verdicts {
            let written = repository.objects()?.authorship(*commit)?;
            let date = Timestamp(written.time.unsigned_abs().saturating_mul(1000)).to_string();
            let (id, subject) = (commit.to_string(), clipped(&written.subject, SUBJECT_BYTES));
            if std::ptr::eq(verdicts, &refused) {
                lines.push(format!("{} {} {subject}", short_id(&id), &date[..10]));
                lines.push(format!("  {cause}."));
                lines.extend(details.iter().map(|detail| format!("  {detail}")));
            }
            list.push(json!({"commit": id, "date": date, "subject": subject, "cause": cause, "details": details}));
        }
    }
    lines.extend(moves.iter().map(|(path, was)| format!("{path} was followed back to {was}.")));
    lines.push(format!(
        "Of {} on {name}, {judged} change migrations. Under {origin}, {} of those would have been refused.",
        counted(commits, "commit", "commits"),
        refused.len(),
    ));
    if !warned.is_empty() {
        let count = warned.len();
        lines.push(format!("{count} more would have passed with a warning, as an edit of a landed migration does. --json lists them."));
    }
    lines.extend(
        tree.is_shallow()
            .then(|| "This clone is shallow. For the rest, run `git fetch --unshallow`.".into()),
    );
    lines.extend((!rules.guard_serial.is_empty()).then(|| {
        "Serial was not replayed: it is about branches, which history does not keep.".into()
    }));
    let [refused, warned] = lists;
    let json = json!({"branch": name, "commits": commits, "judged": judged, "refused": refused, "warned": warned});
    Ok(Report::new(json, lines))
}

/// As far as the clone knows it, with no connection. Of its local and its fetched tip, the newer counts.
fn default_branch(tree: &WorkTree, repository: &Repository) -> anyhow::Result<Branch> {
    let config = Config::read(tree, None)?;
    let (ours, users) =
        config.open_remote().map(|remote| remote.remembered()).transpose()?.unwrap_or_default();
    let usual = usual_trunks();
    for name in ours
        .default_branch
        .into_iter()
        .chain(users.default_branch)
        .chain(usual)
        .chain(tree.current_branch()?)
    {
        let mut newest: Option<ObjectId> = None;
        let fetched = [&ours.tips, &users.tips].map(|tips| tips.get(&name).copied());
        for tip in fetched.into_iter().chain([tree.commit_id(name.as_str())?]).flatten() {
            if newest.map_or(Ok(true), |newest| repository.contains(tip, newest))? {
                newest = Some(tip);
            }
        }
        if let Some(tip) = newest {
            return Ok(Branch { name, tip });
        }
    }
    match tree.commit_id("HEAD")? {
        Some(tip) => Ok(Branch { name: Resource::from_ref(b"HEAD"), tip }),
        None => bail!(Refusal::invalid("history", "this repository has no commit yet")),
    }
}

/// The work tree's file comes first, so that rules can be tried before they are committed.
fn rules(
    tree: &WorkTree,
    repository: &Repository,
    tip: ObjectId,
) -> anyhow::Result<(Rules, &'static str)> {
    Ok(match (rules_in_work_tree(tree)?, file::read(repository, Some(tip))?) {
        (Some(rules), _) | (None, Found::Sound(rules)) => (rules, NAME),
        (None, Found::Broken(problem)) => bail!(Refusal::invalid("rules", problem)),
        (None, Found::Nothing) => {
            let migrations = init::find(tree)?.rules;
            (
                Rules { migrations, ..Rules::default() },
                "the rules that `git fence init` would write",
            )
        }
    })
}
