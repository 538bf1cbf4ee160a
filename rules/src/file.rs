//! The rules file, `.git-fence.toml`, by which a team owns its rules.
//!
//! It names no issuer and no key, because a clone must not be able to send a key elsewhere.

use std::path::Path;

use anyhow::Context;
use fence_common::limits::{GUARDED_PATHS, RULES_FILE_BYTES};
use fence_common::text::place_in;
use gix::ObjectId;
use gix::objs::tree::EntryKind;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;

use crate::migrations::Rule;
use crate::patterns::{Age, PathPattern, RefGlob};
use crate::repo::Repository;
use crate::rules::Rules;

/// Its name, at the top of the repository.
pub const NAME: &str = ".git-fence.toml";
/// The newest version. Version 1 is read too, and keeps its meaning.
const VERSION: i64 = 2;

/// A list of paths that remembers where in its file it stands.
pub type PathList = Option<Spanned<Vec<PathPattern>>>;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
struct File {
    version: Option<i64>,
    #[serde(default)]
    guard_ref: Vec<RefGlob>,
    guard_path: PathList,
    guard_numbers: PathList,
    guard_serial: PathList,
    #[serde(default)]
    trunk: Vec<RefGlob>,
    #[serde(default)]
    guard_history: bool,
    idle_after: Option<Age>,
    never_rivals: Option<Spanned<Vec<RefGlob>>>,
    #[serde(default)]
    migrations: Vec<Spanned<Rule>>,
}

/// What a commit has for a rules file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found {
    /// It has none.
    Nothing,
    /// It has these rules.
    Sound(Rules),
    /// It has a mistake, which this names with its line.
    Broken(String),
}

/// Reads a TOML file whose format has a `version`. An error names `path` and the line.
pub fn parse_toml<T: DeserializeOwned>(text: &str, path: &Path, version: i64) -> Result<T, String> {
    toml::from_str(text).map_err(|error: toml::de::Error| {
        // A newer file is likely to have keys that we do not know, and they are not the problem.
        let found =
            text.parse::<toml::Table>().ok().and_then(|table| table.get("version")?.as_integer());
        match require_version(found, path, version) {
            Err(newer) if found > Some(version) => newer,
            _ => {
                let offset = error.span().map_or(0, |span| span.start);
                let (place, problem) = (place_in(path, text, offset), error.message().trim());
                match problem.starts_with("unknown field") && problem.contains("`frozen-for`") {
                    true => format!("{place}: {problem}; any other key must stand above the first [[migrations]]"),
                    false => format!("{place}: {problem}"),
                }
            }
        }
    })
}

/// Without a version, a file that was emptied by accident would switch every rule off.
pub fn require_version(found: Option<i64>, path: &Path, version: i64) -> Result<(), String> {
    match found {
        Some(found) if found == version => Ok(()),
        Some(newer) if newer > version => {
            Err(format!("{} is in format {newer}; upgrade git-fence to read it", path.display()))
        }
        _ => Err(format!(
            "{}: the file must start with `version = {version}`",
            place_in(path, "", 0)
        )),
    }
}

/// The offset and the fault of the first list that is over the limit.
pub fn require_few_paths(lists: [&PathList; 3]) -> Result<(), (usize, String)> {
    match lists.into_iter().flatten().find(|list| list.get_ref().len() > GUARDED_PATHS) {
        Some(list) => {
            Err((list.span().start, format!("at most {GUARDED_PATHS} paths can be guarded")))
        }
        None => Ok(()),
    }
}

/// Reads the rules file. An error names the line.
pub fn parse(content: &[u8]) -> Result<Rules, String> {
    if content.len() > RULES_FILE_BYTES {
        return Err(too_large());
    }
    let text = str::from_utf8(content)
        .map_err(|_| format!("{NAME} is not UTF-8; save it in that encoding"))?;
    let path = Path::new(NAME);
    let file: File = parse_toml(text, path, VERSION)?;
    if file.version != Some(1) {
        require_version(file.version, path, VERSION)?;
    } else if let Some(list) = &file.never_rivals {
        let place = place_in(path, text, list.span().start);
        return Err(format!("{place}: `never-rivals` needs `version = 2`"));
    }
    let mut patterns: usize = 0;
    for rule in &file.migrations {
        patterns += rule.get_ref().patterns().len();
        let mistake = match file.version {
            Some(1) => Some("`[[migrations]]` needs `version = 2`".into()),
            _ if patterns > GUARDED_PATHS => {
                Some(format!("at most {GUARDED_PATHS} paths can be guarded"))
            }
            _ => rule.get_ref().mistake(),
        };
        if let Some(mistake) = mistake {
            return Err(format!("{}: {mistake}", place_in(path, text, rule.span().start)));
        }
    }
    require_few_paths([&file.guard_path, &file.guard_numbers, &file.guard_serial])
        .map_err(|(offset, problem)| format!("{}: {problem}", place_in(path, text, offset)))?;
    let paths = |list: PathList| list.map(Spanned::into_inner).unwrap_or_default();
    Ok(Rules {
        guard_ref: file.guard_ref,
        guard_path: paths(file.guard_path),
        guard_numbers: paths(file.guard_numbers),
        guard_serial: paths(file.guard_serial),
        trunk: file.trunk,
        guard_history: file.guard_history,
        idle_after: file.idle_after,
        never_rivals: file.never_rivals.map(Spanned::into_inner).unwrap_or_default(),
        migrations: file.migrations.into_iter().map(Spanned::into_inner).collect(),
        is_version_2: file.version == Some(2),
    })
}

