//! The small file that sits in a hook slot. Its interpreter is `fence-hook` itself, so no shell
//! starts, and it carries all that the hook needs, so nothing comes from the environment.

use std::fmt::Write;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use fence_common::disk;
use rustix::fs::{Access, access};

use crate::forge::Forge;

/// The hidden subcommand that a stub starts.
pub const COMMAND: &str = "hook";
/// Gitaly runs hooks in order of name. Ours goes last, so that another's refusal raises no mark.
pub const GITALY_NAME: &str = "zz-git-fence";
const SIGNATURE: &str = "# git-fence hook ";
const VERSION: u32 = 1;
/// Kernels before 5.1 cut a `#!` line here.
const SHEBANG_BYTES: usize = 127;
const STUB_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    PreReceive,
    /// Only Gitaly's. Elsewhere reference-transaction runs later, and under the ref's lock.
    Update,
    Transaction,
}

impl Slot {
    const ALL: [Self; 3] = [Self::PreReceive, Self::Update, Self::Transaction];
    /// Those that we take in git's own hooks folder.
    pub const OF_GIT: [Self; 2] = [Self::PreReceive, Self::Transaction];

    /// The last hook that a server runs before a ref moves, in which marks rise.
    pub fn last_on(forge: Forge) -> Self {
        match forge {
            Forge::Ghes => Self::PreReceive,
            Forge::Gitlab => Self::Update,
            Forge::Bare | Forge::Gitea | Forge::Forgejo | Forge::Gitolite => Self::Transaction,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::PreReceive => "pre-receive",
            Self::Update => "update",
            Self::Transaction => "reference-transaction",
        }
    }

    /// Our file for this slot, within a folder of Gitaly's custom hooks.
    pub fn in_gitaly(self) -> PathBuf {
        Path::new(&format!("{}.d", self.name())).join(GITALY_NAME)
    }

    /// The same, in the folder of custom hooks that has `other_stub` in another slot.
    pub fn beside_in_gitaly(self, other_stub: &Path) -> PathBuf {
        disk::parent_of(disk::parent_of(other_stub)).join(self.in_gitaly())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stub {
    pub slot: Slot,
    pub forge: Forge,
    pub program: PathBuf,
    /// The state folder. A relative one is inside the repository that is being pushed to.
    pub state: PathBuf,
    /// The bare repositories that still need this stub. `.` is the one that it is in.
    pub users: Vec<PathBuf>,
}

impl Stub {
    /// `None` if there is no file, or it is someone else's hook.
    pub fn read(path: &Path) -> anyhow::Result<Option<Self>> {
        let mut content: Vec<u8> = Vec::with_capacity(1024);
        match File::open(path).and_then(|file| file.take(STUB_BYTES).read_to_end(&mut content)) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            result => result.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let text = String::from_utf8_lossy(&content);
        match text.lines().nth(1).and_then(|line| line.strip_prefix(SIGNATURE)?.parse().ok()) {
            None => Ok(None),
            Some(VERSION) => Self::from_fields(&text).map(Some).with_context(|| {
                format!("{} is damaged; remove it and install again", path.display())
            }),
            Some(newer) => {
                bail!("{} is in format {newer}; upgrade git-fence to read it", path.display())
            }
        }
    }

    fn from_fields(text: &str) -> Option<Self> {
        let fields = |key: &'static str| {
            text.lines().filter_map(move |line| line.strip_prefix("# ")?.strip_prefix(key))
        };
        let slot = fields("slot: ").next()?;
        Some(Self {
            slot: Slot::ALL.into_iter().find(|known| known.name() == slot)?,
            forge: Forge::named(fields("forge: ").next()?)?,
            program: fields("program: ").next()?.into(),
            state: fields("state: ").next()?.into(),
            users: fields("used by: ").map(PathBuf::from).collect(),
        })
    }

    /// One more byte, such as a carriage return, can keep the kernel from starting the program.
    pub fn is_exactly_in(&self, path: &Path) -> bool {
        let Ok(text) = self.render() else { return false };
        let content = File::open(path).and_then(|file| disk::read_at_most(file, text.len()));
        content.is_ok_and(|content| content == text.as_bytes())
    }

    pub fn render(&self) -> anyhow::Result<String> {
        let program = one_line(&self.program)?;
        let direct = format!("#!{program} {COMMAND}");
        let is_direct = direct.len() <= SHEBANG_BYTES && !program.contains([' ', '\t']);
        let mut text = format!(
            "{}\n{SIGNATURE}{VERSION}\n\
             # Written by `fence-hook install`. To change the rules, edit settings.toml in the state folder.\n\
             # slot: {}\n# forge: {}\n# program: {program}\n# state: {}\n",
            if is_direct { &direct } else { "#!/bin/sh" },
            self.slot.name(),
            self.forge.name(),
            one_line(&self.state)?,
        );
        for user in &self.users {
            writeln!(text, "# used by: {}", one_line(user)?)?;
        }
        if !is_direct {
            writeln!(text, "exec {} {COMMAND} \"$0\" \"$@\"", shlex::try_quote(program)?)?;
        }
        Ok(text)
    }
}

/// Whether git would run the file at `path`.
pub fn is_runnable(path: &Path) -> bool {
    path.is_file() && access(path, Access::EXEC_OK).is_ok()
}

/// Whether git would run the file at `path`, and it is ours.
pub fn is_runnable_stub(path: &Path) -> bool {
    is_runnable(path) && Stub::read(path).is_ok_and(|stub| stub.is_some())
}

fn one_line(path: &Path) -> anyhow::Result<&str> {
    path.to_str().filter(|text| !text.contains(['\n', '\r'])).with_context(|| {
        format!("{} is not UTF-8 or holds a line break; choose another folder", path.display())
    })
}
