//! An agent's plain `git push` and `git merge`. Where its git has our settings, git itself brings them to
//! be judged. The text of a command is guessed from only for what git would not bring.

use fence_common::Holder;

use super::places::{Places, tree_of};
use super::pushes::Push;
use super::shell::{GitCommand, Reach};
use super::tool_use::Intent;
use super::{Hook, merges};
use crate::git::WorkTree;
use crate::git::remote::THE_CLONE;
use crate::harness::event::{Event, Moment};
use crate::harness::wiring::edits::prefix;
use crate::harness::wiring::wired::{self, Wired};
use crate::ops::carry::agent;
use crate::session::config::Config;
use crate::session::enrolment::Enrolment;
use crate::session::home::{CLIENT, all_on_the_path, on_the_path};

const NO_FORCE: &str = "Forced pushes are not allowed here, because they can destroy another \
    agent's work unseen. Use `git fence push`: it rewrites your own commits with no flag, and \
    refuses to drop anyone else's.";
/// These have no use for our settings.
const NEED_NOTHING: &str = "add blame branch checkout commit diff fetch grep log mv restore rev-parse rm show stash status switch";

/// Whether the harness's shell has our settings in a clone with this enrolment.
pub(super) fn is_led(hook: &Hook<'_>, enrolment: &Enrolment) -> bool {
    hook.harness.user_wiring().is_some_and(|wiring| wiring.leads_git)
        && Wired::of(&enrolment.home).is_ok_and(|wired| wired.has(hook.harness))
}

/// The event's command with our settings before it, if it may need them.
pub fn with_our_settings(
    event: &Event,
    hook: &Hook<'_>,
    places: &Places,
    intent: &Intent,
) -> Option<String> {
    let command = event
        .command
        .as_ref()
        .filter(|_| hook.is_the_users && event.event == Moment::BeforeTool)?;
    let needs_them = |git: &GitCommand| match git.subcommand.as_str() {
        "fence" => on_the_path(CLIENT).is_none(),
        name => !NEED_NOTHING.split(' ').any(|plain| plain == name),
    };
    let is_needed = intent.effects.runs_a_program || intent.effects.git.iter().any(needs_them);
    let enrolment = is_needed.then(|| Enrolment::of(&places.sessions[0].tree).ok()?)??;
    Some(prefix(&enrolment.home) + command)
}

/// Why the command must not run. The pushes that git will bring are taken out of `intent`.
pub fn judge(
    event: &Event,
    hook: &Hook<'_>,
    holder: &Holder,
    intent: &mut Intent,
) -> anyhow::Result<Option<String>> {
    let mut objection: Option<String> = None;
    for push in std::mem::take(&mut intent.pushes) {
        let tree = tree_of(&push.folder).filter(Enrolment::exists);
        // Its remotes may have changed since the session began.
        tree.iter().try_for_each(wired::refresh)?;
        let config = tree.as_ref().map(|tree| Config::read(tree, None)).transpose()?;
        match tree.zip(config) {
            Some((tree, config)) if is_brought(&push, hook, &tree, &config)? => continue,
            None if hook.is_the_users => continue,
            _ if push.is_forced => objection = Some(NO_FORCE.into()),
            Some((_, config))
                if push.reach != Reach::Elsewhere
                    && !push.has_token
                    && !is_into_the_clone(&push) =>
            {
                objection = objection.or(Some(instead_of(&push, &config)))
            }
            _ => {}
        }
        intent.pushes.push(push);
    }
    match (event.event, objection) {
        (Moment::BeforeTool, None) => merges::objection(hook, holder, intent),
        (Moment::BeforeTool, objection) => Ok(objection),
        _ => Ok(None),
    }
}

fn is_into_the_clone(push: &Push) -> bool {
    push.operands.first().is_some_and(|remote| remote == THE_CLONE)
}

fn is_brought(
    push: &Push,
    hook: &Hook<'_>,
    tree: &WorkTree,
    config: &Config,
) -> anyhow::Result<bool> {
    let remote = push.operands.first().or(config.push_remote.as_ref()).map_or("", String::as_str);
    Ok(push.reach == Reach::Plain
        && config.enrolment.as_ref().is_some_and(|enrolment| is_led(hook, enrolment))
        && agent::reaches(config, remote, tree.git_version()?))
}

fn instead_of(push: &Push, config: &Config) -> String {
    let copy = config.enrolment.as_ref().map(|it| it.home.program(CLIENT));
    // A hook of `setup` has the copy on its PATH, though the agent's shell may not.
    let ours = copy.filter(|copy| all_on_the_path(CLIENT).iter().all(|found| found == copy));
    let program = ours.map_or("git fence".to_owned(), |copy| agent::word(&copy));
    let is_known = push.operands.first().is_some_and(|name| config.url_of(name).is_some());
    let words = push.as_arguments().filter(|_| is_known).unwrap_or_default();
    format!(
        "git-fence cannot judge this push, so nothing was run. Push with this instead: {}",
        format!("{program} push --acquire {words}").trim_end()
    )
}
