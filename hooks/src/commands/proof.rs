//! The test with a stale token that ends `install` and `doctor`, and what may be claimed after it.

use super::report::Report;
use crate::forge::Forge;
use crate::install::problem::{Problem, quoted};
use crate::install::server::Server;
use crate::install::test_push::{self, Answer};
use crate::install::url_push;
use crate::slots::stub::Stub;
use crate::state::State;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// Prove the fence through the server, by a push to this repository that changes nothing
    #[arg(long, value_name = "URL")]
    pub url: Option<String>,
}

/// How far a stale token was seen to be refused.
#[derive(Clone, Copy, Debug)]
pub struct Proof {
    answer: Answer,
    /// Whether the push took the way that real ones take.
    is_end_to_end: bool,
}

impl Proof {
    /// A bare repository has no server but git, so for it this is the whole way.
    pub fn on_this_host(forge: Forge, server: &dyn Server, state: &State) -> Result<Self, Problem> {
        let attempt = || {
            let scratch = test_push::scratch_folder(server.account(), state.root())?;
            server.try_stale_token(scratch.path())
        };
        let remedy = "Mend that and any other problem named here, then run the installer again.";
        match attempt() {
            Ok(answer) => Ok(Self { answer, is_end_to_end: forge == Forge::Bare }),
            Err(error) => Err(Problem::new("test push", format!("{error:#}"), remedy)),
        }
    }

    /// Goes on through the server, if a URL was given.
    pub fn extended(
        self,
        options: &Options,
        server: &dyn Server,
        state: &State,
    ) -> Result<Self, Problem> {
        let Some(url) = &options.url else { return Ok(self) };
        match url_push::stale_push(&server.account().git, state, url) {
            Ok(answer) if answer.was_expected => Ok(Self { answer, is_end_to_end: true }),
            Ok(_) => Err(Problem::new(
                "--url",
                "the push was FENCED, but by another installation than this one",
                "Give the URL of a repository whose hooks run on this host.",
            )),
            Err(error) => Err(Problem::new(
                "--url",
                format!("{error:#}"),
                "Give a repository that is on this host, and see that git can log in and push there. If the \
                 server's configuration has changed since it started, restart it.",
            )),
        }
    }

    /// The closing lines of a report that found no problem.
    pub fn claims(self, stub: &Stub) -> Vec<String> {
        let seen = match (self.is_end_to_end, self.answer.is_enforced) {
            (true, true) => "Proved: a push with a stale token was refused as FENCED.",
            (true, false) => "Proved: the hook runs, but it is set to refuse nothing.",
            (false, true) => "Shown: on this host, the hook refuses a stale token as FENCED.",
            (false, false) => {
                "Shown: on this host, the hook runs, but it is set to refuse nothing."
            }
        };
        if self.is_end_to_end {
            return vec![seen.to_owned()];
        }
        let unseen = match stub.forge {
            Forge::Gitlab => {
                "that Gitaly runs it. Gitaly reads its configuration only when it starts"
            }
            _ => "that pushes through the server meet it",
        };
        vec![
            seen.to_owned(),
            format!("Not shown: {unseen}."),
            "To prove that, run this with the URL of a repository that you may push to:".to_owned(),
            command_to_prove(stub),
        ]
    }
}

/// It names the program in full, since a `--prefix` need not be on `PATH`.
pub fn command_to_prove(stub: &Stub) -> String {
    format!("  {} doctor --state {} --url URL", quoted(&stub.program), quoted(&stub.state))
}

/// Says in a report's JSON whether a push through the server was FENCED, and nothing is amiss.
pub fn with_proved(mut report: Report, proof: Option<Proof>) -> Report {
    let is_proved = !report.is_failure && proof.is_some_and(|proof| proof.is_end_to_end);
    report.json["proved"] = is_proved.into();
    report
}
