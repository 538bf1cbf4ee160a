//! The parents and dates of commits, as the walks through a history need them.

use gix::ObjectId;

use super::objects::Objects;

/// A commit's place in the [`Graph`].
pub(super) type Node = u32;

/// The commits that have been read so far. Each is read once, however many walks pass it.
#[derive(Default)]
pub(super) struct Graph {
    nodes: gix::hashtable::HashMap<ObjectId, Node>,
    commits: Vec<(ObjectId, Option<Links>)>,
}

pub(super) struct Links {
    pub time: i64,
    pub parents: Box<[Node]>,
}

/// A graph, and where it reads the commits that it lacks.
pub(super) struct Walker<'a> {
    pub graph: &'a mut Graph,
    pub objects: &'a Objects,
}

impl Walker<'_> {
    pub fn node(&mut self, id: ObjectId) -> Node {
        let Graph { nodes, commits } = &mut *self.graph;
        *nodes.entry(id).or_insert_with(|| {
            commits.push((id, None));
            (commits.len() - 1) as Node
        })
    }

    pub fn id(&self, node: Node) -> ObjectId {
        self.graph.commits[node as usize].0
    }

    /// A missing commit, as beyond the edge of a shallow clone, counts as an old root.
    pub fn links(&mut self, node: Node) -> anyhow::Result<&Links> {
        let links = match self.graph.commits[node as usize].1.take() {
            Some(links) => links,
            None => match self.objects.commit(self.id(node))? {
                Some(commit) => Links {
                    time: commit.time,
                    parents: commit.parents.into_iter().map(|id| self.node(id)).collect(),
                },
                None => Links { time: 0, parents: Box::default() },
            },
        };
        Ok(self.graph.commits[node as usize].1.insert(links))
    }

    pub fn is_new(&self, node: Node) -> bool {
        self.objects.is_new(self.id(node))
    }
}
