//! What pre-receive tells the last hook, which sees no push options. It holds no proof.
//!
//! A note is a line of JSON, then one line for each ref that has something more to it. Git may
//! start the hook once for every ref, so those lines are sorted and of one width: finding one
//! takes a few reads, and a push of many refs stays linear.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use fence_common::Resource;
use fence_common::disk::{self, Disk, Flush, RealDisk};
use fence_common::marks::{Error, History};
use fence_rules::repo::Update;
use fence_rules::tokens::{self, Claim};
use fence_rules::{Examined, RefChange};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::process::{Liveness, ProcessKey};
use crate::state::State;

const VERSION: u32 = 1;
const KEY_BYTES: usize = 32;
/// When to remove a note whose process cannot be seen from here.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub claim: Option<Claim>,
    /// Pre-receive let it through under `warn` or `agent-merges`, and has logged that.
    #[serde(rename = "warned")]
    pub is_let_through: bool,
    /// More than one ref, so a late refusal may come after some have landed.
    pub many_refs: bool,
    /// The guarded paths that the push changes, which [`RefNote::paths`] counts in.
    pub paths: Vec<Resource>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RefNote {
    /// A symbolic ref. Its target has a line of its own in the transaction.
    pub is_alias: bool,
    /// The guarded paths that the update changes.
    pub paths: Vec<usize>,
    /// A delete whose old id git will not compare, since the client gave none that exists.
    pub is_blind_delete: bool,
    /// For such a delete under path or history rules: the tip that they judged, or "".
    pub judged_tip: Option<String>,
    /// Whether the mark keeps the ref's history, and the base to keep.
    pub keeps_history: bool,
    pub base: Option<String>,
}

impl RefNote {
    /// The write to the ref itself.
    pub fn write_for(&self, update: &Update) -> tokens::Write {
        let mut write = tokens::Write::new(update.name.clone(), false);
        if self.keeps_history {
            write.history =
                History { tip: update.new.map(|id| id.to_string()), base: self.base.clone() };
        }
        write
    }
}

/// A note that has not been written yet.
#[derive(Default)]
pub struct Draft {
    pub summary: Summary,
    /// Only the refs that are special.
    pub refs: Vec<(Resource, RefNote)>,
}

impl Draft {
    /// For `changes`, which are all those of a push or one of them.
    pub fn of(examined: &Examined<'_>, changes: &[RefChange], claim: Option<&Claim>) -> Self {
        let paths: BTreeSet<&Resource> = changes.iter().flat_map(|change| &change.paths).collect();
        let paths: Vec<Resource> = paths.into_iter().cloned().collect();
        let mut refs: Vec<(Resource, RefNote)> = Vec::new();
        for change in changes {
            let Update { old, new, .. } = change.update;
            let is_a_judged_delete = new.is_none() && examined.reads_content();
            let note = RefNote {
                is_alias: false,
                paths: change
                    .paths
                    .iter()
                    .filter_map(|path| paths.binary_search(path).ok())
                    .collect(),
                is_blind_delete: change.is_blind_delete,
                judged_tip: is_a_judged_delete
                    .then(|| old.map(|id| id.to_string()).unwrap_or_default()),
                keeps_history: change.history.is_some(),
                base: change.history.as_ref().and_then(|history| history.base.clone()),
            };
            if note != RefNote::default() {
                refs.push((change.update.name.clone(), note));
            }
            if let Some(alias) = &change.alias {
                refs.push((alias.clone(), RefNote { is_alias: true, ..RefNote::default() }));
            }
        }
        let many_refs = changes.len() > 1;
        Self {
            summary: Summary { claim: claim.cloned(), is_let_through: false, many_refs, paths },
            refs,
        }
    }

    /// For a push that the last hook must not judge.
    pub fn let_through() -> Self {
        Self { summary: Summary { is_let_through: true, ..Summary::default() }, refs: Vec::new() }
    }

    /// Not synced: a note is of no use after a crash.
    pub fn write(self, path: &Path) -> io::Result<()> {
        let line = |(name, note): &(Resource, RefNote)| {
            Ok(hashed(name.as_str()) + &serde_json::to_string(note)?)
        };
        let mut lines: Vec<String> = self.refs.iter().map(line).collect::<io::Result<_>>()?;
        lines.sort_unstable();
        let (width, summary) = (lines.iter().map(String::len).max().unwrap_or(0), self.summary);
        let header = Header { version: VERSION, width: width + 1, count: lines.len(), summary };
        let mut content = serde_json::to_vec(&header)?;
        content.push(b'\n');
        for line in lines {
            writeln!(content, "{line:width$}")?;
        }
        RealDisk.write(path, &content, Flush::Later).inspect_err(|_| drop(fs::remove_file(path)))
    }
}

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    width: usize,
    count: usize,
    summary: Summary,
}

