//! What `install` and `doctor` look for, apart from their test with a stale token.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use fence_common::limits::CHECK_DEADLINE;
use fence_common::marks::{Error, FORMAT_FILE, Mark, Marks};
use fence_common::wire::Check;
use fence_common::{Code, Proof, Refusal, Timestamp, Token};

use super::export::marks_of;
use super::location::Installation;
use crate::install::hooks_folder::HooksFolder;
use crate::install::problem::{Problem, quoted};
use crate::install::progress::with_progress;
use crate::install::pushers::{self, Pushers};
use crate::install::server::{Census, Server};
use crate::settings::{Policy, Settings};
use crate::state::{Repository, State, decisions};

/// Whatever would let a push go past the hook.
pub fn coverage(
    server: &dyn Server,
    state: &State,
    folders: &[HooksFolder],
) -> anyhow::Result<Vec<Problem>> {
    let mut problems = server.problems()?;
    problems.extend(server.account().old_git());
    problems.extend(vanished_repositories(&server.census()?, state));
    problems.extend(
        with_progress("checking", folders).filter_map(|folder| folder.problem(state.root())),
    );
    Ok(problems)
}

/// Marks show that a server is not new, so finding none of its repositories is a fault.
pub fn vanished_repositories(census: &Census, state: &State) -> Option<Problem> {
    if !census.repositories.is_empty() {
        return None;
    }
    let has_marks =
        |known: &Repository| marks_of(state, known).is_ok_and(|(marks, _)| !marks.is_empty());
    let known = state.recorded_repositories().ok()?.into_iter().find(has_marks)?;
    Some(Problem::new(
        "repositories",
        format!("there are {census}, though {} has marks", known.name),
        format!(
            "Mount their volume, or mend the server's configuration. If they have all been \
             deleted, run: fence-hook prune --state {} --missing-repositories --older-than 0s",
            quoted(state.root())
        ),
    ))
}

/// The projects that got this installation's hook from `--project-tar`.
pub fn fenced_projects(server: &dyn Server, state: &State) -> anyhow::Result<Vec<HooksFolder>> {
    let mut folders = server.project_folders()?;
    folders.retain(|folder| folder.installed().is_some_and(|stub| stub.state == state.root()));
    Ok(folders)
}

/// Asks each issuer about a grant that cannot exist. FENCED is the healthy answer, and the issuer
/// does not count this one as a stale write.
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

/// Marks that cannot be read, and marks that no grant can ever pass.
pub fn mark_problems(installation: &Installation) -> anyhow::Result<Vec<Problem>> {
    let state = &installation.state;
    let unreadable =
        |subject: &str, error: &Error| Problem::new(subject, error.to_string(), error.remedy());
    if let Err(error) = Marks::open(&state.marks_root()) {
        return Ok(vec![unreadable("marks", &error)]);
    }
    let mut problems: Vec<Problem> = Vec::new();
    for repository in with_progress("reading marks", &installation.repositories(None)?) {
        let (marks, errors) = marks_of(state, repository).unwrap_or_else(|e| (vec![], vec![e]));
        problems.extend(errors.iter().map(|error| unreadable(&repository.name, error)));
        let wild = marks.iter().filter(|mark| mark.token.is_out_of_reach(Timestamp::now()));
        problems.extend(wild.map(|mark| wild_mark(state, repository, mark)));
    }
    Ok(problems)
}

fn wild_mark(state: &State, repository: &Repository, mark: &Mark) -> Problem {
    let mut reset = format!("fence-hook reset --state {}", quoted(state.root()));
    if let Some(id) = &repository.id {
        reset.push_str(&format!(" --repository {id}"));
    }
    Problem::new(
        &repository.name,
        format!(
            "the mark of {} is {}, which no issuer will reach, so every real token is FENCED there",
            mark.resource, mark.token
        ),
        format!(
            "With the last real token for N, run: {reset} --to N -- {}",
            quoted(mark.resource.as_str().as_ref())
        ),
    )
}

/// Every push with a token is UNAVAILABLE if the hook cannot write its notes and marks.
pub fn closed_state(state: &State, pushers: Pushers) -> Option<Problem> {
    let mut written: Vec<PathBuf> = vec![
        state.root().to_owned(),
        state.marks_root(),
        state.marks_root().join(FORMAT_FILE),
        state.records_folder(),
        state.notes_folder(),
        decisions::file(state, 0),
    ];
    for repository in state.recorded_repositories().unwrap_or_default() {
        let marks = state.marks_folder(&repository);
        written.extend([marks.join(FORMAT_FILE), marks, state.notes_folder_of(&repository)]);
    }
    let path = written.iter().find(|path| !pushers.can(pushers::WRITE, path))?;
    Some(Problem::new(
        "state folder",
        format!("{} cannot write to {}", pushers.described(), path.display()),
        format!("Run: {}", pushers.how_to_open(state.root())),
    ))
}

/// In a repository that a group shares, the hook runs as whoever pushes.
pub fn closed_program(program: &Path, pushers: Pushers) -> Option<Problem> {
    if !pushers.is_a_group {
        return None;
    }
    let obstacle = pushers.obstacle(pushers::ENTER, program)?;
    Some(Problem::new(
        "program",
        format!(
            "others push to this repository, and {} keeps them from running the hook",
            obstacle.display()
        ),
        "Install with a --prefix that they can reach.",
    ))
}
