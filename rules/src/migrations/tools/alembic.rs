//! Alembic: each module gives its `revision` and its `down_revision`. File names mean nothing.

use std::collections::BTreeMap;
use std::rc::Rc;

use gix::bstr::ByteSlice;

use crate::migrations::discover::Sample;
use crate::migrations::folder::{Folder, Reach};
use crate::migrations::python::{self, Scope, Value};
use crate::migrations::sequence::{Link, Migration, Node, Trouble, last_segment, parent_of};
use crate::repo::Entry;

const NO_REVISION: &str = "sets no revision";

struct Revision {
    node: Node,
    labels: Vec<String>,
    /// What is computed, although the id is not.
    computed: Option<&'static str>,
}

/// `None`, a string, or some strings.
fn strings(value: Option<&Value>) -> Option<Vec<Link>> {
    let link = |value: &Value| match value {
        Value::Text(id, at) => Some(Link { id: id.clone(), at: at.clone() }),
        _ => None,
    };
    match value {
        None | Some(Value::Nothing(_)) => Some(Vec::new()),
        Some(Value::List(items, _)) => items.iter().map(link).collect(),
        Some(other) => Some(vec![link(other)?]),
    }
}

fn parse(text: &[u8]) -> Result<Revision, String> {
    let names = ["revision", "down_revision", "depends_on", "branch_labels"];
    let [revision, down, depends_on, labels] = python::read(text, Scope::Module, names)?.values;
    let id = match revision {
        Some(Value::Text(id, at)) => Link { id, at },
        Some(_) => return Err("computes its revision".into()),
        None => return Err(NO_REVISION.into()),
    };
    let parents = down.as_ref().and_then(|down| strings(Some(down)));
    let (needs, labels) = (strings(depends_on.as_ref()), strings(labels.as_ref()));
    let computed = match (&parents, &labels) {
        (None, _) => Some("down_revision"),
        (_, None) => Some("branch_labels"),
        _ => None,
    };
    let vacancy = match down {
        Some(Value::Nothing(at)) => Some((at, "\"".to_owned(), "\"")),
        _ => None,
    };
    let (parents, needs) = (parents.unwrap_or_default(), needs.unwrap_or_default());
    let labels = labels.into_iter().flatten().map(|label| label.id).collect();
    Ok(Revision { node: Node { id, parents, needs, vacancy, ..Node::default() }, labels, computed })
}

/// Whether a file of settings turns `recursive_version_locations` on.
struct IsRecursive(bool);

fn is_recursive(folder: &Folder<'_>) -> anyhow::Result<bool> {
    let parse = |text: &[u8]| {
        let mut values =
            text.lines().filter_map(|line| line.strip_prefix(b"recursive_version_locations"));
        Ok(IsRecursive(values.any(|value| value.contains_str("true"))))
    };
    let mut above = folder.stored_at.as_str();
    while !above.is_empty() {
        above = parent_of(above);
        for name in ["alembic.ini", "pyproject.toml"] {
            if let Some(file) = folder.elsewhere(&format!("{above}/{name}"))?
                && let Ok(IsRecursive(true)) = *folder.parsed(file, parse)?
            {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

pub(super) fn read(folders: &[Folder<'_>]) -> anyhow::Result<Vec<Rc<Migration>>> {
    let mut migrations: Vec<Rc<Migration>> = Vec::new();
    for folder in folders {
        let reach = if is_recursive(folder)? { Reach::Beneath } else { Reach::Top };
        migrations.extend(folder.each(reach, "", |file, entry| read_one(folder, file, entry))?);
    }
    resolve_needs(&mut migrations);
    Ok(migrations)
}

fn read_one(folder: &Folder<'_>, file: &str, entry: Entry) -> anyhow::Result<Option<Migration>> {
    let name = last_segment(file);
    if !name.ends_with(".py") || name.starts_with("__init__") || name.starts_with(".#") {
        return Ok(None);
    }
    let mut migration =
        Migration { path: folder.path_of(file), content: Some(entry.id), ..Migration::default() };
    match &*folder.parsed(entry, parse)? {
        Ok(Revision { node, labels, computed }) => {
            (migration.node, migration.labels) = (Some(node.clone()), labels.clone());
            // A label starts a branch on purpose, and that has a head of its own.
            migration.line = labels.first().map(|label| label.as_str().into());
            migration.trouble =
                computed.map(|it| Trouble::Unread(format!("does not spell out its {it}")));
            if computed.is_none() && node.id.id.contains('-') {
                migration.trouble = Some(Trouble::Odd(
                    "has a hyphen in its revision, which Alembic does not allow",
                ));
            }
        }
        Err(why) if why == NO_REVISION => migration.trouble = Some(Trouble::Odd(NO_REVISION)),
        Err(why) => migration.trouble = Some(Trouble::Unread(why.clone())),
    }
    Ok(Some(migration))
}

/// `depends_on` also takes a label, or the start of an id.
fn resolve_needs(migrations: &mut [Rc<Migration>]) {
    let has_needs =
        |migration: &Migration| migration.node.as_ref().is_some_and(|node| !node.needs.is_empty());
    if !migrations.iter().any(|migration| has_needs(migration)) {
        return;
    }
    let mut ids: BTreeMap<String, String> = BTreeMap::new();
    for migration in &*migrations {
        let Some(Node { id, .. }) = &migration.node else { continue };
        ids.extend(
            migration.labels.iter().chain([&id.id]).map(|name| (name.clone(), id.id.clone())),
        );
    }
    let needy = migrations.iter_mut().filter(|migration| has_needs(migration));
    for link in needy.flat_map(|it| &mut Rc::make_mut(it).node).flat_map(|node| &mut node.needs) {
        let name = link.id.split('@').next().unwrap_or_default().to_owned();
        if let Some((_, id)) =
            ids.range(name.clone()..).next().filter(|(it, _)| it.starts_with(&name))
        {
            link.id.clone_from(id);
        }
    }
}

pub(super) fn recognises(sample: &Sample<'_>) -> bool {
    let name = last_segment(sample.path);
    let is_likely = sample.nearby_has("env.py")
        || ["version", "revision", "migrat"].iter().any(|it| name.contains(it));
    (name == "versions" && sample.has_beside("env.py"))
        || (is_likely && !sample.has("env.py") && sample.says_in_any(".py", "\ndown_revision"))
}
