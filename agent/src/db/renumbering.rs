//! Recognises an applied migration whose file has been given another number, as happens after a
//! BEHIND. Taken for a new one, its SQL would run twice.

use fence_common::text::listed;
use fence_common::text::quoted;
use fence_common::{Holder, Refusal};

use super::applied::Applied;
use super::layout::{Migration, Migrations, Script};
use super::plan::Request;

const IF_IT_IS_NEW: &str = "If the file really is a new migration, give it a name of its own, and \
    add `/* new */` to its up and down scripts.";

/// A record that belongs under another version.
pub struct Move {
    pub from: i64,
    pub to: i64,
    pub old_name: String,
    pub new_name: String,
    /// Whether the file's SQL is no longer what was applied.
    is_edited: bool,
}

impl Move {
    pub fn describe(&self) -> String {
        format!("{} is now {}", self.old_name, self.new_name)
    }
}

/// A name without its number, its punctuation and its capitals.
fn title(name: &str) -> String {
    let rest = name.trim_start_matches(|c: char| c.is_ascii_digit());
    rest.replace(|c: char| !c.is_alphanumeric(), "").to_lowercase()
}

/// The words of a down script, without its lines of comment.
fn words(script: Option<&Script>) -> Vec<&str> {
    let lines = script.into_iter().flat_map(|script| script.sql.lines());
    let code = lines.filter(|line| !line.trim_start().starts_with("--"));
    code.flat_map(str::split_whitespace).collect()
}

/// A file is often edited while it is renamed. It is then known by two of three signs: `holder`
/// applied the record, the title is the same, and the down script is the same.
fn is_much_like(file: &Migration, record: &Applied, holder: &Holder) -> bool {
    let undoing = words(record.down.as_ref());
    let signs = [
        record.holder == holder.as_str(),
        title(&file.name) == title(&record.name),
        !undoing.is_empty() && undoing == words(file.down.as_ref()),
    ];
    signs.into_iter().filter(|sign| *sign).count() >= 2
}

/// A file is a record's if it has the same SQL, or is much like it.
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
        let has_left = in_its_place.is_none_or(|file| title(&file.name) != title(&record.name));
        let is_like_it = |(_, file, _): &(i64, &Migration, String)| {
            has_left && is_much_like(file, record, holder)
        };
        let found = strays.iter().position(has_its_sql).or(strays.iter().position(is_like_it));
        if let Some(position) = found {
            let (to, file, checksum) = strays.remove(position);
            let (old_name, new_name) = (record.name.clone(), file.name.clone());
            let is_edited = checksum != record.checksum;
            moves.push(Move { from: record.version, to, old_name, new_name, is_edited });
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

/// Refuses an edited file that this grant may not apply again. With its record moved, the next
/// command would be FENCED.
pub fn require_unedited(
    moves: &[Move],
    applied: &[Applied],
    request: &Request<'_>,
) -> Result<(), Refusal> {
    for record in applied.iter().filter(|record| request.may_change(record).is_err()) {
        if let Some(edited) = moves.iter().find(|one| one.from == record.version && one.is_edited) {
            let problem = format!(
                "it is applied as {}, by token {}, and has been edited since",
                edited.old_name, record.token
            );
            return Err(Refusal::invalid(&edited.new_name, problem).with_remedy(format!(
                "Nothing was changed. Put its up script back as it was applied, comments \
                 included, and run `git fence db migrate renumber`. Make any other change in a \
                 new migration. {IF_IT_IS_NEW}"
            )));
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
    Err(Refusal::invalid("migrations", problem).with_remedy(format!(
        "Nothing was changed, since its SQL would run twice. Run `git fence db migrate renumber`, \
         which moves the record and runs no SQL, and then this command again. If the database has \
         the newer number, bring your files up to date instead. {IF_IT_IS_NEW}"
    )))
}
