//! Chain: every parent exists, there is no cycle, and there is no second head.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use super::fault::{Fault, Kind};
use super::sequence::{Migration, Node, Sequence};

/// How many times over a migration may have been squashed.
const SQUASH_DEPTH: usize = 32;

/// The graph that a tool builds. Migrations are named by their positions in `nodes`.
#[derive(Default)]
pub(super) struct Chain<'s> {
    nodes: Vec<&'s Rc<Migration>>,
    /// A squash also goes by the ids of all that it replaces.
    ids: HashMap<&'s str, usize>,
    /// Child and parent, in order.
    edges: Vec<(usize, usize)>,
    /// The same, for what is only needed.
    needs: Vec<(usize, usize)>,
    /// What was found while it was built.
    faults: Vec<Fault>,
}

fn nodes_of(sequence: &Sequence) -> impl Iterator<Item = (&Rc<Migration>, &Node)> {
    sequence.migrations.iter().filter_map(|migration| Some((migration, migration.node.as_ref()?)))
}

/// The ids that a database has recorded once it has run all of `sequence`.
fn applied_by(sequence: &Sequence) -> HashSet<&str> {
    let ids = nodes_of(sequence).flat_map(|(_, node)| node.replaces.iter().chain([&node.id.id]));
    ids.map(String::as_str).collect()
}

impl<'s> Chain<'s> {
    /// As it is for an empty database, which takes every squash.
    pub fn of(sequence: &'s Sequence) -> Self {
        Self::with(sequence, |_| true)
    }

    /// As it is for a database that has run `landed`, if that differs. Where only some of what a squash
    /// replaces has been applied, the tool goes back to those files.
    pub fn upon(sequence: &'s Sequence, landed: &Sequence) -> Option<Self> {
        nodes_of(sequence).find(|(_, node)| !node.replaces.is_empty())?;
        let applied = applied_by(landed);
        let is_usable = |node: &Node| {
            let count = node.replaces.iter().filter(|id| applied.contains(id.as_str())).count();
            count == 0 || count == node.replaces.len()
        };
        nodes_of(sequence)
            .any(|(_, node)| !is_usable(node))
            .then(|| Self::with(sequence, is_usable))
    }

    fn with(sequence: &'s Sequence, is_usable: impl Fn(&Node) -> bool) -> Self {
        let mut stand_ins: HashMap<&str, &str> = HashMap::new();
        for (_, node) in nodes_of(sequence) {
            match node.replaces.last() {
                Some(last) if !is_usable(node) => _ = stand_ins.insert(&node.id.id, last),
                _ => stand_ins.extend(node.replaces.iter().map(|id| (id.as_str(), &*node.id.id))),
            }
        }
        stand_ins.retain(|id, stand_in| id != stand_in);
        let mut chain = Self::default();
        chain.ids.reserve(sequence.migrations.len());
        let mut twins: BTreeMap<&str, Vec<&Rc<Migration>>> = BTreeMap::new();
        for (migration, node) in nodes_of(sequence) {
            if stand_ins.contains_key(node.id.id.as_str()) {
                continue;
            }
            if let Some(first) = chain.ids.insert(&node.id.id, chain.nodes.len()) {
                twins.entry(&node.id.id).or_insert(vec![chain.nodes[first]]).push(migration);
            }
            chain.nodes.push(migration);
        }
        chain
            .faults
            .extend(twins.into_iter().map(|(id, twins)| Fault::of(Kind::SameId, id, twins)));
        for id in stand_ins.keys() {
            // A squash may have been squashed in turn.
            let ids = std::iter::successors(Some(id), |id| stand_ins.get(*id));
            if let Some(position) = ids.take(SQUASH_DEPTH).find_map(|id| chain.ids.get(id)) {
                chain.ids.insert(id, *position);
            }
        }
        chain.link();
        chain
    }

    fn link(&mut self) {
        for (position, migration) in self.nodes.iter().enumerate() {
            let Some(node) = &migration.node else { continue };
            let mut find = |id: &str| {
                let found = self.ids.get(id).copied();
                self.faults
                    .extend(found.is_none().then(|| Fault::of(Kind::Missing, id, [*migration])));
                found
            };
            let parents = node.parents.iter().filter_map(|link| find(&link.id));
            self.edges.extend(parents.map(|parent| (position, parent)));
            let children = node.children.iter().filter_map(|link| find(&link.id));
            self.edges.extend(children.map(|child| (child, position)));
            let needs = node.needs.iter().filter_map(|link| find(&link.id));
            self.needs.extend(needs.map(|needed| (position, needed)));
            let needy = node.needed_by.iter().filter_map(|link| find(&link.id));
            self.needs.extend(needy.map(|needy| (needy, position)));
        }
        self.edges.sort_by_key(|(child, _)| *child);
        self.needs.sort_by_key(|(needy, _)| *needy);
    }

