//! `git fence up`: enrols a clone, and wires its user's harnesses for all its work trees.

use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::builder::PossibleValuesParser;
use fence_common::git_version::GitVersion;
use fence_common::text::listed;
use fence_common::{Code, Refusal};
use fence_rules::file::NAME;
use serde_json::json;

use super::changes::{Changes, text_of};
use super::copies;
use super::wired::{self, Wired};
use crate::git::remote::{THE_CLONE, usual_trunks};
use crate::git::snapshot::Snapshot;
use crate::git::{WorkTree, short_name};
use crate::harness::adapters::interface::Harness;
use crate::harness::adapters::{ALL, named};
use crate::ops::report::{self, Report};
use crate::ops::{init, probe};
use crate::session::Session;
use crate::session::config::Config;
use crate::session::enrolment::{Enrolment, Rewrite};
use crate::session::home::Home;
use crate::session::local_issuer::{LOCAL, LocalIssuer};
use crate::session::stored::Stored;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// [default: those that are installed]
    #[arg(value_name = "HARNESS", value_parser = PossibleValuesParser::new(choices()))]
    harnesses: Vec<String>,
}

fn choices() -> impl Iterator<Item = &'static str> {
    ALL.iter().filter(|harness| harness.user_wiring().is_some()).map(|harness| harness.name())
}

/// One run of it.
struct Up<'a> {
    tree: &'a WorkTree,
    home: Home,
    changes: Changes,
    programs: copies::Made,
    /// What `init` has said.
    lines: Vec<String>,
}

pub fn run(session: &Session, args: &Args) -> anyhow::Result<Report> {
    let tree = &session.tree;
    Config::read(tree, None)?.remote_named(THE_CLONE).require_new_git()?;
    let mut harnesses: Vec<&dyn Harness> =
        args.harnesses.iter().filter_map(|name| named(name)).collect();
    if harnesses.is_empty() {
        harnesses = wired::installed();
    }
    let (home, changes, programs, lines) =
        (Home::of_the_user()?, Changes::default(), Vec::new(), Vec::new());
    let mut up = Up { tree, home, changes, programs, lines };
    let wired = match up.wire(&harnesses) {
        Ok(wired) => wired,
        Err(error) => return Err(up.take_back(&error).into()),
    };
    let programs = up.programs.iter().map(|(path, _)| path.as_path());
    let changed: Vec<&Path> = programs.chain(up.changes.changed()).collect();
    let mut lines = up.lines.clone();
    lines.push(if changed.is_empty() { "Nothing to change." } else { "Changed:" }.to_owned());
    lines.extend(changed.iter().map(|path| format!("  {}", path.display())));
    let (protected, unprotected) = protection(session, &wired)?;
    for (heading, list) in [("Protected:", &protected), ("Not protected:", &unprotected)] {
        lines.push(format!("{heading}{}", if list.is_empty() { " nothing" } else { "" }));
        lines.extend(list.iter().map(|line| format!("  {line}")));
    }
    let changed = Vec::from_iter(changed.iter().map(|path| path.to_string_lossy()));
    let harnesses = Vec::from_iter(ALL.iter().filter(|it| wired.has(**it)).map(|it| it.name()));
    let json = json!({"changed": changed, "harnesses": harnesses, "protected": protected, "not_protected": unprotected});
    Ok(Report::new(json, lines))
}

impl Up<'_> {
    fn wire(&mut self, harnesses: &[&dyn Harness]) -> anyhow::Result<Wired> {
        let (tree, home) = (self.tree, self.home.clone());
        self.changes.expect_folder(&home.path("bin"));
        let _lock = Wired::lock(&home)?;
        let (mut wired, mut writes) = (Wired::of(&home)?, Vec::<(PathBuf, String)>::new());
        for harness in harnesses {
            writes.extend(wired.plan(*harness, &home)?);
        }
        let mut enrolment =
            Enrolment { home: home.clone(), ..Enrolment::of(tree)?.unwrap_or_default() };
        self.write_the_rules(&mut enrolment)?;
        if Config::read(tree, None)?.issuer_named().is_none() {
            self.changes.expect(&tree.common_dir().join("config"))?;
            tree.output(&["config", "fence.issuer", LOCAL]).context("cannot set fence.issuer")?;
            enrolment.has_set_the_issuer = true;
        }
        let is_local = Config::read(tree, None)?.has_the_local_issuer();
        copies::make(&home, is_local, &mut self.programs)?;
        for (path, text) in &writes {
            self.changes.write(path, text)?;
        }
        if Enrolment::of(tree)?.as_ref() != Some(&enrolment) {
            self.changes.expect(&Enrolment::path(tree))?;
            Enrolment::update(&Enrolment::path(tree), |kept| *kept = enrolment)?;
        }
        wired.lead_git(tree, &home, &mut self.changes)?;
        if is_local {
            LocalIssuer(&home).url()?;
        }
        Ok(wired)
    }

    fn write_the_rules(&mut self, enrolment: &mut Enrolment) -> anyhow::Result<()> {
        let earlier =
            || WorkTree::around(&enrolment.checkout).filter(|it| it.top == enrolment.checkout);
        let checkout =
            self.tree.main_checkout().or_else(earlier).unwrap_or_else(|| self.tree.clone());
        let path = checkout.top.join(NAME);
        self.changes.expect(&path)?;
        let mut before = text_of(&path)?;
        self.lines = init::run(&checkout, &init::Args::default())?.lines;
        let after = text_of(&path)?;
        if before.is_none() {
            self.lines
                .push("If a teammate commits one first, delete yours before you pull.".into());
        }
        if after != before {
            if let Some(earlier) =
                enrolment.rules_file.take().filter(|earlier| earlier.after == before)
            {
                before = earlier.before;
            }
            enrolment.rules_file = Some(Rewrite { before, after });
        }
        let branches = checkout.local_branches()?;
        let known = enrolment
            .trunk
            .take()
            .into_iter()
            .chain(usual_trunks())
            .find(|name| branches.contains_key(name));
        (enrolment.trunk, enrolment.checkout) =
            (known.or(checkout.current_branch()?), checkout.top);
        Ok(())
    }

    fn take_back(self, error: &anyhow::Error) -> Refusal {
        copies::take_back(&self.home, &self.programs);
        if self.changes.folders.contains(&self.home.0) {
            let _ = LocalIssuer(&self.home).stop();
            let _ = std::fs::remove_dir_all(&self.home.0);
        }
        let left =
            Vec::from_iter(self.changes.take_back().iter().map(|path| path.display().to_string()));
        let remedy = match left.as_slice() {
            [] => "Nothing was changed. Mend that, and run it again. To leave a harness out, name the others.".to_owned(),
            left => format!("These could not be put back: {}. Mend that, and run it again.", listed(left, 8)),
        };
        let cause = error
            .downcast_ref::<Refusal>()
            .map_or(format!("{error:#}"), |refusal| refusal.cause.clone());
        Refusal::new(Code::Invalid, cause).with_remedy(remedy)
    }
}

