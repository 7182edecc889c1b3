//! Reads what release 0.1 stored, to migrate it. Its intermediate files stay as they are: a blob can
//! name a row in one.
//!
//! ```text
//! in/a.txt    0.5 3   1               the rows, which for commands are any bytes
//! in/b.txt    -1  0   2
//! 7 17                                each row's task and length
//! 9 16
//! #evenkeel-1 0000000000000021 5c0de7a1     where the index starts, and the CRC-32 of all above
//! ```

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use super::format;
use crate::messages::cbor;
use crate::messages::mapreduce::{self as live, Checksum, Input, JobId, JobSpec, JobState, RetryId, TaskId};
use crate::store::blobs::BlobReader;
use crate::store::errors::cannot;
use crate::store::records::{self, Blob, Completed, EndedJob, Extent, FileName};
use crate::work::Work;
use crate::work::path::BytePath;

const MAGIC: &str = "#evenkeel-1 ";
const FOOTER: usize = MAGIC.len() + 16 + 1 + 8 + 1;
const LARGEST_INDEX: u64 = 1 << 20;

#[derive(Deserialize)]
enum Entry {
    Accepted { spec: Box<Spec>, folder: BytePath, submitted: Duration },
    Inputs(Vec<File>),
    Done { attempt: Option<u64>, node: String, tasks: Vec<u32> },
    Failed { task: u32, node: String, error: String },
    Retried { at: Duration },
    Ended(Ended),
}

#[derive(Deserialize)]
struct Spec {
    directory: BytePath,
    host: String,
    work: super::work_format::Work,
    rules: Rules,
    timeline: bool,
}

#[derive(Deserialize)]
struct Rules {
    backups: bool,
    retries: u32,
}

#[derive(Deserialize)]
struct File {
    path: BytePath,
    size: u64,
}

/// What format 2's summary lacks.
#[derive(Deserialize)]
struct Ended {
    folder: BytePath,
    files: Vec<(JobFile, Stamp)>,
}

#[derive(Deserialize)]
enum EndedSummary {
    Ended(format::Summary),
}

#[derive(Deserialize, PartialEq)]
enum JobFile {
    Output,
    Failures,
    Timeline,
}

#[derive(Deserialize)]
struct Stamp {
    length: u64,
    crc: u32,
}

#[derive(Deserialize)]
struct Trace {
    node: usize,
    start: f32,
    end: f32,
    kind: AttemptKind,
    ending: AttemptEnd,
}

#[derive(Deserialize)]
enum AttemptEnd {
    Finished,
    Rejected,
    Dropped,
}

#[derive(Deserialize)]
struct AttemptKind {
    sort: bool,
    backup: bool,
    stalled: bool,
}

/// One job, as far as its rows have been read.
#[derive(Default)]
pub struct Job {
    folder: BytePath,
    pub entries: Vec<records::Entry>,
    pub end: Option<EndedJob>,
}

impl Job {
    pub fn read(&mut self, id: JobId, row: &[u8]) -> io::Result<()> {
        let entry = match cbor::read(row)? {
            Entry::Accepted { spec, folder, submitted } => {
                let Spec { directory, host, work, rules, timeline } = *spec;
                let Rules { backups, retries } = rules;
                let spec =
                    Arc::new(JobSpec { backups, retries, timeline, ..JobSpec::new(work.into(), directory, host) });
                self.folder = folder.clone();
                // A job and all its inputs were written together.
                self.entries.push(records::Entry::Submitted { spec, folder, at: submitted });
                records::Entry::Sealed
            }
            Entry::Inputs(files) => records::Entry::Inputs(
                files.into_iter().map(|File { path, size }| Input { size, ..Input::of_file(path, None) }).collect(),
            ),
            Entry::Done { attempt, node, tasks } => {
                records::Entry::Done { node: node.into(), tasks: self.completed(attempt, &tasks)? }
            }
            Entry::Failed { task, node, error } => {
                // The task may have been done before, in a file that was then found damaged.
                self.entries.push(records::Entry::Damaged(vec![TaskId(task)]));
                records::Entry::Failed { node: node.into(), error, attempt: Completed::bare(TaskId(task)).into() }
            }
            Entry::Retried { at } => {
                records::Entry::Retried { id: RetryId(0), at, changes: Box::default(), result: None }
            }
            Entry::Ended(ended) => {
                let EndedSummary::Ended(summary) = cbor::read(row)?;
                return self.conclude(id, summary, ended);
            }
        };
        self.entries.push(entry);
        Ok(())
    }

