//! Recognises an applied migration whose file has been given another number, as happens after a
//! BEHIND. Taken for a new one, its SQL would run twice.

use fence_common::text::listed;
use fence_common::text::quoted;
use fence_common::{Holder, Refusal};

use super::applied::Applied;
use super::layout::{Migration, Migrations};

/// A record that belongs under another version.
pub struct Move {
    pub from: i64,
    pub to: i64,
    pub old_name: String,
    pub new_name: String,
}

impl Move {
    pub fn describe(&self) -> String {
        format!("{} is now {}", self.old_name, self.new_name)
    }
}

/// A name without its number.
fn title(name: &str) -> &str {
    name.trim_start_matches(|c: char| c.is_ascii_digit())
}

/// A file is a record's if it has the same SQL. For what `holder` applied itself the same title is
/// enough, since a file is often edited while it is renamed.
pub fn find(files: &Migrations, applied: &[Applied], holder: &Holder) -> Vec<Move> {
    let record_at = |version: i64| applied.iter().find(|record| record.version == version);
    let mut strays: Vec<(i64, &Migration, String)> =
        files.iter().map(|(version, file)| (*version, file, file.checksum())).collect();
    strays.retain(|(version, file, checksum)| {
        record_at(*version)
            .is_none_or(|record| record.checksum != *checksum && record.name != file.name)
    });
    let mut moves: Vec<Move> = Vec::new();
    for record in applied {
        let in_its_place = files.get(&record.version);
        if in_its_place.is_some_and(|file| file.checksum() == record.checksum) {
            continue;
        }
        let has_its_sql = |(_, file, checksum): &(i64, &Migration, String)| {
            *checksum == record.checksum && !file.up.sql.trim().is_empty()
        };
        let has_its_title = |(_, file, _): &(i64, &Migration, String)| {
            record.holder == holder.as_str()
                && in_its_place.is_none_or(|file| title(&file.name) != title(&record.name))
                && title(&file.name) == title(&record.name)
        };
        let found = strays.iter().position(has_its_sql).or(strays.iter().position(has_its_title));
        if let Some(position) = found {
            let (to, file, _) = strays.remove(position);
            let (old_name, new_name) = (record.name.clone(), file.name.clone());
            moves.push(Move { from: record.version, to, old_name, new_name });
        }
    }
    moves
}

/// Refuses a move to a version that another record will still have.
pub fn require_room(moves: &[Move], applied: &[Applied]) -> Result<(), Refusal> {
    let stays = |record: &&Applied| moves.iter().all(|other| other.from != record.version);
    for Applied { version, name, holder, .. } in applied.iter().filter(stays) {
        if let Some(blocked) = moves.iter().find(|candidate| candidate.to == *version) {
            let problem = format!(
                "it is applied as {}, and {} has applied {name} under its new number",
                blocked.old_name,
                quoted(holder)
            );
            return Err(Refusal::invalid(&blocked.new_name, problem).with_remedy(
                "Nothing was changed. Give it a number that `git fence show` lists nowhere, then \
                 run `git fence db migrate renumber`.",
            ));
        }
    }
    Ok(())
}

/// For a command that would take the renumbered files for new ones.
pub fn require_none(moves: &[Move]) -> Result<(), Refusal> {
    if moves.is_empty() {
        return Ok(());
    }
    let described: Vec<String> = moves.iter().map(Move::describe).collect();
    let problem = format!("what is applied has been renumbered: {}", listed(&described, 10));
    Err(Refusal::invalid("migrations", problem).with_remedy(
        "Nothing was changed, since its SQL would run twice. Run `git fence db migrate renumber`, \
         which moves the record and runs no SQL, and then this command again. If the database has \
         the newer number, bring your files up to date instead. If the file really is a new \
         migration, give it a name and a comment of its own.",
    ))
}
