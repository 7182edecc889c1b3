//! A private copy of the part of the submitter's tree that one assignment needs.
//!
//! Each file is at its absolute path below the sandbox's root, so that `../data/a` means what it did. Making
//! folders takes longer than a short command does, so a sandbox is swept and used again. It keeps the shared
//! files that the task left alone.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};

use super::tree::{Look, entries_under, remove_tree};
use crate::files::fragments::{Outgoing, Sink};
use crate::messages::mapreduce::{Digest, Fragment, Header, Replaces};
use crate::store::durable::close;
use crate::work::path::{BytePath, place_under, shown};

struct Placed {
    header: Header,
    /// If it is shared.
    digest: Option<Digest>,
    look: Look,
}

pub struct Sandbox {
    root: PathBuf,
    /// The job's directory, and our copy of it.
    original: PathBuf,
    pub directory: PathBuf,
    files: HashMap<PathBuf, Placed>,
    folders: HashSet<PathBuf>,
    /// What the last sweep kept, and this assignment has not asked for yet.
    spare_files: HashMap<PathBuf, Placed>,
    spare_folders: HashSet<PathBuf>,
    /// All that was in it once its command had ended, if we have looked.
    contents: Option<Vec<(PathBuf, Metadata)>>,
}

#[derive(Debug, thiserror::Error)]
pub enum ChangeError {
    #[error(
        "it wrote {0} on a node that has only a copy of that place, and only files inside the job's directory come back"
    )]
    Outside(BytePath),
    #[error(
        "{0} has been changed in place, and this node's tasks share it because it is large; write a new file instead"
    )]
    Shared(BytePath),
    #[error("it named a file after the path of this node's copy of its input; give the inputs by relative paths")]
    NamedAfterCopy,
    #[error("cannot bring back {0}: {1}")]
    Unreadable(BytePath, io::Error),
}

pub fn create(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o600).open(path)
}

/// A child that another thread is starting has all our descriptors for a moment, and the kernel will not execute a
/// file that is open for writing. A lock lasts until the last of them is closed, so this waits for that.
pub fn close_for_use(file: File, path: &Path) -> io::Result<()> {
    let is_locked = file.lock().is_ok();
    close(file)?;
    if is_locked && let Ok(again) = File::open(path) {
        again.lock_shared()?;
    }
    Ok(())
}

impl Sandbox {
    pub fn new(scratch: &Path, original: &Path) -> io::Result<Self> {
        let root = scratch.join(format!("{:08x}", rand::random::<u32>()));
        let directory = place_under(&root, original, Path::new(""));
        let (files, folders, spare_files, spare_folders, contents) = Default::default();
        let sandbox =
            Self { root, original: original.into(), directory, files, folders, spare_files, spare_folders, contents };
        fs::create_dir_all(&sandbox.directory).map(|()| sandbox)
    }

    pub fn path_of(&self, name: &Path) -> PathBuf {
        place_under(&self.root, &self.original, name)
    }

    /// The name by which the submitter would know a path in the sandbox.
    pub fn name_of(&self, path: &Path) -> BytePath {
        match (path.strip_prefix(&self.directory), path.strip_prefix(&self.root)) {
            (Ok(inside), _) => shown(inside),
            (_, Ok(outside)) => shown(Path::new("/").join(outside)),
            _ => shown(path),
        }
    }

    pub fn has_file(&self, path: &Path) -> bool {
        self.files.contains_key(path)
    }

    // Filling it.

    /// With those above it.
    pub fn add_folder(&mut self, path: &Path) -> io::Result<()> {
        if self.directory.starts_with(path) || self.folders.contains(path) {
            return Ok(());
        }
        self.add_folder(path.parent().ok_or(io::ErrorKind::InvalidInput)?)?;
        if self.spare_files.remove(path).is_some() {
            fs::remove_file(path)?;
        }
        if !self.spare_folders.remove(path) {
            fs::create_dir(path)?;
        }
        self.folders.insert(path.into());
        Ok(())
    }

