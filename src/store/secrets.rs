//! Files that only their owner may read: the cluster key, and the metrics token.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use crate::work::path::shown;

/// The file is written under another name, and then given its own only if that is still free. So of several processes
/// that start together, all read the secret of the first.
pub fn create_secret(path: &Path, what: &str, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    // A temporary file has mode 0600.
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    write(draft.as_file_mut())?;
    draft.as_file().sync_all()?;
    match draft.persist_noclobber(&path) {
        Ok(_) => tracing::info!("made a new {what}, {}", shown(&path)),
        Err(lost) if lost.error.kind() == io::ErrorKind::AlreadyExists => {}
        Err(failed) => return Err(failed.error),
    }
    Ok(())
}
