//! Marks the files at fault, in each CI service's own way.

use std::io::Write;

use anyhow::Context;
use fence_common::text::printable;
use fence_common::{Refusal, disk};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::job::{Service, is_in_actions};
use crate::git::WorkTree;

/// The name under which GitLab's examples expect a code quality report.
const REPORT: &str = "gl-code-quality-report.json";

struct Mark {
    is_an_error: bool,
    file: String,
    line: usize,
    text: String,
}

/// `changed` are the files that the work changes. GitLab's report is written even if it is empty.
pub fn leave(
    service: Service,
    tree: &WorkTree,
    changed: &[String],
    (refusal, warnings): (Option<&Refusal>, &[Refusal]),
    as_json: bool,
) -> anyhow::Result<()> {
    let errors = refusal.into_iter().flat_map(|refusal| marks_of(refusal, true, changed));
    let marks: Vec<Mark> =
        errors.chain(warnings.iter().flat_map(|it| marks_of(it, false, changed))).collect();
    match service {
        Service::Actions => {
            let commands: String = marks.iter().map(workflow_command).collect();
            // The runner reads both, and standard output may be promised to a program.
            let _ = match as_json {
                true => std::io::stderr().write_all(commands.as_bytes()),
                false => std::io::stdout().write_all(commands.as_bytes()),
            };
        }
        Service::Gitlab => {
            let report = serde_json::to_vec(&Vec::from_iter(marks.iter().map(finding)))?;
            disk::replace(&tree.top.join(REPORT), &report)
                .with_context(|| format!("cannot write {REPORT}"))?;
        }
    }
    Ok(())
}

/// One for each fault that it lists, on the file that the fault names first.
fn marks_of(refusal: &Refusal, is_an_error: bool, changed: &[String]) -> Vec<Mark> {
    let about = refusal.facts.resource.as_ref().map_or("", |resource| resource.as_str());
    let others = refusal.details.iter().filter_map(|detail| detail.strip_prefix("Also: "));
    let mark = |cause: &str| {
        // A migration may be a folder.
        let place = |file: &String| {
            let folder = file
                .rsplit_once('/')
                .map(|(folder, _)| folder)
                .filter(|folder| folder.len() > about.len());
            cause.find(file.as_str()).or_else(|| cause.find(&format!("{} ", folder?)))
        };
        let named = changed
            .iter()
            .filter_map(|file| Some((place(file)?, file)))
            .min()
            .map(|(_, file)| file);
        let inside = || {
            changed
                .iter()
                .find(|file| file.strip_prefix(about).is_some_and(|it| it.starts_with('/')))
        };
        let file = named.or_else(inside).map_or(about, String::as_str).to_owned();
        let line = cause
            .strip_prefix(&format!("{file}, line "))
            .and_then(|rest| rest.split(':').next()?.parse().ok());
        let text = format!(
            "{}. {}",
            cause.trim_end_matches('.'),
            refusal.remedy.as_deref().unwrap_or_default()
        );
        Mark {
            is_an_error,
            file,
            line: line.unwrap_or(1),
            text: printable(text.trim_end()).into_owned(),
        }
    };
    [refusal.cause.as_str()].into_iter().chain(others).map(mark).collect()
}

fn workflow_command(Mark { is_an_error, file, line, text }: &Mark) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let file = data(file).replace(':', "%3A").replace(',', "%2C");
    let level = if *is_an_error { "error" } else { "warning" };
    format!("::{level} file={},line={line},title=git-fence::{}\n", printable(&file), data(text))
}

fn finding(Mark { is_an_error, file, line, text }: &Mark) -> serde_json::Value {
    json!({
        "description": text,
        "check_name": "git-fence",
        "fingerprint": hex::encode(Sha256::digest(format!("{file} {text}"))),
        "severity": if *is_an_error { "blocker" } else { "minor" },
        "location": {"path": file, "lines": {"begin": line}},
    })
}

/// A runner of Actions obeys any line that starts with `::`, or that has `##[` in it. Our lines quote the
/// names of files and authors, so under one those signs are spelt as escapes.
pub fn inert(text: String) -> String {
    if !is_in_actions() {
        return text;
    }
    let line = |line: &str| {
        if line.trim_start().starts_with("::") {
            line.replacen(':', "\\u003a", 1)
        } else {
            line.to_owned()
        }
    };
    text.split_inclusive('\n').map(line).collect::<String>().replace("##[", "##\\u005b")
}
