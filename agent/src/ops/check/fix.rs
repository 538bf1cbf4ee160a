//! `check --fix`: takes the steps that the rules plan, in the work tree, and commits nothing.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::Context;
use fence_common::git_process::{spelt, unspelt};
use fence_common::{Code, Refusal, disk};
use fence_rules::bstr::{BString, ByteSlice};
use fence_rules::client::Proposal;
use fence_rules::migrations::Rule;
use fence_rules::migrations::fix::Step;
use fence_rules::{ObjectId, Rules};
use serde_json::json;

use crate::git::remote::{Remote, Tips};
use crate::git::snapshot::Snapshot;
use crate::git::{WorkTree, short_id, short_name};
use crate::ops::report::Report;
use crate::review::Review;
use crate::session::Session;

/// A round puts back, takes away, moves or points, and a sequence needs each at most once.
const ROUNDS: usize = 5;

pub fn run(
    session: &Session,
    remote: &Remote<'_>,
    snapshot: &Snapshot,
    proposal: &Proposal<'_>,
    tips: &Tips,
) -> anyhow::Result<Report> {
    let (tree, head) = (&session.tree, proposal.commit);
    require_no_conflict(tree, proposal.rules)?;
    let as_it_is = || -> anyhow::Result<Proposal<'_>> {
        let mut files = tree.uncommitted()?;
        files.retain(|file| {
            proposal.rules.migrations.iter().any(|rule| rule.covers(file.as_bstr()))
        });
        Ok(Proposal { commit: tree.commit_of_files(head, &files)?, ..proposal.clone() })
    };
    let mut work = as_it_is()?;
    let (start, mut plan) = (work.commit, work.plan_a_fix(tips)?);
    let paths: BTreeSet<BString> =
        plan.work.iter().map(|path| unspelt(path).as_bytes().into()).collect();
    Review::new(session, &snapshot.branches()?, &session.store.read()?)?
        .before_moving(head, start, &paths)?;

    let (mut done, mut notes) = (Vec::<Step>::new(), BTreeSet::<String>::new());
    for _ in 0..ROUNDS {
        if plan.steps.iter().all(|step| done.contains(step)) {
            break;
        }
        take(tree, &plan.steps).with_context(|| {
            format!("cannot change the work tree; its migrations are kept in commit {start}")
        })?;
        notes.extend(std::mem::take(&mut plan.notes));
        done.append(&mut plan.steps);
        work = as_it_is()?;
        plan = work.plan_a_fix(tips)?;
    }

    let mut lines: Vec<String> = done.iter().map(|step| format!("{step}.")).collect();
    if done.iter().any(|step| !matches!(step, Step::Move { .. })) {
        lines.push(format!("What you had is kept in commit {}.", short_id(&start.to_string())));
    }
    let warnings = work.judge(tips.clone()).map_err(|mut error| {
        if let Some(refusal @ Refusal { code: Code::Behind, .. }) = error.downcast_mut() {
            refusal.details.extend(lines.iter().map(|line| format!("Done so far: {line}")));
            refusal.remedy = plan.advice.first().cloned().or(refusal.remedy.take());
        }
        error
    })?;
    let base = short_name(proposal.base.as_str());
    if done.is_empty() {
        lines.push(format!(
            "There is nothing to fix: the migrations here fit after those of {base}."
        ));
    } else {
        lines.push(format!("The migrations now fit after those of {base}. The changes are staged, and not committed."));
        lines.extend(notes.iter().cloned());
        let is_behind = !proposal.repository.contains(start, tips[&proposal.base])?;
        if is_behind && done.iter().any(|step| matches!(step, Step::Move { follows: Some(_), .. }))
        {
            lines.push(format!(
                "To run them here, commit, and take {base} in: {}",
                remote.pull_command(&proposal.base)
            ));
        }
    }
    lines.extend(warnings.iter().map(super::warning));
    let steps: Vec<String> = done.iter().map(ToString::to_string).collect();
    Ok(Report::new(
        json!({"base": base, "fixed": steps, "notes": notes, "warnings": warnings}),
        lines,
    ))
}

/// A file in conflict is neither side's, so it cannot be told which migration is the work's own.
fn require_no_conflict(tree: &WorkTree, rules: &Rules) -> anyhow::Result<()> {
    let unmerged = tree.output(&["diff", "--name-only", "--diff-filter=U", "-z"])?;
    let is_a_migration = |file: &&str| {
        let is_its = |rule: &Rule| {
            rule.covers((*file).into())
                && rule.tool.pointer.is_none_or(|name| !file.ends_with(name))
        };
        rules.migrations.iter().any(is_its)
    };
    let Some(file) = unmerged.split_terminator('\0').find(is_a_migration) else { return Ok(()) };
    let begun =
        [("MERGE_HEAD", "merge"), ("CHERRY_PICK_HEAD", "cherry-pick"), ("REVERT_HEAD", "revert")];
    let mut command = "rebase";
    for (name, its) in begun {
        if !tree.git_dir.join("rebase-merge").exists() && tree.commit_id(name)?.is_some() {
            command = its;
        }
    }
    let remedy = format!(
        "Run `git {command} --abort`, and then this again. Commit what it does, and {command} after that."
    );
    Err(Refusal::new(Code::Behind, format!("{file} is in conflict, so nothing was changed"))
        .with_remedy(remedy)
        .into())
}

fn take(tree: &WorkTree, steps: &[Step]) -> anyhow::Result<()> {
    let at = |path: &str| tree.top.join(unspelt(path));
    // One migration may take the name that another is leaving, so all step aside first.
    let aside = |path: &str| -> PathBuf { at(&format!("{path}.moving")) };
    let mut touched: Vec<&str> = Vec::new();
    let mut restored: Vec<(ObjectId, &str)> = Vec::new();
    for step in steps {
        match step {
            Step::Restore { path, source } => restored.push((*source, path)),
            Step::Remove { path, .. } if at(path).is_dir() => std::fs::remove_dir_all(at(path))?,
            Step::Remove { path, .. } => std::fs::remove_file(at(path))?,
            Step::Move { from, .. } => std::fs::rename(at(from), aside(from))?,
        }
    }
    for step in steps {
        match step {
            Step::Restore { .. } => {}
            Step::Remove { path, .. } => touched.push(path),
            Step::Move { from, to, text, .. } => {
                if at(to).symlink_metadata().is_ok() {
                    std::fs::rename(aside(from), at(from))?;
                    anyhow::bail!("{to} is in the way of {from}");
                }
                std::fs::rename(aside(from), at(to))?;
                text.iter().try_for_each(|text| disk::replace_keeping_mode(&at(to), text))?;
                touched.extend([from.as_str(), to]);
            }
        }
    }
    restored.sort();
    for group in restored.chunk_by(|one, other| one.0 == other.0) {
        let (source, paths) =
            (format!("--source={}", group[0].0), group.iter().map(|(_, path)| format!("{path}\0")));
        let restore = [
            "restore",
            "--staged",
            "--worktree",
            &source,
            "--pathspec-from-file=-",
            "--pathspec-file-nul",
        ];
        tree.output_for(&restore, &paths.collect::<String>())?;
    }
    let mut files = tree.uncommitted()?;
    files.retain(|file| {
        let file = spelt(file);
        touched.iter().any(|path| {
            file.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        })
    });
    tree.stage(&files, None)
}
