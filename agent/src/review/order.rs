//! The order of the work in a laptop's clone. Of two rivals, the later gives way.
//!
//! A file takes its place when the grant that it was written under is released. One that was written
//! under no grant takes it when someone else next acquires its path. So the work of a holder that has
//! stalled has no place, and comes after that of whoever overtakes it.

use std::collections::BTreeMap;

use fence_common::Resource;
use fence_common::git_process::spelt;
use fence_common::limits::ORDERED_FILES;
use fence_rules::branches::Branches;
use fence_rules::bstr::BString;
use fence_rules::repo::LocalWork;
use serde::{Deserialize, Serialize};

use crate::git::WorkTree;
use crate::git::local_work::{self, Line};
use crate::git::remote::Remote;
use crate::git::snapshot::Snapshot;
use crate::session::holding::{Store, shared_folder};
use crate::session::stored::Stored;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Order {
    /// By the name of the file.
    places: BTreeMap<String, Vec<Place>>,
}

/// A file keeps its place if it is edited, and if its branch is renamed or copied.
#[derive(Clone, Serialize, Deserialize)]
struct Place {
    /// The key of its line, and the id of its content.
    line: String,
    content: String,
    /// A lower one is earlier.
    rank: u64,
}

impl Place {
    fn of(line: &Line, file: &BString, rank: u64) -> Self {
        let content =
            line.files.get(file).and_then(|change| change.after).map(|entry| entry.id.to_string());
        Self { line: line.key(), content: content.unwrap_or_default(), rank }
    }
}

impl Stored for Order {
    const VERSION: u64 = 1;
}

/// Whose work is judged, and what it holds.
#[derive(Clone, Copy, Default)]
pub struct Standpoint<'a> {
    /// Local branches that are judged too, beside the work tree.
    pub own_branches: &'a [Resource],
    /// What its holder has a grant on, and the part of that which it has acquired just now.
    pub held: &'a [Resource],
    pub acquired: &'a [Resource],
}

fn is_in(resources: &[Resource], file: &BString) -> bool {
    let file = Resource::from_ref(file);
    resources.iter().any(|resource| resource.covers(&file))
}

impl Order {
    fn change<T>(tree: &WorkTree, change: impl FnOnce(&mut Self) -> T) -> anyhow::Result<T> {
        Self::update(&shared_folder(tree).join("order.json"), change)
    }

    fn place_of(&self, line: &Line, file: &BString) -> Option<u64> {
        let (now, places) = (Place::of(line, file, 0), self.places.get(&spelt(file))?);
        let is_its = |place: &&Place| place.line == now.line || place.content == now.content;
        places.iter().filter(is_its).map(|place| place.rank).min()
    }

    /// Gives the next place to those of the line's files that are chosen, and have none. The others are
    /// noted as they are now.
    fn append(&mut self, line: &Line, is_chosen: impl Fn(&BString) -> bool) {
        let next = self.places.values().flatten().map(|place| place.rank + 1).max().unwrap_or(0);
        for file in line.files.keys() {
            let has_room = self.places.len() < ORDERED_FILES;
            if let Some(rank) =
                self.place_of(line, file).or((has_room && is_chosen(file)).then_some(next))
            {
                let (place, places) =
                    (Place::of(line, file, rank), self.places.entry(spelt(file)).or_default());
                places.retain(|other| other.line != place.line);
                places.push(place);
            }
        }
    }

    /// Forgets what has been merged or dropped.
    fn keep_only(&mut self, lines: &[Line]) {
        let before = std::mem::take(self);
        for (line, file) in
            lines.iter().flat_map(|line| line.files.keys().map(move |file| (line, file)))
        {
            if let Some(rank) = before.place_of(line, file) {
                self.places.entry(spelt(file)).or_default().push(Place::of(line, file, rank));
            }
        }
    }
}

/// What grants in the line's work tree cover, or covered until they were lost.
fn unreleased(line: &Line) -> Vec<Resource> {
    let holdings = line.tree.iter().flat_map(Store::all).filter_map(|store| store.read().ok());
    holdings.flat_map(|holding| holding.last_granted().to_vec()).collect()
}

/// Gives a place to the work in `tree` under `released`.
pub fn note_release(
    tree: &WorkTree,
    snapshot: &Snapshot,
    released: &[Resource],
) -> anyhow::Result<()> {
    match Line::in_tree(tree, &snapshot.branches()?)? {
        Some(line) if !line.files.is_empty() => {
            Order::change(tree, |order| order.append(&line, |file| is_in(released, file)))
        }
        _ => Ok(()),
    }
}

