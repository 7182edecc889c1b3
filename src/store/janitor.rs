//! Does the slow things, removing and syncing, on a thread of its own so that they hold nothing up.
//!
//! What is to go is first renamed, which takes no time and frees its name. If we crash before it has
//! gone, the new name tells the next start to finish the job.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread::JoinHandle;

use super::durable::{sync, sync_folder_of};
use super::errors::cannot;
use super::folders;
use super::records::{EndedJob, FileName};

const TRASH: &str = ".trash-";
/// For more files than this, it is quicker to sync their whole file system.
const SYNCED_SINGLY: usize = 32;

type Chore = Box<dyn FnOnce() + Send>;

/// Its thread starts with its first chore.
#[derive(Default)]
pub struct Janitor(Option<(mpsc::Sender<Chore>, JoinHandle<()>)>);

impl Janitor {
    pub fn later(&mut self, chore: impl FnOnce() + Send + 'static) {
        if self.0.is_none() {
            let (chores, queue) = mpsc::channel::<Chore>();
            let work = move || {
                for chore in queue {
                    chore();
                }
            };
            self.0 = std::thread::Builder::new().name("janitor".into()).spawn(work).ok().map(|thread| (chores, thread));
        }
        match &self.0 {
            Some((chores, _)) => drop(chores.send(Box::new(chore))),
            None => chore(),
        }
    }

    /// Removes a job's folder, or something in it.
    pub fn discard(&mut self, job_folder: &Path, path: &Path) {
        let trash = job_folder.with_file_name(format!("{TRASH}{:x}", rand::random::<u64>()));
        match fs::rename(path, &trash) {
            Ok(()) => self.later(move || folders::remove(&trash)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            // A full disk may have no room for a new name.
            Err(_) => folders::remove(path),
        }
    }

    /// Waits for all its chores.
    pub fn finish(self) {
        if let Some((chores, thread)) = self.0 {
            drop(chores);
            let _ = thread.join();
        }
    }
}

/// What a crash left half removed in one of our folders.
pub fn trash_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folders::entries(folder)
        .filter(|path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(TRASH.as_bytes())))
}

/// Makes what a client would be given of an ended job survive a power cut.
pub fn sync_result(job: &EndedJob) -> io::Result<()> {
    let folder = job.folder.as_path();
    let files = match job.result {
        Some(result) => vec![result.file.path(&job.folder)],
        None => folders::entries(&folder.join(FileName::PARTS)).take(SYNCED_SINGLY + 1).collect(),
    };
    let Some(first) = files.first() else { return Ok(()) };
    if files.len() > SYNCED_SINGLY {
        return File::open(folder).and_then(|folder| Ok(rustix::fs::syncfs(folder)?)).map_err(cannot("sync", folder));
    }
    for file in &files {
        File::open(file).and_then(|file| sync(&file)).map_err(cannot("sync", file))?;
    }
    let mut names = first.ancestors().take_while(|path| path.starts_with(folder));
    names.try_for_each(sync_folder_of).map_err(cannot("sync", folder))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_free_at_once_however_busy_the_janitor_is() {
        let (root, mut janitor, (release, held)) =
            (tempfile::tempdir().unwrap(), Janitor::default(), mpsc::channel::<()>());
        let (job, parts) = (root.path().join("job"), root.path().join("job/parts"));
        fs::create_dir_all(&parts).and_then(|()| fs::write(parts.join("1"), "")).unwrap();
        janitor.later(move || _ = held.recv());
        janitor.discard(&job, &parts);
        assert_eq!((parts.exists(), trash_in(root.path()).count()), (false, 1));
        drop(release);
        janitor.finish();
        assert_eq!(trash_in(root.path()).count(), 0);
    }
}