/// The files of one receive-pack.
pub struct Notes {
    folder: PathBuf,
    pub process: ProcessKey,
}

pub struct Note {
    path: PathBuf,
    file: File,
    header: Header,
    lines_at: usize,
}

/// A name of one length for any text.
pub fn hashed(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..KEY_BYTES / 2])
}

impl Notes {
    pub fn of(state: &State, process: ProcessKey) -> Self {
        Self { folder: state.notes_folder(), process }
    }

    pub fn file(&self, extension: &str) -> PathBuf {
        self.folder.join(format!("{}.{extension}", self.process.as_str()))
    }

    pub fn write(&self, draft: Draft) -> Result<(), Error> {
        let written =
            disk::create_folder(&self.folder).and_then(|()| draft.write(&self.file("note")));
        written.map_err(Error::io("write in", &self.folder))
    }

    pub fn read(&self) -> Result<Option<Note>, Error> {
        Note::open(&self.file("note"))
    }

    pub fn record_landed<'r>(&self, names: impl Iterator<Item = &'r Resource>) -> io::Result<()> {
        let lines: String = names.map(|name| format!("{name}\n")).collect();
        disk::append_to(&self.file("landed"))?.write_all(lines.as_bytes())
    }

    pub fn landed(&self) -> Vec<String> {
        let text = fs::read_to_string(self.file("landed")).unwrap_or_default();
        let names: BTreeSet<&str> = text.lines().collect();
        names.into_iter().map(str::to_owned).collect()
    }
}

impl Note {
    /// `None` if there is none.
    pub fn open(path: &Path) -> Result<Option<Self>, Error> {
        let read = |file: File| -> io::Result<Self> {
            let mut line: Vec<u8> = Vec::new();
            let lines_at = BufReader::new(&file).read_until(b'\n', &mut line)?;
            let header: Header = serde_json::from_slice(&line)?;
            let size = header.width.checked_mul(header.count).and_then(|n| n.checked_add(lines_at));
            if header.version != VERSION
                || size.map(|size| size as u64) != Some(file.metadata()?.len())
            {
                return Err(io::Error::other(
                    "it is cut short, or from another version of git-fence",
                ));
            }
            Ok(Self { path: path.to_owned(), file, header, lines_at })
        };
        match File::open(path) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Ok(None)
            }
            file => file.and_then(read).map(Some).map_err(Error::io("read", path)),
        }
    }

    pub fn summary(&self) -> &Summary {
        &self.header.summary
    }

    pub fn about(&self, name: &Resource) -> Result<RefNote, Error> {
        self.search(name).map_err(Error::io("read", &self.path))
    }

    fn search(&self, name: &Resource) -> io::Result<RefNote> {
        let (mut low, mut high) = (0, self.header.count);
        while low < high {
            let middle = low + (high - low) / 2;
            let mut line = vec![0_u8; self.header.width];
            self.file
                .read_exact_at(&mut line, (self.lines_at + middle * self.header.width) as u64)?;
            let (found, json) = line.split_at_checked(KEY_BYTES).ok_or(ErrorKind::InvalidData)?;
            match found.cmp(hashed(name.as_str()).as_bytes()) {
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Greater => high = middle,
                std::cmp::Ordering::Equal => return Ok(serde_json::from_slice(json)?),
            }
        }
        Ok(RefNote::default())
    }
}

/// Removes the files of pushes that are over. No hook runs after a push's last ref, so each push
/// tidies up for those before it.
pub fn sweep(folder: &Path) {
    let (Some(me), Ok(entries)) = (ProcessKey::own(), fs::read_dir(folder)) else {
        return;
    };
    for path in entries.flatten().map(|entry| entry.path()) {
        let is_over = match me.liveness(&path.file_stem().unwrap_or_default().to_string_lossy()) {
            Liveness::Running => false,
            Liveness::Gone => true,
            Liveness::Unknown => is_older_than(&path, ABANDONED_AFTER),
        };
        if is_over {
            let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
        }
    }
}

pub fn is_older_than(path: &Path, age: Duration) -> bool {
    let modified = path.symlink_metadata().and_then(|metadata| metadata.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|elapsed| elapsed > age))
}
