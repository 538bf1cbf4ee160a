//! Merge bases, for many commits at the cost of one walk.
//!
//! Git and gix walk down from both sides for each question. With hundreds of branches to measure
//! against one trunk, that reads the trunk's history hundreds of times. An [`Ancestry`] walks down
//! from its tips only as far as the questions so far have needed, and remembers what it saw. Dates
//! decide the order of the walk and never the answer, so a wrong clock costs only time.

use std::collections::hash_map::Entry as Slot;
use std::collections::{BinaryHeap, HashMap, HashSet};

use gix::ObjectId;

use super::graph::{Node, Walker};
use super::mainline::Mainline;

/// Up to this many commits are each looked up in the quarantine, to spare a longer walk.
const FEW_COMMITS: usize = 32;

/// The history of some tips.
pub struct Ancestry {
    tips: Vec<ObjectId>,
    /// The commits that are known to be in it, and whether their parents have been added too.
    members: HashMap<Node, bool>,
    /// The members whose parents have not been added, newest first.
    frontier: BinaryHeap<(i64, Node)>,
    /// Members that are known to descend from the whole frontier.
    above_frontier: HashSet<Node>,
    /// That of the first tip.
    mainline: Option<Mainline>,
}

/// Where a commit's history joins an [`Ancestry`].
struct Junction {
    /// The commits on the way there.
    outside: Vec<Node>,
    /// The first members that were met. Some may be ancestors of others.
    edge: Vec<Node>,
}

impl Ancestry {
    /// Reads nothing until it is asked something.
    pub fn of(tips: Vec<ObjectId>) -> Self {
        let (members, frontier, above_frontier) = Default::default();
        Self { tips, members, frontier, above_frontier, mainline: None }
    }

    fn add(&mut self, walker: &mut Walker<'_>, node: Node) -> anyhow::Result<()> {
        if let Slot::Vacant(slot) = self.members.entry(node) {
            slot.insert(false);
            self.frontier.push((walker.links(node)?.time, node));
        }
        Ok(())
    }

    /// Adds the tips, unless that has been done.
    fn begin(&mut self, walker: &mut Walker<'_>) -> anyhow::Result<()> {
        if self.members.is_empty() {
            for tip in self.tips.clone() {
                let tip = walker.node(tip);
                self.add(walker, tip)?;
            }
        }
        Ok(())
    }

    /// Adds the parents of the newest commit on the frontier.
    fn step(&mut self, walker: &mut Walker<'_>) -> anyhow::Result<()> {
        if let Some((_, node)) = self.frontier.pop() {
            self.members.insert(node, true);
            for parent in walker.links(node)?.parents.clone() {
                self.add(walker, parent)?;
            }
        }
        Ok(())
    }

    /// Walks down to the date of `node`. A yes is certain. A no is wrong if dates run backwards.
    fn meets(&mut self, walker: &mut Walker<'_>, node: Node) -> anyhow::Result<bool> {
        self.begin(walker)?;
        let time = walker.links(node)?.time;
        while !self.members.contains_key(&node)
            && self.frontier.peek().is_some_and(|(newest, _)| *newest >= time)
        {
            self.step(walker)?;
        }
        Ok(self.members.contains_key(&node))
    }

    fn descend_from(&mut self, walker: &mut Walker<'_>, start: Node) -> anyhow::Result<Junction> {
        let mut junction = Junction { outside: Vec::new(), edge: Vec::new() };
        let (mut pending, mut visited) = (vec![start], HashSet::from([start]));
        while let Some(node) = pending.pop() {
            if self.meets(walker, node)? {
                junction.edge.push(node);
                continue;
            }
            junction.outside.push(node);
            for parent in &walker.links(node)?.parents {
                if visited.insert(*parent) {
                    pending.push(*parent);
                }
            }
        }
        Ok(junction)
    }

