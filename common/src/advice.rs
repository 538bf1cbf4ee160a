//! The words of the commands that a refusal advises. Each must work when it is typed as it stands.

use std::collections::{BTreeMap, BTreeSet};

use crate::Resource;
use crate::limits::{RESOURCES_UNFOLDED, SEGMENTS_PER_GRANT};
use crate::text::printable;

/// `name` as one word of a shell command. A message cannot hold a control character or a byte that
/// is not UTF-8, so a name that has one is left to `printf` to spell.
pub fn shell_word(name: &[u8]) -> String {
    if let Ok(text) = str::from_utf8(name)
        && printable(text) == text
    {
        return shlex::try_quote(text).unwrap_or_default().into_owned();
    }
    let spell = |byte: &u8| match byte {
        b'/' | b'.' | b':' | b'_' => char::from(*byte).to_string(),
        _ if byte.is_ascii_alphanumeric() => char::from(*byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"$(printf '{}')\"", name.iter().map(spell).collect::<String>())
}

/// A path as a word of a git command, which means the same in any folder of a clone.
pub fn pathspec(path: &[u8]) -> String {
    let is_a_glob = path.iter().any(|byte| b"*?[\\".contains(byte));
    let is_magic = path.first().is_some_and(|byte| b"!^:".contains(byte));
    let start: &[u8] = if is_a_glob || is_magic { b":(top,literal)" } else { b":/" };
    shell_word(&[start, path].concat())
}

/// The size of a request, as [`SEGMENTS_PER_GRANT`] limits it.
pub fn segments<'a>(names: impl IntoIterator<Item = &'a Resource>) -> usize {
    names.into_iter().map(|name| name.lineage().count()).sum()
}

/// Resources that cover all of `wanted`. Where those are many, or too long for one grant, paths give
/// way to their folders, deepest first. Refs never do, since their folder is everybody's.
pub fn folded(wanted: Vec<Resource>) -> Vec<Resource> {
    if wanted.len() <= RESOURCES_UNFOLDED && segments(&wanted) <= SEGMENTS_PER_GRANT {
        return wanted;
    }
    let mut names: BTreeSet<Resource> = wanted.into_iter().collect();
    let mut size = segments(&names);
    let deepest = names.iter().map(|name| name.lineage().count()).max().unwrap_or(0);
    for depth in (0..deepest).rev() {
        let mut folders: BTreeMap<Resource, Vec<Resource>> = BTreeMap::new();
        for path in names.iter().filter(|name| !name.is_ref()) {
            if let Some(folder) = path.lineage().nth(depth) {
                folders
                    .entry(Resource::from_ref(folder.as_bytes()))
                    .or_default()
                    .push(path.clone());
            }
        }
        for (folder, inside) in folders {
            if (inside.len() > 1 && names.len() > RESOURCES_UNFOLDED) || size > SEGMENTS_PER_GRANT {
                size -= segments(&inside) - segments([&folder]);
                inside.iter().for_each(|path| _ = names.remove(path));
                names.insert(folder);
            }
        }
    }
    names.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_each_word_back_as_it_was() {
        for name in [&b"a b'c\"$(d)"[..], b"tab\there", b"-caf\xe9 100%\\", "é\u{202e}".as_bytes()]
        {
            let word = shell_word(name);
            assert_eq!(printable(&word), word);
            let script = format!("printf %s {word}");
            let said = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            assert_eq!(said.stdout, name, "{word}");
        }
    }

    #[test]
    fn many_paths_are_folded_no_further_than_needed() {
        let mut wanted: Vec<Resource> =
            (0..100).map(|n| format!("web/packages/{n}/a.lock").parse().unwrap()).collect();
        wanted.extend(["web/a.lock", "refs/heads/a", "refs/heads/b"].map(|n| n.parse().unwrap()));
        let names: Vec<String> = folded(wanted).iter().map(ToString::to_string).collect();
        assert_eq!(names, ["refs/heads/a", "refs/heads/b", "web/a.lock", "web/packages"]);
    }
}
