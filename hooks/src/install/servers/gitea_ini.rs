//! Gitea's `app.ini`. We read a few keys and add one, and leave every other byte alone: a general
//! INI library would have to understand the whole of Gitea's dialect to write the file back.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use fence_common::disk;

/// The section that the forge copies into its git's settings when it starts.
pub const GIT_SECTION: &str = "git.config";
const TEMPLATE_KEY: &str = "init.templateDir";
/// How many `%(KEY)s` in one value are replaced, so that a circle of them ends.
const REFERENCES: usize = 99;

pub struct AppIni {
    path: PathBuf,
    text: String,
}

/// A `KEY = value` line, without quotes or a trailing comment.
fn entry(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once(['=', ':'])?;
    let value = value.trim();
    let quoted = ["\"\"\"", "\"", "`", "'"]
        .into_iter()
        .find_map(|quote| Some(value.strip_prefix(quote)?.split_once(quote)?.0));
    let key = key.trim().trim_matches(['"', '`']).trim();
    Some((key, quoted.or_else(|| value.split(['#', ';']).next().map(str::trim))?))
}

impl AppIni {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let text = disk::read_text(path).map_err(anyhow::Error::msg)?;
        Ok(Self { path: path.canonicalize()?, text })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The value of `key`, with each `%(KEY)s` in it replaced by that key of the same section, or
    /// else of the section before any heading, whose name is "".
    pub fn get(&self, section: &str, key: &str) -> anyhow::Result<Option<String>> {
        let Some(mut value) = self.written(section, key).map(str::to_owned) else {
            return Ok(None);
        };
        for _ in 0..REFERENCES {
            let Some((before, rest)) = value.split_once("%(") else { return Ok(Some(value)) };
            let Some((name, after)) = rest.split_once(")s") else { return Ok(Some(value)) };
            let nearby = if name == key { None } else { self.written(section, name) };
            let Some(meaning) = nearby.or_else(|| self.written("", name)) else {
                bail!(
                    "{key} in {} refers to {name}, which the file does not set; write the value out",
                    self.path.display()
                );
            };
            value = format!("{before}{meaning}{after}");
        }
        bail!("{key} in {} refers to itself; write the value out", self.path.display())
    }

    /// The last value of `key`. The forge heeds letter case in its own keys, and git does not.
    fn written(&self, section: &str, key: &str) -> Option<&str> {
        let mut current = "";
        let mut found: Option<&str> = None;
        for line in self.text.lines().map(str::trim) {
            if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
                current = if name == "DEFAULT" { "" } else { name };
            } else if let Some((name, value)) = entry(line)
                && current == section
                && (name == key || section == GIT_SECTION && name.eq_ignore_ascii_case(key))
            {
                found = Some(value);
            }
        }
        found.filter(|value| !value.is_empty())
    }

    pub fn template(&self) -> anyhow::Result<Option<PathBuf>> {
        Ok(self.get(GIT_SECTION, TEMPLATE_KEY)?.map(PathBuf::from))
    }

    /// Gitea merges sections of one name, so appending works even if there is one already.
    pub fn add_template(&self, folder: &Path) -> anyhow::Result<()> {
        let lines = format!("\n[{GIT_SECTION}]\n{TEMPLATE_KEY} = `{}`\n", folder.display());
        let file = std::fs::OpenOptions::new().append(true).open(&self.path);
        file.and_then(|mut file| file.write_all(lines.as_bytes())).with_context(|| {
            format!(
                "run this as root, or add these lines to {} yourself:\n{lines}",
                self.path.display()
            )
        })
    }

    pub fn remove_template(&self) -> anyhow::Result<()> {
        let is_ours = |line: &&str| entry(line).is_some_and(|(key, _)| key == TEMPLATE_KEY);
        let rest: String = self.text.split_inclusive('\n').filter(|line| !is_ours(line)).collect();
        let rest = rest.strip_suffix(&format!("\n[{GIT_SECTION}]\n")).unwrap_or(&rest);
        Ok(disk::replace_after(&self.path, rest.as_bytes(), &self.path.metadata()?, 0o777)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_gitea_reads_them() {
        let text = "WORK_PATH = /a ; home\r\n;ROOT = /no\n[repository]\n; ROOT = /no\nROOT=`/b#c`\n\
                    [server]\nAPP_DATA_PATH = ; data\n[git]\n\"HOME_PATH\" = \"/d e\"\n";
        let ini = AppIni { path: PathBuf::new(), text: text.into() };
        let get = |section, key| ini.get(section, key).unwrap();
        assert_eq!(get("", "WORK_PATH").unwrap(), "/a");
        assert_eq!(get("repository", "ROOT").unwrap(), "/b#c");
        assert_eq!(get("server", "APP_DATA_PATH"), None);
        assert_eq!(get("git", "HOME_PATH").unwrap(), "/d e");
    }

    #[test]
    fn references_are_followed_or_named() {
        let text = "TOP = /a\nB = no\n[x]\nB: %(TOP)s/b\nC = %(B)s/c\nc = no\nD = %(GONE)s\n\
                    E = %(F)s\nF = %(E)s\n";
        let ini = AppIni { path: PathBuf::new(), text: text.into() };
        assert_eq!(ini.get("x", "C").unwrap().unwrap(), "/a/b/c");
        assert!(ini.get("x", "D").unwrap_err().to_string().contains("refers to GONE"));
        assert!(ini.get("x", "E").is_err());
    }
}