    /// Leaves out the tasks whose file is missing or damaged, so that they run again.
    fn completed(&self, attempt: Option<u64>, tasks: &[u32]) -> io::Result<Vec<Completed>> {
        let rows = match attempt.map(|attempt| rows(&self.folder, FileName::Part(attempt))).transpose() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            rows => rows?,
        };
        let completed = |&task: &u32| {
            let output = rows.as_ref().map_or(Some(Blob::default()), |rows| rows.get(&task).copied())?;
            Some(Completed { output, ..Completed::bare(TaskId(task)) })
        };
        Ok(tasks.iter().filter_map(completed).collect())
    }

    fn conclude(&mut self, id: JobId, summary: format::Summary, Ended { folder, files }: Ended) -> io::Result<()> {
        let mut summary = summary.into_record(id);
        let stamp = |wanted| files.iter().find(|(file, _)| *file == wanted).map(|(_, stamp)| stamp);
        let result = stamp(JobFile::Output).map(|&Stamp { length, crc }| Blob {
            file: FileName::Output,
            offset: 0,
            checksum: Checksum { length, crc },
        });
        summary.output = result.map(|result| result.file.path(&folder).into());

        // Only a failed job kept its tasks.
        summary.status.is_whole = summary.status.state == JobState::Failed && !self.entries.is_empty();
        if !summary.status.is_whole {
            let spec = JobSpec::new(Work::Sentiment(Default::default()), BytePath::default(), String::new());
            self.entries = vec![records::Entry::Submitted {
                spec: spec.into(),
                folder: folder.clone(),
                at: summary.status.submitted,
            }];
        }
        if stamp(JobFile::Timeline).is_some() {
            self.entries.extend(timeline(&folder));
        }
        let retries = Vec::new();
        self.end = Some(EndedJob {
            summary,
            folder,
            result,
            retries,
            is_unreadable: false,
            is_collected: false,
            left_running: false,
        });
        Ok(())
    }
}

/// Nothing if its file has gone.
fn timeline(folder: &BytePath) -> Option<records::Entry> {
    let traces: Vec<Trace> = cbor::read_sequence(&fs::read(folder.as_path().join("timeline")).ok()?[..]).ok()?;
    let convert = |Trace { node, start, end, kind, ending }| {
        let fate = match ending {
            AttemptEnd::Rejected => live::Fate::Rejected,
            _ if kind.stalled => live::Fate::Delayed,
            AttemptEnd::Finished => live::Fate::Done,
            AttemptEnd::Dropped => live::Fate::Dropped,
        };
        live::Trace { node, start, end, task: TaskId(0), tasks: 0, fate, is_backup: kind.backup, is_reduce: kind.sort }
    };
    Some(records::Entry::Timeline { offset: 0, traces: traces.into_iter().map(convert).collect() })
}

/// Each task's row in an intermediate file. There are none if it is damaged.
fn rows(folder: &BytePath, file: FileName) -> io::Result<BTreeMap<u32, Blob>> {
    let (mut reader, path, mut rows) = (BlobReader::new(folder), file.path(folder), BTreeMap::new());
    let end = fs::metadata(&path).map_err(cannot("read", &path))?.len().saturating_sub(FOOTER as u64);
    let footer = parse_footer(&reader.read(Extent { file, offset: end, length: FOOTER })?);
    let Some((start, crc)) = footer.filter(|&(start, _)| start <= end && end - start <= LARGEST_INDEX) else {
        return Ok(rows);
    };
    if reader.checksum(file, 0, end)?.crc != crc {
        return Ok(rows);
    }
    let (index, mut offset) = (reader.read(Extent { file, offset: start, length: (end - start) as usize })?, 0);
    for (task, length) in String::from_utf8_lossy(&index).lines().map_while(parse_row) {
        let checksum = reader.checksum(file, offset, length)?;
        rows.insert(task, Blob { file, offset, checksum });
        offset += checksum.length;
    }
    Ok(rows)
}

fn parse_footer(footer: &[u8]) -> Option<(u64, u32)> {
    let (start, crc) = str::from_utf8(footer).ok()?.strip_prefix(MAGIC)?.strip_suffix('\n')?.split_once(' ')?;
    Some((u64::from_str_radix(start, 16).ok()?, u32::from_str_radix(crc, 16).ok()?))
}

fn parse_row(line: &str) -> Option<(u32, u64)> {
    let (task, length) = line.split_once(' ')?;
    Some((task.parse().ok()?, length.parse().ok()?))
}