fn too_large() -> String {
    format!("{NAME} is over the limit of {RULES_FILE_BYTES} bytes")
}

/// Reads the rules file of a commit.
pub fn read(repository: &Repository, commit: Option<ObjectId>) -> anyhow::Result<Found> {
    let Some(entry) = repository.entry(commit, NAME.into())? else { return Ok(Found::Nothing) };
    if !matches!(entry.kind, EntryKind::Blob | EntryKind::BlobExecutable) {
        return Ok(Found::Broken(format!("{NAME} must be a plain file, not a link or a folder")));
    }
    let content = repository.objects()?.blob_if_there(entry.id, RULES_FILE_BYTES)?;
    Ok(match content.with_context(|| format!("object {} is missing", entry.id))? {
        Some(content) => parse(&content).map_or_else(Found::Broken, Found::Sound),
        None => Found::Broken(too_large()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = "# Ours.\nversion = 1\n\nguard-path = [\n  \"db/migrations\", # turns\n  \"**/a.lock\",\n]\n\
                          guard-numbers = [\"db/migrations/\"]\nidle-after = \"2d\"\n";

    #[test]
    fn it_reads_the_same_whatever_saved_it() {
        let rules = parse(SAMPLE.as_bytes()).unwrap();
        assert_eq!(rules.guard_path[1].to_string(), "**/a.lock");
        assert_eq!(rules.guard_numbers[0], rules.guard_path[0]);
        assert_eq!(rules.idle_after().as_secs(), 2 * 24 * 3600);
        let windows = SAMPLE.replace('\n', "\r\n");
        for text in [format!("\u{feff}{windows}"), windows, format!("\n\n{SAMPLE}\n\n")] {
            assert_eq!(parse(text.as_bytes()).unwrap(), rules);
        }
    }

    #[test]
    fn each_mistake_is_named_with_its_line() {
        let many = format!("version = 1\n\nguard-serial = {:?}", vec!["a"; GUARDED_PATHS + 1]);
        for (content, expected) in [
            (
                &b"\xef\xbb\xbfversion = 1\r\n\r\nGuard-Path = []\r\n"[..],
                "line 3: unknown field `Guard-Path`",
            ),
            (b"version = 1\nissuer = \"http://example.com\"\n", "line 2: unknown field `issuer`"),
            (
                b"version = 1\nguard-path = [\n\"db\",\n\"../x\"]\n",
                "line 4: \"../x\" cannot be guarded",
            ),
            (b"version = 1\nguard-numbers = \"db\"\n", "line 2: invalid type"),
            (b"version = 1\nidle-after = \"soon\"\n", "line 2: \"soon\" is no span of time"),
            (b"version = 1\n<<<<<<< HEAD\n", "line 2"),
            (b"version = 1\nnever-rivals = []\n", "line 2: `never-rivals` needs `version = 2`"),
            (
                b"version = 1\n[[migrations]]\ntool = 'goose'\npath = 'db'\n",
                "line 2: `[[migrations]]` needs",
            ),
            (
                b"version = 2\n[[migrations]]\ntool = 'gose'\npath = 'db'\n",
                "line 3: \"gose\" is no tool; give one of django",
            ),
            (
                b"version = 2\n[[migrations]]\ntool = 'goose'\npath = '../db'\n",
                "line 4: \"../db\" cannot be guarded",
            ),
            (
                b"version = 2\n[[migrations]]\ntool = 'goose'\npath = []\n",
                "line 2: `path` names no folder",
            ),
            (b"version = 2\n[[migrations]]\ntool = 'goose'\n", "line 2: missing field `path`"),
            (
                b"version = 2\n[[migrations]]\ntool = 'django'\npath = 'a'\norder = 'any'\n",
                "`order` means nothing to django",
            ),
            (
                b"version = 2\n[[migrations]]\ntool = 'goose'\npath = 'a'\nfrozen-for = 'all'\n",
                "line 5: unknown variant `all`",
            ),
            (
                b"version = 2\n[[migrations]]\ntool = 'goose'\npath = 'a'\ntrunk = []\n",
                "must stand above the first [[migrations]]",
            ),
            (b"version = 3\nnew-key = 1\n", "format 3; upgrade"),
            (b"version = 3\n", "format 3; upgrade"),
            (b"", "line 1: the file must start with `version = 2`"),
            (b"\xff\xfev\0", "is not UTF-8"),
            (many.as_bytes(), "line 3: at most 64"),
            (&[b'#'; RULES_FILE_BYTES + 1], "over the limit"),
        ] {
            let problem = parse(content).unwrap_err();
            assert!(problem.starts_with(NAME) && problem.contains(expected), "{problem}");
        }
    }
}
