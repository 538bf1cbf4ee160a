//! A short way to confirm that an old commit is in a tip's history.
//!
//! Most commits of a history that is made of merges lie on side branches, and each was merged soon
//! after it was made. So it is enough to follow the first parents down to a commit's date, and to
//! look into the merges that came just after it.

use std::collections::HashSet;

use super::graph::{Node, Walker};

/// How many commits all searches together may look at. After that, every answer is no.
const SEARCHED_COMMITS: usize = 100_000;

/// A tip and its first parents.
pub(super) struct Mainline {
    /// With their dates, from the tip down to where the searches have needed it.
    line: Vec<(i64, Node)>,
    next: Option<Node>,
    searched: usize,
}

impl Mainline {
    pub fn of(tip: Node) -> Self {
        Self { line: Vec::new(), next: Some(tip), searched: 0 }
    }

    /// Whether `wanted` is in the tip's history. A yes is certain, and a no is not.
    pub fn finds(&mut self, walker: &mut Walker<'_>, wanted: Node) -> anyhow::Result<bool> {
        let time = walker.links(wanted)?.time;
        while let Some(node) = self.next
            && self.line.last().is_none_or(|(oldest, _)| *oldest >= time)
        {
            let links = walker.links(node)?;
            self.line.push((links.time, node));
            self.next = links.parents.first().copied();
        }
        let later = self.line.partition_point(|(date, _)| *date >= time);
        let mut visited: HashSet<Node> = HashSet::new();
        for (_, start) in self.line[..later].iter().rev() {
            let mut pending: Vec<Node> = vec![*start];
            while let Some(node) = pending.pop() {
                if self.searched == SEARCHED_COMMITS {
                    return Ok(false);
                }
                if node == wanted {
                    return Ok(true);
                }
                self.searched += 1;
                let links = walker.links(node)?;
                if links.time >= time && visited.insert(node) {
                    pending.extend(&links.parents);
                }
            }
        }
        Ok(false)
    }
}
