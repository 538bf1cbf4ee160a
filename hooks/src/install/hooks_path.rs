//! A repository whose own `core.hooksPath` leads git away from the hooks that its server gave it.

use std::path::Path;

use super::problem::Problem;

/// It reads the file itself, because starting git for each of a forge's repositories is too slow.
pub fn problem(name: &str, git_dir: &Path) -> Option<Problem> {
    let path = git_dir.join("config");
    let config = gix::config::File::from_path_no_includes(path.clone(), gix::config::Source::Local);
    config.ok()?.string("core.hooksPath")?;
    Some(Problem::new(
        name,
        "its own core.hooksPath sends git past the server's hooks and ours",
        format!("Remove core.hooksPath from {}.", path.display()),
    ))
}
