//! Where our files go.
//!
//! ```text
//! WORK-DIR/evenkeel@HOST_ADDRESS/   one server's, or `evenkeel@runs` for jobs run in one process
//!     JOB/parts/NUMBER              tasks' standard output: the intermediate files
//!     JOB/logs/NUMBER               their standard error
//!     JOB/pieces/NUMBER             their standard input, if that was cut from a stream
//!     JOB/output                    what the reduce stage wrote
//!     JOB/mirror                    the submitter's files, if the server cannot see them
//!     .trash-NUMBER                 on its way out
//! ```
//!
//! We create, make private and delete only within a folder whose name starts with `evenkeel@`.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::errors::cannot;
use crate::messages::mapreduce::JobId;

const OURS: &str = "evenkeel@";
/// The usual name of the cluster key's file.
pub const KEY: &str = "cluster.key";

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// `$XDG_CONFIG_HOME/evenkeel`.
pub fn config_home() -> io::Result<PathBuf> {
    home("XDG_CONFIG_HOME", ".config")
}

/// `$XDG_STATE_HOME/evenkeel`.
pub fn state_home() -> io::Result<PathBuf> {
    home("XDG_STATE_HOME", ".local/state")
}

/// `$XDG_CACHE_HOME/evenkeel`.
pub fn cache_home() -> io::Result<PathBuf> {
    home("XDG_CACHE_HOME", ".cache")
}

fn home(variable: &str, under_home: &str) -> io::Result<PathBuf> {
    let given = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let base = given.or_else(|| Some(std::env::home_dir()?.join(under_home)));
    Ok(base
        .ok_or_else(|| io::Error::other(format!("there is no home directory; set HOME or {variable}")))?
        .join("evenkeel"))
}

pub fn is_ours(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(OURS.as_bytes())
}

pub fn own_name(owner: &str) -> String {
    let name = owner.replace(|character: char| !character.is_ascii_alphanumeric() && !".-".contains(character), "_");
    format!("{OURS}{name}")
}

/// Makes or finds our private folder within `parent`.
pub fn own_folder(parent: &Path, owner: &str) -> io::Result<PathBuf> {
    let path = std::path::absolute(parent)?.join(own_name(owner));
    create(parent)?;
    create(&path)?;
    // In a directory such as /tmp, someone else may have made it first. Comparing with a file of our
    // own, and not with our user id, also holds on a mount that maps users.
    let ours = tempfile::tempfile_in(&path).and_then(|file| file.metadata()).map_err(cannot("write in", &path))?;
    let folder = fs::symlink_metadata(&path)?;
    if !folder.is_dir() || folder.uid() != ours.uid() {
        return Err(cannot("use", &path)(io::Error::other("it is a link, or belongs to another user")));
    }
    Ok(path)
}

/// Makes a private folder, and those above it.
pub fn create(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(cannot("create", folder))
}

/// Nothing if it cannot be read.
pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The folders of jobs in one of our folders.
pub fn jobs_in(folder: &Path) -> impl Iterator<Item = (JobId, PathBuf)> + use<> {
    entries(folder).filter_map(|path| Some((path.file_name()?.to_str()?.parse().ok()?, path)))
}

/// How long ago a file or folder last changed.
pub fn age(path: &Path) -> Option<Duration> {
    Some(fs::metadata(path).ok()?.modified().ok()?.elapsed().unwrap_or_default())
}

/// Removes a file or a folder, with a warning if it cannot.
pub fn remove(path: &Path) {
    let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    if let Err(error) = removed
        && error.kind() != io::ErrorKind::NotFound
    {
        tracing::warn!("{}", cannot("remove", path)(error));
    }
}
