//! What to run, given the files and what is applied. All of it is settled before anything runs.

use fence_common::text::quoted;
use fence_common::{Code, Refusal, Token};

use super::applied::Applied;
use super::layout::{Migration, Migrations, Script};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Action {
    /// Apply what is not applied yet
    Up,
    /// Roll back the latest version
    Down,
    /// Roll back the latest version and apply it again
    Redo,
    /// Record versions as applied, and run nothing
    Baseline,
    /// Move the records of applied files that have been given other numbers, and run nothing
    Renumber,
}

pub struct Request<'a> {
    pub action: Action,
    pub version: Option<i64>,
    pub adopt: &'a [i64],
    pub token: Token,
    pub widened_from: &'a [Token],
}

impl Request<'_> {
    fn has_applied(&self, applied: &Applied) -> bool {
        self.widened_from.iter().chain([&self.token]).any(|token| token.get() == applied.token)
    }

    pub fn may_change(&self, applied: &Applied) -> Result<(), Refusal> {
        if self.has_applied(applied) || self.adopt.contains(&applied.version) {
            Ok(())
        } else {
            Err(anothers(self, applied, ""))
        }
    }
}

#[derive(Clone, Debug)]
pub struct Step {
    pub version: i64,
    pub name: String,
    /// `None` runs nothing.
    pub script: Option<Script>,
    /// The checksum and the down script to record. `None` for a rollback, which removes the record.
    pub record: Option<(String, Option<String>)>,
}

impl Step {
    fn up(version: i64, migration: &Migration) -> Self {
        let record = Some((migration.checksum(), migration.down.as_ref().map(Script::to_stored)));
        Self { version, name: migration.name.clone(), script: Some(migration.up.clone()), record }
    }

    pub fn describe(&self) -> String {
        let verb = match (&self.script, &self.record) {
            (None, _) => "recorded",
            (_, Some(_)) => "applied",
            (_, None) => "rolled back",
        };
        format!("{verb} {}", self.name)
    }
}

/// Each unit is to commit or roll back as one.
pub fn units(
    request: &Request<'_>,
    files: &Migrations,
    applied: &[Applied],
) -> Result<Vec<Vec<Step>>, Refusal> {
    let find = |version: i64| applied.iter().find(|applied| applied.version == version);
    let file = |version: i64| {
        files
            .get(&version)
            .ok_or_else(|| Refusal::invalid("version", format!("no file has version {version}")))
    };
    let target = || match request.version {
        Some(version) => find(version)
            .ok_or_else(|| Refusal::invalid("version", format!("{version} is not applied"))),
        None => applied.last().ok_or_else(|| Refusal::invalid("version", "none is applied")),
    };
    match request.action {
        Action::Up | Action::Baseline => {
            let is_up = request.action == Action::Up;
            request.version.map(file).transpose()?;
            for applied in applied {
                if applied.is_dirty {
                    request.may_change(applied)?;
                }
                if is_up || !applied.is_dirty {
                    require_unchanged(request, applied, files.get(&applied.version))?;
                }
            }
            let wanted = files.range(..=request.version.unwrap_or(i64::MAX));
            let pending = wanted
                .filter(|(version, _)| find(**version).is_none_or(|applied| applied.is_dirty));
            let steps = pending.map(|(version, migration)| Step::up(*version, migration));
            Ok(steps
                .map(|step| vec![Step { script: if is_up { step.script } else { None }, ..step }])
                .collect())
        }
        Action::Renumber => Ok(Vec::new()),
        Action::Down => {
            let lowest = target()?.version;
            let newest_first = applied.iter().rev().take_while(|applied| applied.version >= lowest);
            newest_first.map(|applied| Ok(vec![down(request, applied, files)?])).collect()
        }
        Action::Redo => {
            let applied = target()?;
            Ok(vec![vec![
                down(request, applied, files)?,
                Step::up(applied.version, file(applied.version)?),
            ]])
        }
    }
}

/// It names no way round: `--adopt` is for someone who has read the docs and means it.
fn anothers(request: &Request<'_>, applied: &Applied, how: &str) -> Refusal {
    let Applied { name, holder, token, at, .. } = applied;
    let holder = quoted(holder);
    let cause = format!(
        "your token {} did not apply {name}: {holder} did{how}, with token {token} at {at}",
        request.token
    );
    Refusal::new(Code::Fenced, cause)
}

fn require_unchanged(
    request: &Request<'_>,
    applied: &Applied,
    file: Option<&Migration>,
) -> Result<(), Refusal> {
    let version = applied.version;
    if applied.is_dirty {
        let problem = "it was begun outside a transaction, and did not finish";
        return Err(Refusal::invalid(&applied.name, problem).with_remedy(format!(
            "See what it left, and mend the file. Make its down script undo just what is left, and \
             run `git fence db migrate redo {version}`. Or finish it by hand, and run `git fence \
             db migrate baseline {version}`."
        )));
    }
    match file.filter(|file| file.checksum() != applied.checksum) {
        None => Ok(()),
        Some(_) if !request.has_applied(applied) => {
            Err(anothers(request, applied, ", with other content than your file has"))
        }
        Some(file) => Err(Refusal::invalid(&file.up.file, "it has changed since you applied it")
            .with_remedy(format!(
                "To apply it as it is now, run `git fence db migrate redo {version}`."
            ))),
    }
}

fn down(request: &Request<'_>, applied: &Applied, files: &Migrations) -> Result<Step, Refusal> {
    request.may_change(applied)?;
    let script = match files.get(&applied.version) {
        Some(file) if file.checksum() == applied.checksum => file.down.clone(),
        // Only whoever has seen what an unfinished version left can say how to undo it.
        Some(file) if file.name == applied.name && (applied.is_dirty || applied.down.is_none()) => {
            file.down.clone().or_else(|| applied.down.clone())
        }
        // A file with other content says how to undo something else.
        _ => applied.down.clone(),
    };
    let missing = || {
        let remedy = format!(
            "Nothing was changed. Add {}.down.sql, or a `-- migrate:down` part.",
            applied.name
        );
        Refusal::invalid(&applied.name, "it has no down script").with_remedy(remedy)
    };
    Ok(Step {
        version: applied.version,
        name: applied.name.clone(),
        script: Some(script.ok_or_else(missing)?),
        record: None,
    })
}