/// Makes the clone's other work count in `snapshot`, as seen from the remote's work tree.
pub fn add_local_work(
    remote: &Remote<'_>,
    snapshot: &mut Snapshot,
    standpoint: Standpoint<'_>,
) -> anyhow::Result<()> {
    if snapshot.rules.all_paths().next().is_none() {
        return Ok(());
    }
    snapshot.repository.set_local_work(LocalWork::default());
    let (tree, branches) = (remote.tree, snapshot.branches()?);
    let mut lines = local_work::lines(tree, &branches)?;
    let is_here = |line: &&Line| line.tree.as_ref().is_some_and(|its| its.top == tree.top);
    if snapshot.is_fresh
        && !remote.is_the_clone()
        && lines.iter().any(|line| !is_here(&line) && !line.files.is_empty())
    {
        let finished = local_work::finished(remote, &snapshot.heads.tips)?;
        lines.retain(|line| {
            is_here(&line)
                || line.branch.as_ref().and_then(|name| finished.get(name)) != Some(&line.tip)
        });
    }
    let (own, others): (Vec<&Line>, Vec<&Line>) = lines.iter().partition(|line| {
        is_here(line)
            || line.branch.as_ref().is_some_and(|name| standpoint.own_branches.contains(name))
    });
    let order = if standpoint.acquired.iter().all(Resource::is_ref) {
        Order::read(&shared_folder(tree).join("order.json"))?
    } else {
        Order::change(tree, |order| {
            order.keep_only(&lines);
            for line in &others {
                let unreleased = unreleased(line);
                order.append(line, |file| {
                    is_in(standpoint.acquired, file) && !is_in(&unreleased, file)
                });
            }
            order.clone()
        })?
    };
    let local_work = rivals(&branches, &order, (&own, &others), standpoint.held)?;
    snapshot.work = own.iter().copied().find(is_here).map(|line| line.tip);
    snapshot.repository.set_local_work(local_work);
    Ok(())
}

fn rivals(
    branches: &Branches<'_>,
    order: &Order,
    (own, others): (&[&Line], &[&Line]),
    held: &[Resource],
) -> anyhow::Result<LocalWork> {
    let (rules, own_tips) = (branches.rules(), Vec::from_iter(own.iter().map(|line| line.tip)));
    let mut local_work = LocalWork::default();
    for rival in others.iter().filter(|line| !line.files.is_empty()) {
        let is_never_a_rival =
            |name: &Resource| rules.never_rivals.iter().any(|glob| glob.matches(name));
        if rival.branch.as_ref().is_some_and(is_never_a_rival)
            || branches.is_in(own_tips.clone(), rival.tip)?
        {
            continue;
        }
        let pushed = rival
            .branch
            .as_ref()
            .map(|name| branches.repository.refs.tip(name))
            .transpose()?
            .flatten();
        if pushed != Some(rival.tip) {
            local_work.tips.insert(rival.label(), rival.tip);
        }
        for (line, file) in
            own.iter().flat_map(|line| line.files.keys().map(move |file| (line, file)))
        {
            let paths = rules.all_paths().filter_map(|pattern| pattern.match_around(file.as_ref()));
            let paths = Vec::from_iter(paths.map(|path| Resource::from_ref(path)));
            // A branch that is built on ours has our files too.
            let theirs = rival.files.iter().filter(|(theirs, change)| {
                is_in(&paths, theirs) && line.files.get(*theirs) != Some(change)
            });
            let (first, ours) = (
                theirs.filter_map(|(it, _)| order.place_of(rival, it)).min(),
                order.place_of(line, file),
            );
            let is_later = match (first, ours) {
                (Some(first), ours) => ours.is_some_and(|ours| ours < first),
                // All that was there before our grant has got a place by it.
                (None, ours) => ours.is_some() || is_in(held, file),
            };
            local_work.order.entry(rival.label()).or_default().insert(file.clone(), is_later);
            // What is pushed has a place too, ahead of all that has none.
            if let Some(name) = rival.branch.clone().filter(|_| ours.is_some()) {
                local_work.order.entry(name).or_default().insert(file.clone(), is_later);
            }
        }
    }
    Ok(local_work)
}
