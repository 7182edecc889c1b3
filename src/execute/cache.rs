//! The files that many tasks need, kept by their content.

use std::fs::{self, File, FileTimes};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use foldhash::{HashMap, HashSet};
use sha2::{Digest as _, Sha256};
use tempfile::NamedTempFile;

use super::sandbox::{close_for_use, create};
use super::tree::Look;
use crate::files::fragments::{Outgoing, stamp};
use crate::messages::mapreduce::{Digest, Header, Replaces};
use crate::store::folders;
use crate::work::path::BytePath;

/// Of a file of this size, only the first sandbox that needs it gets a copy, and the others get links. Tasks
/// cannot all change one file anyway, and one that changes a linked file fails.
const LINKED: u64 = 16 << 20;

pub struct Cache {
    folder: PathBuf,
    bound: u64,
    /// As we last counted it, with what we have added since.
    size: u64,
    /// The files whose content we have checked, as they were then.
    checked: HashMap<Digest, Look>,
    /// The large files that some sandbox has had a copy of.
    copied: HashSet<(BytePath, Digest)>,
}

/// Content that is on its way in.
pub struct Incoming {
    pub digest: Digest,
    file: NamedTempFile,
    hasher: Sha256,
}

impl Incoming {
    pub fn new(digest: Digest, scratch: &Path) -> io::Result<Self> {
        Ok(Self { digest, file: NamedTempFile::new_in(scratch)?, hasher: Sha256::new() })
    }

    pub fn add(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.hasher.update(bytes);
        self.file.as_file_mut().write_all(bytes)
    }
}

impl Cache {
    pub fn new(folder: PathBuf, bound: u64) -> Self {
        let mut cache = Self { folder, bound, size: u64::MAX, checked: HashMap::default(), copied: HashSet::default() };
        cache.trim(None);
        cache
    }

    fn path(&self, digest: Digest) -> PathBuf {
        self.folder.join(digest.to_string())
    }

    pub fn insert(&mut self, Incoming { digest, file, hasher }: Incoming) -> io::Result<()> {
        if Digest(hasher.finalize().into()) != digest {
            return Err(io::Error::other("it changed while it was being sent"));
        }
        let ((file, draft), path) = (file.into_parts(), self.path(digest));
        let stored = file.metadata()?;
        close_for_use(file, &draft)?;
        draft.persist(path)?;
        self.checked.insert(digest, Look::of(&stored));
        self.size = self.size.saturating_add(stored.blocks() * 512);
        self.trim(Some(digest));
        Ok(())
    }

    /// Nothing if it is missing, or a task or a power cut has changed it.
    fn open(&mut self, digest: Digest) -> Option<Outgoing> {
        let kept = Outgoing::open(&self.path(digest)).ok()?;
        let look = Look::of(&kept.metadata);
        if !self.checked.get(&digest).is_some_and(|before| before.has_same_content(&kept.metadata))
            && kept.digest().ok() != Some(digest)
        {
            folders::remove(&self.path(digest));
            return None;
        }
        self.checked.insert(digest, look);
        // That also sets its time of change, by which the least recently used is known.
        let _ = kept.file.set_times(FileTimes::new().set_accessed(SystemTime::now()));
        Some(kept)
    }

    /// Returns false if we lack the content.
    pub fn place(&mut self, digest: Digest, header: &Header, to: &Path) -> io::Result<bool> {
        let Some(mut kept) = self.open(digest) else { return Ok(false) };
        let is_alike = kept.header(header.name.as_path(), Replaces::Nothing) == *header;
        let links = header.version.size >= LINKED && !self.copied.insert((header.name.clone(), digest));
        if links && (is_alike || kept.metadata.nlink() == 1) {
            stamp(&kept.file, header)?;
            self.checked.insert(digest, Look::of(&kept.file.metadata()?));
            if fs::hard_link(self.path(digest), to).is_ok() {
                return Ok(true);
            }
        }
        let mut copy: File = create(to)?;
        io::copy(&mut kept.file, &mut copy)?;
        stamp(&copy, header)?;
        close_for_use(copy, to).map(|()| true)
    }

    /// No order is open.
    pub fn rest(&mut self) {
        self.copied.clear();
        self.trim(None);
    }

    /// Past the bound, removes what was used longest ago until there is a tenth to spare.
    fn trim(&mut self, spared: Option<Digest>) {
        if self.size <= self.bound {
            return;
        }
        let measured =
            |path: PathBuf| path.metadata().ok().map(|it| ((it.ctime(), it.ctime_nsec()), it.blocks() * 512, path));
        let mut files = Vec::from_iter(folders::entries(&self.folder).filter_map(measured));
        files.sort_unstable();
        self.size = files.iter().map(|(_, size, _)| size).sum();
        let (goal, spared) =
            (if self.size > self.bound { self.bound / 10 * 9 } else { self.bound }, spared.map(|it| self.path(it)));
        for (_, size, path) in files.into_iter().filter(|(.., path)| Some(path) != spared.as_ref()) {
            if self.size <= goal {
                break;
            }
            folders::remove(&path);
            self.size -= size;
        }
    }
}
