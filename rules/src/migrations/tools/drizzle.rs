//! Drizzle has two layouts. In the older, `meta/_journal.json` lists what runs, each entry runs only if
//! its `when` is above all that have run, and each has a snapshot that names the one before it. In the
//! newer, each migration is a folder, and forks are allowed.

use std::collections::HashMap;
use std::rc::Rc;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::names::{self, Layout, digits_at, number, version};
use crate::migrations::discover::Sample;
use crate::migrations::folder::Folder;
use crate::migrations::sequence::{Check, Link, Migration, Node, Trouble};
use crate::repo::Entry;

const JOURNAL: &str = "meta/_journal.json";

#[derive(Deserialize)]
struct Journal {
    entries: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    tag: String,
    when: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Snapshot {
    prev_id: String,
}

/// `None` if it is not such JSON.
fn parse<T: DeserializeOwned>(text: &[u8]) -> Result<Option<T>, String> {
    Ok(serde_json::from_slice(text).ok())
}

pub(super) fn read(folders: &[Folder<'_>]) -> anyhow::Result<Vec<Rc<Migration>>> {
    let mut migrations: Vec<Rc<Migration>> = Vec::new();
    for folder in folders {
        migrations.extend(match folder.find(None, JOURNAL)? {
            Some(journal) => read_journal(folder, journal)?,
            None => names::read(
                std::slice::from_ref(folder),
                Layout::Folders("migration.sql"),
                names::counter,
            )?,
        });
    }
    Ok(migrations)
}

fn read_journal(folder: &Folder<'_>, file: Entry) -> anyhow::Result<Vec<Rc<Migration>>> {
    let mut scripts = folder.entries()?;
    let migration = |name: &str, file: Option<Entry>, trouble: Option<Trouble>| Migration {
        path: folder.path_of(name),
        content: file.map(|it| it.id),
        trouble,
        ..Migration::default()
    };
    let (journal, mut migrations) =
        (folder.parsed(file, parse::<Journal>)?, Vec::<Migration>::new());
    let mut unlisted: Option<Trouble> = None;
    match &*journal {
        Ok(Some(Journal { entries })) => {
            for (Listed { tag, when }, node) in entries.iter().zip(nodes(folder, entries)?) {
                let name = format!("{tag}.sql");
                let script = scripts.remove(&name);
                let absent = script
                    .is_none()
                    .then_some(Trouble::Flaw("is in the journal, but is not there"));
                let version = Some(version(vec![number(&when.to_string())], Check::Rising, 0..0));
                migrations.push(Migration { version, node, ..migration(&name, script, absent) });
            }
            unlisted = Some(Trouble::Flaw("is not in the journal, so it never runs"));
        }
        Ok(None) => {
            migrations.push(migration(JOURNAL, Some(file), Some(Trouble::Flaw("is no journal"))))
        }
        Err(why) => {
            migrations.push(migration(JOURNAL, Some(file), Some(Trouble::Unread(why.clone()))))
        }
    }
    scripts.retain(|name, _| name.ends_with(".sql") && !digits_at(name, 0).is_empty());
    migrations
        .extend(scripts.iter().map(|(name, file)| migration(name, Some(*file), unlisted.clone())));
    Ok(migrations.into_iter().map(Rc::new).collect())
}

/// One for each entry that has a snapshot. The tool minds only two snapshots that name one parent, so
/// any other follows the entry before it.
fn nodes(folder: &Folder<'_>, entries: &[Listed]) -> anyhow::Result<Vec<Option<Node>>> {
    let files = folder.inside("meta")?.entries()?;
    let file_of = |entry: &Listed| {
        format!("{}_snapshot.json", entry.tag.split('_').next().unwrap_or_default())
    };
    // Of two entries with one prefix, the later was generated over the earlier's snapshot.
    let owners: HashMap<String, &str> =
        entries.iter().map(|it| (file_of(it), it.tag.as_str())).collect();
    // By a snapshot's id, the parent of whatever names it.
    let mut parents: HashMap<String, Option<Link>> = HashMap::new();
    let (mut nodes, mut previous) = (Vec::<Option<Node>>::new(), None::<Link>);
    for entry in entries {
        let name = file_of(entry);
        let file = files.get(&name).filter(|_| owners[&name] == entry.tag);
        let snapshot = file.map(|file| folder.parsed(*file, parse::<Snapshot>)).transpose()?;
        let Some(Ok(Some(Snapshot { prev_id }))) = snapshot.as_deref() else {
            nodes.push(None);
            continue;
        };
        let parent = parents.entry(prev_id.clone()).or_insert(previous).clone();
        let own = Link::to(&entry.tag);
        previous = Some(own.clone());
        nodes.push(Some(Node { id: own, parents: Vec::from_iter(parent), ..Node::default() }));
    }
    Ok(nodes)
}

pub(super) fn recognises(sample: &Sample<'_>) -> bool {
    sample.has(JOURNAL)
        || (sample.has_in_a_subfolder("snapshot.json")
            && sample.has_in_a_subfolder("migration.sql"))
}
