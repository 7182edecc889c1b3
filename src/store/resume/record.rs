//! What a run ran, and what its results depend on.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use crate::messages::mapreduce::{CHUNK, Checksum, JobId};
use crate::store::errors::cannot;
use crate::store::folders;
use crate::store::journal::{Durability, Journal, JournalError};
use crate::store::runs::{RECORD, RunFolder};
use crate::work::command::{Commands, MapLine};
use crate::work::path::shown;

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    /// The directory, the map command, what stands for `{}` in it, and whether its outputs are kept sorted.
    command: (String, String, Option<String>, bool),
    /// The other things that its results depend on, by the names that users know them by.
    conditions: BTreeMap<String, String>,
    began: SystemTime,
}

pub fn open_journal(folder: &RunFolder) -> Result<Journal, JournalError> {
    Journal::open(&folder.path().join("journal.sqlite"), Durability::Crash)
}

impl Record {
    pub fn new(commands: &Commands, line: &MapLine, directory: &Path) -> Self {
        let variables = BTreeMap::from_iter(commands.environment.iter().cloned());
        let options = [
            ("--shell", commands.shell.program().into()),
            ("--ok-exit", format!("{:?}", commands.ok_exit)),
            ("--combine", commands.combine().unwrap_or_default().into()),
            ("--tag", commands.tags.to_string()),
            ("--env", format!("{:x?}", &Sha256::digest(format!("{variables:?}"))[..])),
        ];
        let script = |path: PathBuf| {
            (shown(path.strip_prefix(directory).unwrap_or(&path)).to_string(), digest(&path).unwrap_or_default())
        };
        let conditions = options
            .into_iter()
            .map(|(name, value)| (name.into(), value))
            .chain(line.scripts(directory).into_iter().map(script))
            .chain(
                commands.send.iter().map(|path| (format!("--send {path}"), summary(&directory.join(path.as_path())))),
            );
        let command =
            (shown(directory).to_string(), commands.map.clone(), commands.marker.clone(), commands.by_key.is_some());
        Self { command, conditions: conditions.collect(), began: SystemTime::now() }
    }

    /// Makes the folder a record, and returns its journal.
    pub fn begin(&self, folder: &RunFolder) -> io::Result<Journal> {
        let (journal, path) = (open_journal(folder).map_err(io::Error::other)?, folder.path().join(RECORD));
        let record = serde_json::to_vec(&Self { began: SystemTime::now(), ..self.clone() })?;
        fs::write(&path, record).map_err(cannot("write", &path)).map(|()| journal)
    }

    /// The folders of the same command's runs, oldest first.
    pub(super) fn earlier_runs(&self, parent: &Path) -> Vec<(JobId, PathBuf, Self)> {
        let read = |folder: &Path| serde_json::from_slice::<Self>(&fs::read(folder.join(RECORD)).ok()?).ok();
        let runs =
            folders::jobs_in(parent).filter_map(|(job, folder)| read(&folder).map(|record| (job, folder, record)));
        let mut runs = Vec::from_iter(runs.filter(|(.., record)| record.command == self.command));
        runs.sort_by_key(|(job, _, record)| (record.began, *job));
        runs
    }

    /// The names of the conditions that were otherwise for an earlier run.
    pub(super) fn changed_since<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = &'a String> {
        earlier.conditions.iter().filter(|&(name, was)| self.conditions.get(name) != Some(was)).map(|(name, _)| name)
    }
}

fn digest(path: &Path) -> io::Result<String> {
    let (mut file, mut checksum, mut buffer) = (fs::File::open(path)?, Checksum::default(), vec![0; CHUNK]);
    while let length @ 1.. = file.read(&mut buffer)? {
        checksum.add(&buffer[..length]);
    }
    Ok(format!("{} bytes, CRC-32 {:08x}", checksum.length, checksum.crc))
}

/// Of a file, or of all in a folder, without reading them: they may be large.
fn summary(top: &Path) -> String {
    let mut checksum = Checksum::default();
    let entries = WalkDir::new(top).follow_links(true).sort_by_file_name().into_iter();
    for entry in entries.filter_entry(|entry| entry.file_name() != "__pycache__").flatten() {
        if let Some(file) = entry.metadata().ok().filter(|it| it.is_file()) {
            checksum.add(format!("{:?} {} {:?}", entry.path(), file.len(), file.modified().ok()).as_bytes());
        }
    }
    format!("{checksum:?}")
}
