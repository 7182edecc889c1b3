//! Format 2: how records look on disk, as CBOR.
//!
//! These types are the journal's own, so that messages can change freely. A new variant, or a new field
//! with a default, can be added. Any other change is a new format, and needs a migration.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::work_format::{Form, Work};
use crate::messages::{cbor, mapreduce as live};
use crate::store::records;
use crate::work::path::BytePath;
use crate::work::piece::{self, Kept, RowPlace};
use crate::work::process::Usage;
use crate::work::{Fingerprint, Resources};

pub fn write_entries(entries: &[records::Entry]) -> Vec<u8> {
    write(&Vec::from_iter(entries.iter().map(Entry::from)))
}

pub fn read_entries(bytes: &[u8]) -> io::Result<impl Iterator<Item = records::Entry> + use<>> {
    Ok(cbor::read::<Vec<Entry>>(bytes)?.into_iter().map(Into::into))
}

pub fn write_end(job: &records::EndedJob) -> Vec<u8> {
    write(&End::from(job))
}

pub fn read_end(job: live::JobId, bytes: &[u8]) -> io::Result<records::EndedJob> {
    Ok(cbor::read::<End>(bytes)?.into_record(job))
}

fn write(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    cbor::write(value, &mut bytes).expect("these types can be written, and to memory");
    bytes
}

fn convert<T, U: From<T>>(items: impl IntoIterator<Item = T>) -> Vec<U> {
    items.into_iter().map(U::from).collect()
}

#[derive(Serialize, Deserialize)]
enum Entry {
    Submitted { spec: Box<Spec>, folder: BytePath, at: Duration },
    Inputs(Vec<Input>),
    Sealed,
    Started(Vec<u32>),
    Done(String, Vec<Completed>),
    Failed { node: String, error: String, attempt: Completed },
    ReduceErrors(Blob),
    Damaged(Vec<u32>),
    Retried { id: u64, at: Duration, changes: Changes, result: Option<Blob> },
    Timeline { offset: usize, traces: Vec<Trace> },
}

impl From<&records::Entry> for Entry {
    fn from(entry: &records::Entry) -> Self {
        use records::Entry as E;
        let numbers = |tasks: &[live::TaskId]| tasks.iter().map(|task| task.0).collect();
        match entry {
            E::Submitted { spec, folder, at } => {
                Self::Submitted { spec: Box::new((**spec).clone().into()), folder: folder.clone(), at: *at }
            }
            E::Inputs(inputs) => Self::Inputs(convert(inputs)),
            E::Sealed => Self::Sealed,
            E::Started(tasks) => Self::Started(numbers(tasks)),
            E::Done { node, tasks } => Self::Done(node.to_string(), convert(tasks.iter().copied())),
            E::Failed { node, error, attempt } => {
                Self::Failed { node: node.to_string(), error: error.clone(), attempt: (**attempt).into() }
            }
            E::ReduceErrors(errors) => Self::ReduceErrors((*errors).into()),
            E::Damaged(tasks) => Self::Damaged(numbers(tasks)),
            E::Retried { id, at, changes, result } => {
                Self::Retried { id: id.0, at: *at, changes: (**changes).clone().into(), result: result.map(Into::into) }
            }
            E::Timeline { offset, traces } => {
                Self::Timeline { offset: *offset, traces: convert(traces.iter().copied()) }
            }
        }
    }
}

impl From<Entry> for records::Entry {
    fn from(entry: Entry) -> Self {
        let ids = |tasks: Vec<u32>| tasks.into_iter().map(live::TaskId).collect();
        match entry {
            Entry::Submitted { spec, folder, at } => Self::Submitted { spec: Arc::new((*spec).into()), folder, at },
            Entry::Inputs(inputs) => Self::Inputs(convert(inputs)),
            Entry::Sealed => Self::Sealed,
            Entry::Started(tasks) => Self::Started(ids(tasks)),
            Entry::Done(node, tasks) => Self::Done { node: node.into(), tasks: convert(tasks) },
            Entry::Failed { node, error, attempt } => {
                Self::Failed { node: node.into(), error, attempt: Box::new(attempt.into()) }
            }
            Entry::ReduceErrors(errors) => Self::ReduceErrors(errors.into()),
            Entry::Damaged(tasks) => Self::Damaged(ids(tasks)),
            Entry::Retried { id, at, changes, result } => Self::Retried {
                id: live::RetryId(id),
                at,
                changes: Box::new(changes.into()),
                result: result.map(Into::into),
            },
            Entry::Timeline { offset, traces } => Self::Timeline { offset, traces: convert(traces) },
        }
    }
}

