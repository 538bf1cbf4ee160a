use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use fence_common::limits::CHECK_DEADLINE;
use fence_common::marks::Marks;
use fence_common::text::counted;
use fence_common::wire::Check;
use fence_common::{Code, Proof, Refusal, Token};
use serde_json::json;

use super::location::{Installation, Location};
use super::report::Report;
use crate::forge::Forge;
use crate::install::account::Account;
use crate::install::hooks_folder::HooksFolder;
use crate::install::problem::Problem;
use crate::install::progress::with_progress;
use crate::install::server::Server;
use crate::install::test_push;
use crate::settings::{Policy, Settings};
use crate::state::State;
use crate::state::decisions;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    location: Location,
}

pub fn run(args: &Args) -> anyhow::Result<Report> {
    let installation = args.location.open()?;
    let (state, server) = (&installation.state, installation.server()?);
    let mut problems: Vec<Problem> = Vec::new();
    let mut notes: Vec<String> = Vec::new();
    match installation.settings() {
        Ok(settings) => {
            problems.extend(issuer_problems(&settings));
            if settings.all_policies().any(|policy| !policy.enabled) {
                notes.push(
                    "`enabled = false` is set, so the fence is off where that applies.".into(),
                );
            }
            if settings.all_policies().any(|policy| policy.warn) {
                notes
                    .push("`warn` is on, so pushes that should be refused are only logged.".into());
            }
        }
        Err(error) => problems.push(Problem::new(
            "settings",
            error.to_string(),
            "Mend a copy, and put it in place with `fence-hook check-settings COPY --apply`.",
        )),
    }
    problems.extend(state_problems(&installation, server.account())?);
    let mut folders: Vec<HooksFolder> = Vec::new();
    if installation.record.per_project {
        notes.push(format!(
            "The hook is set on single projects. Test each with: {}",
            test_push::BY_HAND
        ));
    } else {
        folders = server.hooks_folders()?;
        problems.extend(coverage(server.as_ref(), state, &folders)?);
        problems.extend(prove(installation.record.forge, server.as_ref(), state));
    }
    let checked = counted(folders.len(), "hooks folder", "hooks folders");
    let verdict = match problems.len() {
        0 if folders.is_empty() => "No problem found in the settings and the marks.".to_owned(),
        0 => format!(
            "No problem found in {checked}. A push with a stale token was refused as FENCED."
        ),
        count => format!("{} found in {checked}.", counted(count, "problem", "problems")),
    };
    let json = json!({"ok": problems.is_empty(), "checked": folders.len(), "problems": problems, "notes": notes});
    let lines = problems.iter().map(|problem| format!("problem: {problem}"));
    let lines = lines.chain(notes.iter().map(|note| format!("note: {note}"))).chain([verdict]);
    Ok(Report::new(json, lines.collect()).failed_if(!problems.is_empty()))
}

/// Whatever would let a push go past the hook.
pub fn coverage(
    server: &dyn Server,
    state: &State,
    folders: &[HooksFolder],
) -> anyhow::Result<Vec<Problem>> {
    let mut problems = server.problems()?;
    problems.extend(
        with_progress("checking", folders).filter_map(|folder| folder.problem(state.root())),
    );
    Ok(problems)
}

pub fn prove(forge: Forge, server: &dyn Server, state: &State) -> Option<Problem> {
    let attempt = || {
        let scratch = test_push::scratch_folder(server.account(), state.root())?;
        test_push::prove(forge, server.account(), &server.test_repository(scratch.path())?)
    };
    let remedy = "Mend that and any other problem named here, then run the installer again.";
    attempt().err().map(|error| Problem::new("test push", format!("{error:#}"), remedy))
}

/// Asks each issuer about a grant that cannot exist. FENCED is the healthy answer.
pub fn issuer_problems(settings: &Settings) -> Vec<Problem> {
    let ask = |policy: &Policy| -> Result<(), Refusal> {
        let Some(client) = policy.client(CHECK_DEADLINE)? else { return Ok(()) };
        let proof = Proof::from([0_u8; 16]);
        client
            .check(&Check { token: Token::MAX, proof, floor: Some(0), marked: None, writes: None })
            .map(drop)
    };
    let mut seen: BTreeSet<(Option<String>, Option<PathBuf>)> = BTreeSet::new();
    let distinct = settings.all_policies().filter(|policy| {
        seen.insert((
            policy.issuer.as_ref().map(ToString::to_string),
            policy.issuer_key_file.clone(),
        ))
    });
    let problem = |refusal: Refusal| match refusal.code {
        Code::Fenced => None,
        Code::Denied => {
            Some(("Give the hook a key with the role `hook`, by --issuer-key-file.", refusal))
        }
        _ => Some(("Pushes that carry a token are UNAVAILABLE until it answers.", refusal)),
    };
    let refusals = distinct.filter_map(|policy| ask(&policy).err()).filter_map(problem);
    refusals.map(|(remedy, refusal)| Problem::new("issuer", refusal.cause, remedy)).collect()
}

fn state_problems(installation: &Installation, account: &Account) -> anyhow::Result<Vec<Problem>> {
    let state = &installation.state;
    let mut problems: Vec<Problem> = Vec::new();
    let mut note = |subject: &str, error: fence_common::marks::Error| {
        problems.push(Problem::new(subject, error.to_string(), error.remedy()));
    };
    let mut written: Vec<PathBuf> = vec![
        state.root().to_owned(),
        state.marks_root(),
        state.notes_folder(),
        decisions::file(state, 0),
    ];
    match Marks::open(&state.marks_root()) {
        Err(error) => note("marks", error),
        Ok(_) => {
            for repository in with_progress("reading marks", &installation.repositories(None)?) {
                written.push(state.marks_folder(repository));
                match super::export::marks_of(state, repository) {
                    Ok((_, damaged)) => {
                        damaged.into_iter().for_each(|error| note(&repository.name, error))
                    }
                    Err(error) => note(&repository.name, error),
                }
            }
        }
    }
    if let Some(path) = written.iter().find(|path| is_closed_to(account, path)) {
        problems.push(Problem::new(
            "state folder",
            format!(
                "the server's account (uid {}) cannot write to {}",
                account.uid,
                path.display()
            ),
            format!("Run: chown -R {}:{} {}", account.uid, account.gid, state.root().display()),
        ));
    }
    Ok(problems)
}

/// By the mode bits, since root's own access says nothing about the server's account.
fn is_closed_to(account: &Account, path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| {
        let write_bit = match (metadata.uid() == account.uid, metadata.gid() == account.gid) {
            (true, _) => 0o200,
            (false, true) => 0o020,
            (false, false) => 0o002,
        };
        account.uid != 0 && metadata.mode() & write_bit == 0
    })
}