/// What is protected, and what is not.
fn protection(session: &Session, wired: &Wired) -> anyhow::Result<(Vec<String>, Vec<String>)> {
    let (config, mut protected, mut open) =
        (Config::read(&session.tree, None)?, Vec::<String>::new(), Vec::<String>::new());
    let remote = config.remote_to_read().context("this clone is no longer enrolled")?;
    let snapshot = Snapshot::or_offline(&remote, Snapshot::fetch)?;
    let (harnesses, others): (Vec<&dyn Harness>, Vec<&dyn Harness>) =
        ALL.iter().partition(|it| wired.has(**it));
    if harnesses.is_empty() {
        open.push(format!(
            "Every agent: no harness was found. Name yours, of {}.",
            Vec::from_iter(choices()).join(", ")
        ));
        return Ok((protected, open));
    }
    let mut names: Vec<&str> = Vec::new();
    for harness in &harnesses {
        match harness.obstacle(&session.tree) {
            Some(obstacle) => open.push(obstacle),
            None => names.push(harness.name()),
        }
    }
    if names.is_empty() {
        return Ok((protected, open));
    }
    protected.push(format!(
        "New sessions of {}, in every work tree of this clone, present or future.",
        names.join(", ")
    ));
    match Vec::from_iter(
        snapshot
            .rules
            .turn_paths()
            .map(ToString::to_string)
            .collect::<std::collections::BTreeSet<String>>(),
    )
    .as_slice()
    {
        [] => open.push(format!("Files: the {NAME} in force guards no path. Once the default branch has one, only that counts.")),
        paths => protected.push(format!(
            "Agents take turns on {}, and are shown each other's work there.",
            listed(paths, 8)
        )),
    }
    let trunk =
        snapshot.heads.default_branch.as_ref().map_or("trunk", |name| short_name(name.as_str()));
    protected.push(format!(
        "An agent's plain `git push` is judged, and so is its merge into the local {trunk}."
    ));
    open.push("A person's git, and agents that were started before now.".into());
    if session.tree.git_version()? < Some(GitVersion::HAS_HOOKS_IN_SETTINGS) {
        open.push(format!(
            "A merge inside a script, until it is pushed. To see one takes git {}.",
            GitVersion::HAS_HOOKS_IN_SETTINGS
        ));
    }
    open.extend(
        harnesses.iter().filter_map(|harness| harness.user_wiring()?.note).map(str::to_owned),
    );
    for harness in
        wired::installed().iter().filter(|it| others.iter().any(|other| other.name() == it.name()))
    {
        open.push(format!(
            "Agents in {0}, which is installed. To wire it: git fence up {0}",
            harness.name()
        ));
    }
    if let Err(refusal) = config
        .issuer()
        .and_then(|it| it.client(session.deadline)?.leases(Some(&config.scope()?), None))
    {
        open.push(format!("Taking turns: {}.", refusal.cause));
    }
    if snapshot.offline.is_some() {
        open.push(format!(
            "The remote {} cannot be reached, so it is not known whether it has a hook.",
            remote.name
        ));
    } else if !remote.is_the_clone() {
        match probe::run(&config, &remote) {
            Ok(finding) if finding.ends_with("runs the hook") => {
                protected.push(format!("All other pushes too: {finding}."))
            }
            Ok(finding) => open.push(format!("Other clones, and merges on the forge: {finding}.")),
            Err(error) => open.push(format!(
                "Pushes that it guards will be refused. {}",
                report::describe(&error).replace('\n', " ")
            )),
        }
    }
    Ok((protected, open))
}