/// The arguments, the size, the fingerprint and the piece.
#[derive(Serialize, Deserialize)]
struct Input(BytePath, u64, u64, Option<Box<Piece>>);

/// The header's length, the offset and the length; whether it is stored; its checksum; and for rows, their form and
/// the lines before them.
type Piece = (u64, u64, u64, bool, u32, Option<(Form, u64)>);

impl From<&live::Input> for Input {
    fn from(input: &live::Input) -> Self {
        let piece = input.piece.as_deref().map(|&piece::Piece { header, offset, length, kept, rows }| {
            let (Kept::InFile(sum) | Kept::Stored(sum)) = kept;
            (header, offset, length, kept == Kept::Stored(sum), sum, rows.map(|it| (it.form.into(), it.lines_before)))
        });
        Self(input.arguments.clone(), input.size, input.fingerprint.0, piece.map(Box::new))
    }
}

impl From<Input> for live::Input {
    fn from(Input(arguments, size, fingerprint, piece): Input) -> Self {
        let piece = piece.as_deref().map(|&(header, offset, length, is_stored, sum, rows)| {
            let kept = if is_stored { Kept::Stored(sum) } else { Kept::InFile(sum) };
            let rows = rows.map(|(form, lines_before)| RowPlace { form: form.into(), lines_before });
            Box::new(piece::Piece { header, offset, length, kept, rows })
        });
        Self { arguments, size, fingerprint: Fingerprint(fingerprint), piece }
    }
}

#[derive(Serialize, Deserialize)]
struct Spec {
    work: Work,
    directory: BytePath,
    host: String,
    origin: Option<Origin>,
    server_sees: Sight,
    backups: bool,
    retries: u32,
    timeline: bool,
    output: Option<BytePath>,
    format: Option<String>,
    /// Cores, bytes of memory, and GPUs.
    needs: (u32, u64, u32),
    halt: Option<u32>,
    is_unordered: bool,
    stdin: Option<BytePath>,
    has_output_header: bool,
    is_paced: bool,
}

impl From<live::JobSpec> for Spec {
    fn from(spec: live::JobSpec) -> Self {
        let origin = |live::Origin { kernel, mounts, device, inode, changed, is_on_network }| {
            (kernel, mounts, device, inode, changed, is_on_network)
        };
        Self {
            work: spec.work.into(),
            directory: spec.directory,
            host: spec.host,
            origin: spec.origin.map(origin),
            server_sees: match spec.server_sees {
                live::Sight::Everything => Sight::Everything,
                live::Sight::Directory => Sight::Directory,
                live::Sight::Nothing => Sight::Nothing,
            },
            backups: spec.backups,
            retries: spec.retries,
            timeline: spec.timeline,
            output: spec.output,
            format: spec.format,
            needs: (spec.needs.cpus, spec.needs.memory, spec.needs.gpus),
            halt: spec.halt,
            is_unordered: spec.is_unordered,
            stdin: spec.stdin,
            has_output_header: spec.has_output_header,
            is_paced: spec.is_paced,
        }
    }
}

impl From<Spec> for live::JobSpec {
    fn from(spec: Spec) -> Self {
        let origin = |(kernel, mounts, device, inode, changed, is_on_network)| live::Origin {
            kernel,
            mounts,
            device,
            inode,
            changed,
            is_on_network,
        };
        Self {
            work: spec.work.into(),
            directory: spec.directory,
            host: spec.host,
            origin: spec.origin.map(origin),
            server_sees: match spec.server_sees {
                Sight::Everything => live::Sight::Everything,
                Sight::Directory => live::Sight::Directory,
                Sight::Nothing => live::Sight::Nothing,
            },
            backups: spec.backups,
            retries: spec.retries,
            timeline: spec.timeline,
            output: spec.output,
            format: spec.format,
            needs: Resources { cpus: spec.needs.0, memory: spec.needs.1, gpus: spec.needs.2 },
            halt: spec.halt,
            is_unordered: spec.is_unordered,
            stdin: spec.stdin,
            has_output_header: spec.has_output_header,
            is_paced: spec.is_paced,
            is_fleeting: false,
        }
    }
}

/// The fields of [`live::Origin`], in order.
type Origin = (String, Option<[u64; 2]>, u64, u64, [i64; 2], bool);

#[derive(Serialize, Deserialize)]
enum Sight {
    Everything,
    Directory,
    Nothing,
}

#[derive(Serialize, Deserialize)]
struct Changes {
    reduce: Option<String>,
    timeout: Option<Duration>,
    retries: Option<u32>,
    /// Tasks, sizes and fingerprints.
    mended: Vec<(u32, u64, u64)>,
}

