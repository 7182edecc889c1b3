//! What most commands need: their exit statuses, their files and their inputs.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;

use crate::net::ClusterKey;
use crate::settings::{Settings, keys};
use crate::sources::lines::decoded;
use crate::store::folders;
use crate::work::path::shown;

/// A mistake in the command line, the settings or the files that they name: exit status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(String);

pub fn usage(mistake: impl std::fmt::Display) -> anyhow::Error {
    Usage(mistake.to_string()).into()
}

/// The name that we were called by.
pub fn program() -> String {
    let called = std::env::args_os().next().unwrap_or_default();
    Path::new(&called).file_name().map_or_else(|| "node".into(), |name| name.to_string_lossy().into_owned())
}

pub fn is_closed_pipe(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
}

pub fn exit_status(succeeded: bool) -> ExitCode {
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

pub fn cluster_key(settings: &Settings) -> Result<ClusterKey> {
    let path = settings.path(&keys::KEY).map_or_else(|| folders::config_home().map(|home| home.join(folders::KEY)), Ok);
    path.and_then(|path| ClusterKey::load(&path)).map_err(usage)
}

pub fn work_dir(settings: &Settings) -> Result<PathBuf> {
    settings.path(&keys::WORK_DIR).map_or_else(folders::state_home, Ok).map_err(usage)
}

pub fn seed(settings: &Settings) -> u64 {
    settings.get(&keys::SEED).unwrap_or_else(rand::random)
}

/// The named files, or standard input if there are none. Each comes with its name, for messages.
pub fn open_all(paths: &[PathBuf]) -> impl Iterator<Item = Result<(String, Box<dyn io::BufRead>)>> {
    let paths = paths.iter().map(PathBuf::as_path).chain(paths.is_empty().then(|| Path::new("-")));
    paths.map(|path| {
        if path == Path::new("-") {
            return Ok(("standard input".into(), decoded(io::stdin())));
        }
        let file = std::fs::File::open(path).map_err(crate::store::cannot("read", path)).map_err(usage)?;
        Ok((crate::work::path::shown(path).to_string(), decoded(file)))
    })
}

/// A result must not replace a file that the user named for reading.
pub fn check_not_read<'a>(named: impl Iterator<Item = &'a Path>, result: &Path) -> Result<()> {
    for (path, real) in named.filter(|_| result.exists()).filter_map(|path| Some((path, path.canonicalize().ok()?))) {
        if real == result {
            return Err(usage(format!(
                "{} is both read and written by this command; write the result elsewhere",
                shown(path)
            )));
        } else if result.starts_with(real) {
            tracing::warn!("{} will be replaced, so it is not an input", shown(result));
        }
    }
    Ok(())
}