    /// Whether all of the history that has not been walked lies beneath `edge`. No better merge
    /// base can then be hiding there.
    fn is_all_beneath(&mut self, walker: &mut Walker<'_>, edge: &[Node]) -> anyhow::Result<bool> {
        let (mut pending, mut visited) = (edge.to_vec(), HashSet::<Node>::new());
        let mut unreached = self.frontier.len();
        while unreached > 0 {
            let Some(node) = pending.pop() else { return Ok(false) };
            if self.above_frontier.contains(&node) {
                break;
            } else if !visited.insert(node) {
                continue;
            } else if self.members.get(&node) == Some(&true) {
                pending.extend(&walker.links(node)?.parents);
            } else {
                unreached -= 1;
            }
        }
        if let [only] = edge {
            self.above_frontier.insert(*only);
        }
        Ok(true)
    }

    /// Whether a short search finds `node` in the history. A yes is certain, and a no is not.
    fn is_near(&mut self, walker: &mut Walker<'_>, node: Node) -> anyhow::Result<bool> {
        self.begin(walker)?;
        if self.members.contains_key(&node) {
            return Ok(true);
        }
        let Some(first) = self.tips.first() else { return Ok(false) };
        self.mainline.get_or_insert_with(|| Mainline::of(walker.node(*first))).finds(walker, node)
    }

    fn junction(&mut self, walker: &mut Walker<'_>, start: Node) -> anyhow::Result<Junction> {
        if self.is_near(walker, start)? {
            return Ok(Junction { outside: Vec::new(), edge: vec![start] });
        }
        let mut steps: usize = 8;
        loop {
            let junction = self.descend_from(walker, start)?;
            let Junction { outside, edge } = &junction;
            if outside.iter().any(|node| self.members.contains_key(node)) {
                // Dates ran backwards, and the walk has since found out.
                continue;
            }
            // What came with the push cannot be in the history of tips that were there before.
            let came_with_the_push = outside.len() <= FEW_COMMITS
                && outside.iter().all(|node| walker.is_new(*node))
                && !self.tips.iter().any(|tip| walker.objects.is_new(*tip));
            if outside.is_empty() || came_with_the_push || self.is_all_beneath(walker, edge)? {
                return Ok(junction);
            }
            for _ in 0..steps {
                self.step(walker)?;
            }
            steps *= 2;
        }
    }

    pub(super) fn contains(
        &mut self,
        walker: &mut Walker<'_>,
        id: ObjectId,
    ) -> anyhow::Result<bool> {
        let node = walker.node(id);
        Ok(!self.tips.is_empty() && self.junction(walker, node)?.outside.is_empty())
    }

    pub(super) fn surely_contains(
        &mut self,
        walker: &mut Walker<'_>,
        id: ObjectId,
    ) -> anyhow::Result<bool> {
        let node = walker.node(id);
        self.meets(walker, node)
    }

    pub(super) fn lacks(
        &mut self,
        walker: &mut Walker<'_>,
        id: ObjectId,
    ) -> anyhow::Result<Vec<ObjectId>> {
        let node = walker.node(id);
        Ok(self.junction(walker, node)?.outside.into_iter().map(|node| walker.id(node)).collect())
    }

    pub(super) fn merge_bases(
        &mut self,
        walker: &mut Walker<'_>,
        id: ObjectId,
    ) -> anyhow::Result<Vec<ObjectId>> {
        if self.tips.is_empty() {
            return Ok(Vec::new());
        }
        let node = walker.node(id);
        let mut dated: Vec<(i64, ObjectId)> = Vec::new();
        for node in self.junction(walker, node)?.edge {
            dated.push((walker.links(node)?.time, walker.id(node)));
        }
        dated.sort_unstable();
        let mut bases: Vec<ObjectId> = dated.into_iter().rev().map(|(_, id)| id).collect();
        // The oldest are the likeliest to be ancestors of the others, so they are tried first.
        for position in (0..bases.len()).rev() {
            let candidate = bases.remove(position);
            if !Self::of(bases.clone()).contains(walker, candidate)? {
                bases.insert(position, candidate);
            }
        }
        Ok(bases)
    }
}