impl From<live::Changes> for Changes {
    fn from(live::Changes { reduce, timeout, retries, mended }: live::Changes) -> Self {
        Self {
            reduce,
            timeout,
            retries,
            mended: mended.into_iter().map(|(task, size, files)| (task.0, size, files.0)).collect(),
        }
    }
}

impl From<Changes> for live::Changes {
    fn from(Changes { reduce, timeout, retries, mended }: Changes) -> Self {
        Self {
            reduce,
            timeout,
            retries,
            mended: mended
                .into_iter()
                .map(|(task, size, files)| (live::TaskId(task), size, Fingerprint(files)))
                .collect(),
        }
    }
}

/// The task; its output and its errors, unless they are empty; its run; and its inputs' fingerprint.
#[derive(Serialize, Deserialize)]
struct Completed(u32, Option<Blob>, Option<Blob>, Run, u64);

/// Its attempts, its start in microseconds, its seconds, and a command's processor seconds, peak memory and status.
#[derive(Serialize, Deserialize)]
struct Run(u32, u64, f32, Option<(f32, Option<u64>, u8)>);

impl From<records::Completed> for Completed {
    fn from(records::Completed { task, output, errors, run, inputs }: records::Completed) -> Self {
        let [output, errors] = [output, errors].map(|blob| (!blob.is_empty()).then(|| blob.into()));
        let usage = run.usage.map(|usage| (usage.cpu_seconds, usage.peak_memory, usage.exit));
        Self(task.0, output, errors, Run(run.attempts, run.started.as_micros() as u64, run.seconds, usage), inputs.0)
    }
}

impl From<Completed> for records::Completed {
    fn from(Completed(task, output, errors, Run(attempts, started, seconds, usage), inputs): Completed) -> Self {
        let [output, errors] = [output, errors].map(|blob| blob.map(Into::into).unwrap_or_default());
        let usage = usage.map(|(cpu_seconds, peak_memory, exit)| Usage { cpu_seconds, peak_memory, exit });
        let run = live::TaskRun { attempts, started: Duration::from_micros(started), seconds, usage };
        Self { task: live::TaskId(task), output, errors, run, inputs: Fingerprint(inputs) }
    }
}

/// The file, the offset, the length and the CRC-32.
#[derive(Serialize, Deserialize)]
struct Blob(File, u64, u64, u32);

#[derive(Serialize, Deserialize)]
enum File {
    Part(u64),
    Log(u64),
    Earlier(u64),
    Piece(u32),
    Joined(u64),
    Output,
}

impl From<records::Blob> for Blob {
    fn from(blob: records::Blob) -> Self {
        let file = match blob.file {
            records::FileName::Part(number) => File::Part(number),
            records::FileName::Log(number) => File::Log(number),
            records::FileName::Earlier(number) => File::Earlier(number),
            records::FileName::Piece(task) => File::Piece(task.0),
            records::FileName::Joined(number) => File::Joined(number),
            records::FileName::Output => File::Output,
        };
        Self(file, blob.offset, blob.checksum.length, blob.checksum.crc)
    }
}

impl From<Blob> for records::Blob {
    fn from(Blob(file, offset, length, crc): Blob) -> Self {
        let file = match file {
            File::Part(number) => records::FileName::Part(number),
            File::Log(number) => records::FileName::Log(number),
            File::Earlier(number) => records::FileName::Earlier(number),
            File::Piece(task) => records::FileName::Piece(live::TaskId(task)),
            File::Joined(number) => records::FileName::Joined(number),
            File::Output => records::FileName::Output,
        };
        Self { file, offset, checksum: live::Checksum { length, crc } }
    }
}

/// The node, the start and the end; the first task, and how many; their fate; and whether it was a backup, and a reduce.
#[derive(Serialize, Deserialize)]
pub struct Trace(usize, f32, f32, u32, u32, Fate, bool, bool);

#[derive(Serialize, Deserialize)]
enum Fate {
    Delayed,
    Done,
    Failed,
    Rejected,
    Dropped,
}

impl From<live::Trace> for Trace {
    fn from(live::Trace { node, start, end, task, tasks, fate, is_backup, is_reduce }: live::Trace) -> Self {
        let fate = match fate {
            live::Fate::Delayed => Fate::Delayed,
            live::Fate::Done => Fate::Done,
            live::Fate::Failed => Fate::Failed,
            live::Fate::Rejected => Fate::Rejected,
            live::Fate::Dropped | live::Fate::Running => Fate::Dropped,
        };
        Self(node, start, end, task.0, tasks, fate, is_backup, is_reduce)
    }
}

