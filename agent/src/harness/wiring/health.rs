//! Whether an agent would be protected here. A harness skips hooks that it does not trust or did not
//! find, and says nothing, so `doctor` cannot go by the settings alone.

use fence_common::text::first_line;

use super::changes::text_of;
use super::wired::{self, Wired};
use super::{copies, setup};
use crate::git::WorkTree;
use crate::harness::adapters::ALL;
use crate::harness::adapters::interface::Harness;
use crate::harness::is_in_a_harness;
use crate::ops::carry::agent;
use crate::session::config::Config;
use crate::session::holding::Store;
use crate::session::home::{CLIENT, Home};
use crate::session::{Session, presence};

const RUN_UP: &str = "Run `git fence up`.";

/// A sentence or two.
pub enum Finding {
    Fine(String),
    Doubtful(String),
    Unprotected(String),
}

fn name_of(harness: &str) -> String {
    format!("fired-1/{harness}")
}

pub fn note_event(tree: &WorkTree, harness: &str) {
    let _ = Store::shared(tree).touch(&name_of(harness));
}

pub fn findings(session: &Session, config: &Config) -> Vec<Finding> {
    let (tree, mut findings) = (&session.tree, Vec::<Finding>::new());
    let home = config.enrolment.as_ref().map(|enrolment| &enrolment.home);
    let wired = home.and_then(|home| Wired::of(home).ok()).unwrap_or_default();
    if let Some(home) = home {
        findings.extend(of_the_enrolment(tree, config, home, &wired).unwrap_or_else(|error| {
            Some(Finding::Unprotected(format!("{} {RUN_UP}", first_line(&error))))
        }));
    }
    let (installed, others) = (wired::installed(), tree.siblings());
    let is_stale = Home::of_the_user().is_ok_and(|home| copies::are_of_another_build(&home));
    for &harness in ALL {
        let (name, is_set_up) = (harness.name(), setup::is_wired(tree, harness));
        let lack =
            home.filter(|_| wired.has(harness)).map(|home| wired.clone().plan(harness, home));
        let is_installed = installed.iter().any(|it| it.name() == name);
        findings.push(match lack {
            Some(Err(error)) => Finding::Unprotected(format!(
                "{name} cannot read its settings. {}",
                first_line(&error)
            )),
            Some(Ok(files)) if !files.is_empty() => Finding::Unprotected(format!(
                "{name} lacks our part of {}. {RUN_UP}",
                files[0].0.display()
            )),
            Some(Ok(_)) => {
                of_its_hooks(session, harness, harness.user_wiring().and_then(|wiring| wiring.note))
            }
            None if is_set_up && !setup::finds_its_program(tree, harness) => Finding::Unprotected(
                format!("{name} is wired to run {CLIENT}, which is not on the PATH. {RUN_UP}"),
            ),
            None if is_set_up && home.is_none() && is_stale => Finding::Doubtful(format!(
                "{name} runs a copy of another build of git-fence. Run `git fence setup {name}`."
            )),
            None if is_set_up => of_its_hooks(session, harness, harness.setup_note()),
            None if harness.holder_in_shell().is_some()
                || others.iter().any(|other| setup::is_wired(other, harness))
                || (is_installed && home.is_some()) =>
            {
                Finding::Unprotected(format!(
                    "{name} has no hooks in this work tree. Run `git fence up {name}`."
                ))
            }
            None if is_installed => {
                Finding::Doubtful(format!("{name} is installed, and has no hooks here. {RUN_UP}"))
            }
            None => continue,
        });
    }
    if findings.is_empty() {
        let text = "none is wired; see `git fence up`".to_owned();
        findings.push(if config.is_a_laptop() || is_in_a_harness() {
            Finding::Unprotected(text)
        } else {
            Finding::Fine(text)
        });
    }
    findings
}

fn of_the_enrolment(
    tree: &WorkTree,
    config: &Config,
    home: &Home,
    wired: &Wired,
) -> anyhow::Result<Option<Finding>> {
    let program = home.program(CLIENT);
    if !program.is_file() {
        return Ok(Some(Finding::Unprotected(format!(
            "{} has gone, so no hook runs. {RUN_UP}",
            program.display()
        ))));
    }
    let mut clones = wired.clones.clone();
    clones.insert(tree.common_dir());
    let leading = (home.git_settings(), agent::leading_to(&Vec::from_iter(clones)));
    for (path, text) in agent::files(tree, config, home)?.into_iter().chain([leading]) {
        if text_of(&path)? != Some(text) {
            let problem = format!(
                "{} is missing or out of date, so an agent's git may not be judged. {RUN_UP}",
                path.display()
            );
            return Ok(Some(Finding::Unprotected(problem)));
        }
    }
    Ok(copies::are_of_another_build(home).then(|| {
        Finding::Doubtful(format!("hooks run a copy of another build of git-fence. {RUN_UP}"))
    }))
}

fn of_its_hooks(session: &Session, harness: &dyn Harness, advice: Option<&str>) -> Finding {
    let (name, advice) = (harness.name(), advice.unwrap_or("Start a new session."));
    if let Some(obstacle) = harness.obstacle(&session.tree) {
        return Finding::Unprotected(obstacle);
    }
    let last = presence::time_of(&Store::shared(&session.tree).path(&name_of(name)));
    let is_skipped = harness.holder_in_shell().is_some()
        && !Store::of_session(&session.tree, &session.holder).exists();
    match last {
        None if is_skipped => {
            Finding::Unprotected(format!("{name} is wired, but no hook has fired yet. {advice}"))
        }
        // That is so just after wiring.
        None => Finding::Doubtful(format!("{name} is wired, but no hook has fired yet. {advice}")),
        Some(last) if is_skipped => Finding::Unprotected(format!(
            "{name} is wired, but no hook has fired in this session. The last was at {last}. {advice}"
        )),
        Some(last) => Finding::Fine(format!("{name}: a hook last fired at {last}")),
    }
}
