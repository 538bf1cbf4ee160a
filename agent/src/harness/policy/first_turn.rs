//! Takes an agent's turn for it, when a tool is about to write a guarded path or turns out to have.

use fence_common::text::{first_line, listed};
use fence_common::{Code, Refusal, Resource};

use super::tool_use::ToolUse;
use super::{notices, watch, wipes};
use crate::harness::event::Verdict;
use crate::ops::{first_write, report};
use crate::review::heading;
use crate::session::Session;
use crate::session::enrolment::Enrolment;
use crate::session::holding::Store;
use crate::session::writes::Attempt;

/// With the usual time for the issuer, which the rest of an event does not have.
fn patient(session: &Session) -> Session {
    Session::in_tree(session.tree.clone(), session.holder.clone())
}

/// How the turn goes on: in an enrolled clone, the agent need do nothing.
fn has_acquired(session: &Session, paths: &[Resource]) -> (String, &'static str) {
    let (rest, push) = match Enrolment::exists(&session.tree) {
        true => ("", "go on"),
        false => (
            " Push with `git fence push`, and run `git fence release` when you are done.",
            "push with `git fence push`",
        ),
    };
    (
        format!(
            "git-fence has acquired {} for you, since agents take turns there.{rest}",
            listed(paths, 3)
        ),
        push,
    )
}

impl ToolUse<'_> {
    pub(super) fn before_a_first_write(
        &self,
        session: &Session,
        paths: &[Resource],
    ) -> anyhow::Result<Verdict> {
        if paths.is_empty() {
            return Ok(Verdict::Pass);
        }
        let (taken, (acquired, push)) =
            (first_write::acquire(&patient(session), paths), has_acquired(session, paths));
        let taken =
            taken.inspect_err(|error| session.record_fenced(error, &Attempt::to_write(paths)));
        let taken = match taken.map_err(|error| self.without_a_turn(session, paths, &error)) {
            Ok(taken) => taken,
            Err(Verdict::Tell(text)) => {
                return notices::tell_once(self.places, self.event, vec![text]);
            }
            Err(denial) => return Ok(denial),
        };
        let Some(first) = taken.lacking.first() else {
            return notices::tell_once(
                self.places,
                self.event,
                [vec![acquired], taken.advice].concat(),
            );
        };
        let cause = format!(
            "others have changes in {} that this work tree lacks: {}",
            listed(paths, 3),
            heading(first)
        );
        let mut refusal = Refusal::new(Code::Behind, cause).with_remedy(format!(
            "Nothing was written. It is your turn now, so your next write will pass. If what is shown \
             above already meets your goal, run `git fence release` and stop. If not, take it in, make \
             your work fit after it, and {push}."
        ));
        refusal.details = taken.report.lines;
        Ok(Verdict::Deny(refusal.to_string()))
    }

    /// Looks for changes under the guarded paths, such as a generator's, and judges them at once.
    pub(super) fn after_any_write(&self, session: &Session) -> anyhow::Result<Verdict> {
        let (tree, effects) = (&session.tree, &self.intent.effects);
        let is_anothers = |path: &Resource| {
            let mut others =
                Store::all(tree).filter(|store| store.path("") != session.store.path(""));
            others.any(|store| {
                store
                    .read()
                    .is_ok_and(|it| it.unfenced_grant().is_some_and(|held| held.covers(path)))
            })
        };
        // In a shared checkout, what a holder's own tool is writing just now is left for that holder's hook.
        let could_write = effects.is_opaque || !effects.writes.is_empty();
        let (mut paths, files) = watch::written(tree, |path| could_write || !is_anothers(path))?;
        if paths.is_empty() {
            return Ok(Verdict::Pass);
        }
        let (session, holding) = (&patient(session), session.store.read()?);
        paths.retain(|path| !holding.unfenced_grant().is_some_and(|held| held.covers(path)));
        let (mut texts, mut snapshot) = (Vec::<String>::new(), None);
        if !paths.is_empty() {
            match first_write::acquire(session, &paths) {
                Ok(taken) => {
                    texts.push(has_acquired(session, &paths).0);
                    texts.extend(
                        taken.snapshot.iter().flat_map(|snapshot| snapshot.offline.clone()),
                    );
                    snapshot = taken.snapshot;
                }
                // It is told with the news.
                Err(_) if session.store.read()?.fenced.is_some_and(|fenced| !fenced.is_told) => {
                    return Ok(Verdict::Pass);
                }
                Err(error) => {
                    wipes::note_out_of_turn(session, &files)?;
                    let (Verdict::Tell(text) | Verdict::Deny(text)) =
                        self.without_a_turn(session, &paths, &error)
                    else {
                        return Ok(Verdict::Pass);
                    };
                    let text = format!(
                        "This tool has changed {}, out of turn. The change stays.\n{text}",
                        listed(&paths, 3)
                    );
                    return notices::tell_once(self.places, self.event, vec![text]);
                }
            }
        }
        texts.extend(first_write::judge(session, snapshot)?);
        notices::tell_once(self.places, self.event, texts)
    }

    fn without_a_turn(
        &self,
        session: &Session,
        paths: &[Resource],
        error: &anyhow::Error,
    ) -> Verdict {
        match error.downcast_ref::<Refusal>() {
            Some(refusal) if refusal.code == Code::Held => {
                let names =
                    Session { folder: self.intent.cwd.clone(), ..patient(session) }.spelling(paths);
                let advice = refusal.remedy.as_deref().unwrap_or_default();
                let remedy = format!("{advice} To wait for it, run `git fence acquire {names}`.");
                Verdict::Deny(refusal.clone().with_remedy(remedy).to_string())
            }
            Some(Refusal { code: Code::Fenced, .. }) => Verdict::Deny(report::describe(error)),
            Some(Refusal { code: Code::Unavailable, .. }) if !Enrolment::exists(&session.tree) => {
                Verdict::Deny(report::describe(error))
            }
            // A clone that is not set up for taking turns must stay usable, and so must a laptop that is offline.
            _ => Verdict::Tell(format!(
                "git-fence could not acquire {} for you, and your work goes on without a turn. {} `git fence doctor` says more.",
                listed(paths, 3),
                first_line(&report::describe(error))
            )),
        }
    }
}