    fn parents(&self, child: usize) -> impl Iterator<Item = usize> {
        let start = self.edges.partition_point(|(other, _)| *other < child);
        self.edges[start..].iter().take_while(move |edge| edge.0 == child).map(|edge| edge.1)
    }

    /// Parents first. It lacks whatever is in a cycle, or is an ancestor of one.
    fn order(&self) -> Vec<usize> {
        let mut waiting: Vec<usize> = vec![0; self.nodes.len()];
        self.edges.iter().chain(&self.needs).for_each(|(_, parent)| waiting[*parent] += 1);
        let mut order: Vec<usize> =
            (0..waiting.len()).rev().filter(|at| waiting[*at] == 0).collect();
        let mut done: usize = 0;
        while let Some(&child) = order.get(done) {
            let start = self.needs.partition_point(|(other, _)| *other < child);
            let needs = self.needs[start..].iter().take_while(|edge| edge.0 == child);
            for parent in self.parents(child).chain(needs.map(|edge| edge.1)) {
                waiting[parent] -= 1;
                order.extend((waiting[parent] == 0).then_some(parent));
            }
            done += 1;
        }
        order.reverse();
        order
    }

    /// The migrations of each line, parents first, and whether each is a head.
    pub fn lines(&self) -> BTreeMap<&'s str, Vec<(&'s Rc<Migration>, bool)>> {
        let (mut names, mut is_head) = (vec![""; self.nodes.len()], vec![true; self.nodes.len()]);
        self.edges.iter().for_each(|(_, parent)| is_head[*parent] = false);
        let mut lines: BTreeMap<&str, Vec<(&Rc<Migration>, bool)>> = BTreeMap::new();
        for position in self.order() {
            let inherited = || self.parents(position).next().map_or("", |parent| names[parent]);
            names[position] = self.nodes[position].line.as_deref().unwrap_or_else(inherited);
            lines
                .entry(names[position])
                .or_default()
                .push((self.nodes[position], is_head[position]));
        }
        lines
    }

    pub fn heads(&self) -> BTreeMap<&'s str, Vec<&'s Rc<Migration>>> {
        let heads = |line: Vec<(&'s Rc<Migration>, bool)>| {
            line.into_iter()
                .filter_map(|(migration, is_head)| is_head.then_some(migration))
                .collect()
        };
        self.lines().into_iter().map(|(name, line)| (name, heads(line))).collect()
    }

    /// The migration that goes by `id`, and all that come before it.
    pub fn ancestry(&self, id: &str) -> Vec<&'s Rc<Migration>> {
        let mut pending: Vec<usize> = self.ids.get(id).copied().into_iter().collect();
        let mut found: HashSet<usize> = pending.iter().copied().collect();
        while let Some(child) = pending.pop() {
            pending.extend(self.parents(child).filter(|parent| found.insert(*parent)));
        }
        found.into_iter().map(|position| self.nodes[position]).collect()
    }

    pub fn find(&self, id: &str) -> Option<&'s Rc<Migration>> {
        self.ids.get(id).map(|position| self.nodes[*position])
    }

    /// Each migration that another waits for, and that other.
    pub fn pairs(&self) -> impl Iterator<Item = (&'s Rc<Migration>, &'s Rc<Migration>)> {
        self.edges
            .iter()
            .chain(&self.needs)
            .map(|(child, parent)| (self.nodes[*parent], self.nodes[*child]))
    }

    pub fn faults(mut self) -> Vec<Fault> {
        let lines = self.lines();
        if lines.values().map(Vec::len).sum::<usize>() < self.nodes.len() {
            let ordered: HashSet<usize> = self.order().into_iter().collect();
            let stuck = (0..self.nodes.len()).filter(|at| !ordered.contains(at));
            self.faults.push(Fault::of(Kind::Cycle, "", stuck.map(|at| self.nodes[at])));
        }
        for (name, line) in lines {
            let heads = line.iter().filter(|(_, is_head)| *is_head).map(|(head, _)| *head);
            let fault = Fault::of(Kind::Heads, name, heads);
            self.faults.extend((fault.migrations.len() > 1).then_some(fault));
        }
        self.faults
    }
}