impl From<Trace> for live::Trace {
    fn from(Trace(node, start, end, task, tasks, fate, is_backup, is_reduce): Trace) -> Self {
        let fate = match fate {
            Fate::Delayed => live::Fate::Delayed,
            Fate::Done => live::Fate::Done,
            Fate::Failed => live::Fate::Failed,
            Fate::Rejected => live::Fate::Rejected,
            Fate::Dropped => live::Fate::Dropped,
        };
        Self { node, start, end, task: live::TaskId(task), tasks, fate, is_backup, is_reduce }
    }
}

/// Format 1 has this too, without the fields that can be absent.
#[derive(Serialize, Deserialize)]
pub struct Summary {
    status: Status,
    nodes: Vec<Tally>,
    warnings: Vec<String>,
    error: Option<String>,
    output: Option<BytePath>,
}

#[derive(Serialize, Deserialize)]
struct Status {
    label: Label,
    state: State,
    files: usize,
    #[serde(default)]
    is_whole: bool,
    completed: usize,
    failed: usize,
    submitted: Duration,
    elapsed: Duration,
}

#[derive(Serialize, Deserialize)]
struct Label {
    title: String,
    ranks: bool,
    #[serde(default)]
    has_values: bool,
    #[serde(default)]
    is_json_array: bool,
    output: Option<BytePath>,
    format: Option<String>,
}

#[derive(Serialize, Deserialize)]
enum State {
    Done,
    Failed,
    Cancelled,
}

#[derive(Serialize, Deserialize)]
struct Tally {
    name: String,
    completed: u64,
    rejected: u64,
    attempts: u64,
}

impl From<live::Summary> for Summary {
    fn from(live::Summary { status, nodes, warnings, error, output }: live::Summary) -> Self {
        let live::JobStatus { label, state, files, is_whole, completed, failed, submitted, elapsed, .. } = status;
        let live::Label { title, ranks, is_json_array, is_of_files, output: file, format } = label;
        let label = Label { title, ranks, is_json_array, has_values: !is_of_files, output: file, format };
        let state = match state {
            live::JobState::Done => State::Done,
            live::JobState::Failed => State::Failed,
            live::JobState::Cancelled | live::JobState::Running => State::Cancelled,
        };
        let tally =
            |live::NodeTally { name, completed, rejected, attempts }| Tally { name, completed, rejected, attempts };
        let status = Status { label, state, files, is_whole, completed, failed, submitted, elapsed };
        Self { status, nodes: nodes.into_iter().map(tally).collect(), warnings, error, output }
    }
}

impl Summary {
    pub fn into_record(self, id: live::JobId) -> live::Summary {
        let Self {
            status: Status { label, state, files, is_whole, completed, failed, submitted, elapsed },
            nodes,
            warnings,
            error,
            output,
        } = self;
        let Label { title, ranks, is_json_array, has_values, output: file, format } = label;
        let label = live::Label { title, ranks, is_json_array, is_of_files: !has_values, output: file, format };
        let state = match state {
            State::Done => live::JobState::Done,
            State::Failed => live::JobState::Failed,
            State::Cancelled => live::JobState::Cancelled,
        };
        let tally =
            |Tally { name, completed, rejected, attempts }| live::NodeTally { name, completed, rejected, attempts };
        let status = live::JobStatus {
            id,
            label,
            state,
            files,
            is_whole,
            completed,
            failed,
            running: 0,
            hindrance: None,
            submitted,
            elapsed,
            rate: None,
        };
        live::Summary { status, nodes: nodes.into_iter().map(tally).collect(), warnings, error, output }
    }
}

#[derive(Serialize, Deserialize)]
struct End {
    summary: Summary,
    folder: BytePath,
    result: Option<Blob>,
    retries: Vec<u64>,
    is_unreadable: bool,
    is_collected: bool,
    left_running: bool,
}

impl From<&records::EndedJob> for End {
    fn from(job: &records::EndedJob) -> Self {
        let records::EndedJob { summary, folder, result, retries, is_unreadable, is_collected, left_running } =
            job.clone();
        let retries = retries.into_iter().map(|id| id.0).collect();
        Self {
            summary: summary.into(),
            folder,
            result: result.map(Into::into),
            retries,
            is_unreadable,
            is_collected,
            left_running,
        }
    }
}

impl End {
    fn into_record(self, id: live::JobId) -> records::EndedJob {
        let Self { summary, folder, result, retries, is_unreadable, is_collected, left_running } = self;
        let (result, retries) = (result.map(Into::into), retries.into_iter().map(live::RetryId).collect());
        records::EndedJob {
            summary: summary.into_record(id),
            folder,
            result,
            retries,
            is_unreadable,
            is_collected,
            left_running,
        }
    }
}
