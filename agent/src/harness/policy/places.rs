//! The work trees that an event concerns. A session's folder says little: a tool may name a file or
//! enter a folder anywhere, and a grant is kept in the work tree in which it was taken.

use std::path::{Path, PathBuf};

use fence_common::Holder;
use fence_common::limits::{HARNESS_DEADLINE, TREES_PER_EVENT};
use fence_common::marks::file_name;

use crate::git::{WorkTree, resolved};
use crate::session::Session;
use crate::session::enrolment::Enrolment;
use crate::session::holding::Store;

/// In the session's notes, one file for each work tree of another repository where it has acquired.
const ELSEWHERE: &str = "elsewhere";

pub struct Places {
    /// The holder in each of the work trees. There is at least one.
    pub sessions: Vec<Session>,
    /// What is noted of the harness's session, in the repository where that began.
    pub notes: Store,
}

/// The work tree that has `path`, or would have it.
pub fn tree_of(path: &Path) -> Option<WorkTree> {
    WorkTree::around(resolved(path).ancestors().find(|folder| folder.is_dir())?)
}

impl Places {
    /// The work trees of `project` and of `targets`, and all others in which the holder has
    /// acquired. `None` if none of them is in a work tree, or with `only_enrolled` in such a clone.
    pub fn find(
        holder: &Holder,
        project: Option<&Path>,
        targets: &[PathBuf],
        only_enrolled: bool,
    ) -> Option<Self> {
        let (mut trees, counts) =
            (Vec::<WorkTree>::new(), |tree: &WorkTree| !only_enrolled || Enrolment::exists(tree));
        let home = project.and_then(WorkTree::around).filter(counts);
        for tree in
            targets.iter().filter_map(|path| tree_of(path)).filter(counts).chain(home.clone())
        {
            add(&mut trees, tree);
        }
        let home = home.or(trees.first().cloned())?;
        let (notes, common) = (Store::of_session(&home, holder), home.common_dir());
        let has_acquired = |tree: &WorkTree| Store::of(tree, holder).has_acquired();
        let mut others = home.siblings_where(|git_dir| Store::in_git_dir(git_dir, holder).exists());
        for tree in trees.iter().filter(|tree| tree.top != home.top && tree.common_dir() != common)
        {
            if has_acquired(tree) {
                let top = tree.top.to_string_lossy();
                let _ = notes.jot(&format!("{ELSEWHERE}/{}", file_name(&top)), &top);
            }
        }
        for entry in std::fs::read_dir(notes.path(ELSEWHERE)).into_iter().flatten().flatten() {
            let top = std::fs::read_to_string(entry.path()).unwrap_or_default();
            others.extend(WorkTree::around(Path::new(&top)).filter(has_acquired));
        }
        for tree in others {
            add(&mut trees, tree);
        }
        let open = |tree: WorkTree| Session {
            deadline: HARNESS_DEADLINE,
            ..Session::in_tree(tree, holder.clone())
        };
        Some(Self { sessions: trees.into_iter().map(open).collect(), notes })
    }
}

fn add(trees: &mut Vec<WorkTree>, tree: WorkTree) {
    if trees.len() < TREES_PER_EVENT && trees.iter().all(|known| known.top != tree.top) {
        trees.push(tree);
    }
}
