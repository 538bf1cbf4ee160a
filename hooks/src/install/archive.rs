//! Tar files for forges that take their hooks as an upload.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;

#[derive(Default)]
pub struct Archive {
    files: BTreeMap<PathBuf, (Vec<u8>, u32)>,
}

impl Archive {
    pub fn add(&mut self, path: &Path, content: Vec<u8>, mode: u32) {
        self.files.insert(path.strip_prefix("/").unwrap_or(path).to_owned(), (content, mode));
    }

    pub fn copy(&mut self, from: &Path, to: &Path, mode: u32) -> anyhow::Result<()> {
        let content =
            std::fs::read(from).with_context(|| format!("cannot read {}", from.display()))?;
        self.add(to, content, mode);
        Ok(())
    }

    pub fn into_tar(self) -> anyhow::Result<Vec<u8>> {
        let mut tar = tar::Builder::new(Vec::new());
        let mut append = |path: &Path, kind: tar::EntryType, mode: u32, content: &[u8]| {
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(kind);
            header.set_mode(mode);
            header.set_size(content.len() as u64);
            header.set_uid(0);
            header.set_gid(0);
            header.set_mtime(fence_common::Timestamp::now().0 / 1000);
            tar.append_data(&mut header, path, content)
        };
        let folders: BTreeSet<&Path> =
            self.files.keys().flat_map(|path| path.ancestors().skip(1)).collect();
        for folder in folders.into_iter().filter(|folder| !folder.as_os_str().is_empty()) {
            append(folder, tar::EntryType::Directory, 0o755, &[])?;
        }
        for (path, (content, mode)) in &self.files {
            append(path, tar::EntryType::Regular, *mode, content)?;
        }
        Ok(tar.into_inner()?)
    }

    pub fn into_tar_gz(self) -> anyhow::Result<Vec<u8>> {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(&self.into_tar()?)?;
        Ok(gzip.finish()?)
    }
}