    /// Returns where to put a file, or nothing if it is there already.
    pub fn make_room(&mut self, header: &Header, digest: Option<Digest>) -> io::Result<Option<PathBuf>> {
        let path = self.path_of(header.name.as_path());
        self.add_folder(path.parent().unwrap_or(&path))?;
        let is_wanted = |spare: &Placed| {
            (spare.digest, &spare.header) == (digest, header)
                && path.metadata().is_ok_and(|it| spare.look.is_untouched(&it))
        };
        match self.spare_files.remove(&path) {
            Some(spare) if is_wanted(&spare) => drop(self.files.insert(path.clone(), spare)),
            Some(_) => fs::remove_file(&path)?,
            None => {}
        }
        Ok(Some(path).filter(|path| !self.has_file(path)))
    }

    pub fn on_placed(&mut self, path: PathBuf, header: Header, digest: Option<Digest>) -> io::Result<()> {
        let look = Look::of(&path.metadata()?);
        self.files.insert(path, Placed { header, digest, look });
        Ok(())
    }

    /// Removes what is left of an earlier task.
    pub fn drop_spares(&mut self) -> io::Result<()> {
        let mut folders = Vec::from_iter(self.spare_folders.drain());
        folders.sort_unstable();
        self.spare_files.drain().try_for_each(|(path, _)| fs::remove_file(path))?;
        folders.iter().rev().try_for_each(fs::remove_dir)
    }

    // After its command.

    fn is_as_placed(&self, path: &Path, found: &Metadata) -> bool {
        match found.is_dir() {
            true => self.directory.starts_with(path) || self.folders.contains(path),
            false => self.files.get(path).is_some_and(|placed| placed.look.is_untouched(found)),
        }
    }

    /// Gives what the command has made or changed. Unless it ran `inside` our directory, that should be nothing.
    pub fn changes(&mut self, inside: bool, to: &mut Sink) -> Result<(), ChangeError> {
        let contents = entries_under(&self.root).map_err(|error| ChangeError::Unreadable(shown("its files"), error))?;
        let is_cache = |path: &Path| path.iter().any(|part| part == "__pycache__");
        for (path, found) in contents.iter().filter(|(path, found)| !self.is_as_placed(path, found) && !is_cache(path))
        {
            let name = self.name_of(path);
            let replaces = match self.files.get(path) {
                _ if !inside || !path.starts_with(&self.directory) => return Err(ChangeError::Outside(name)),
                _ if name.as_path().iter().any(|part| Some(part) == self.root.file_name()) => {
                    return Err(ChangeError::NamedAfterCopy);
                }
                Some(sent) if !sent.look.is_same_file(found) => Replaces::Name(sent.header.version),
                Some(sent) if sent.look.is_linked() => return Err(ChangeError::Shared(name)),
                Some(sent) => Replaces::Content(sent.header.version),
                None => Replaces::Nothing,
            };
            let given = match found.file_type() {
                kind if kind.is_dir() => to(Fragment::Folder(name.clone(), found.mode())),
                kind if kind.is_symlink() => path
                    .read_link()
                    .and_then(|it| to(Fragment::Link { name: name.clone(), target: it.into(), replaces })),
                kind if kind.is_file() => Outgoing::open(path)
                    .and_then(|file| file.pour(Fragment::File(file.header(name.as_path(), replaces)), to)),
                _ => Ok(()),
            };
            given.map_err(|error| ChangeError::Unreadable(name, error))?;
        }
        self.contents = Some(contents);
        Ok(())
    }

    /// After an error it is of no further use.
    pub fn sweep(&mut self) -> io::Result<()> {
        let contents = self.contents.take().map_or_else(|| entries_under(&self.root), Ok)?;
        self.spare_files.clear();
        self.spare_folders.clear();
        for (path, found) in contents.into_iter().rev() {
            let is_as_placed = self.is_as_placed(&path, &found);
            match self.files.remove(&path).filter(|placed| is_as_placed && placed.digest.is_some()) {
                Some(shared) => drop(self.spare_files.insert(path, shared)),
                None if !found.is_dir() => fs::remove_file(path)?,
                None if !is_as_placed => fs::remove_dir(path)?,
                None if self.folders.contains(&path) => drop(self.spare_folders.insert(path)),
                None => {}
            }
        }
        self.files.clear();
        self.folders.clear();
        if self.directory.symlink_metadata()?.is_dir() { Ok(()) } else { Err(io::ErrorKind::NotADirectory.into()) }
    }

    pub fn is_disk_full(&self) -> bool {
        rustix::fs::statvfs(&self.root)
            .is_ok_and(|disk| disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < 1 << 16)
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        remove_tree(&self.root);
    }
}
