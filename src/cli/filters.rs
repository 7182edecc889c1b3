//! `score` and `rank`: the map step and the sort step as plain filters, for other engines.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use bstr::ByteSlice;
use ignore::overrides::Override;

use super::common::{check_not_read, exit_status, open_all, usage};
use super::delivery::warn_of_undecodable;
use super::following::{report_failure, report_unshown_failures};
use super::sentiment_options::SentimentOptions;
use crate::local::rows::RowRun;
use crate::messages::Threads;
use crate::messages::mapreduce::{Failure, Input, MOST_TASKS, TaskId};
use crate::report::{Format, ranking};
use crate::sources::lines::{Line, LineEnd, LineError, Lines, decoded, with_newlines};
use crate::sources::paths::{self, is_stdin};
use crate::store::destination::Destination;
use crate::work::sentiment::{self, Analysis, Record, Scorer};
use crate::work::{cores, on_threads};

/// Paths are scored this many at a time, so that memory does not grow with the list.
const BLOCK: usize = 4096;

/// `rank` holds its records in memory, so their size has a limit as well as their number.
const MOST_RECORD_BYTES: usize = 1 << 30;

#[derive(clap::Args)]
pub struct Score {
    /// Files and directories; - is standard input, as a text [default: the files that standard input names, one a
    /// line; with --column or --lines, its rows]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Names on standard input end with NUL, as from `find -print0`
    #[arg(short = '0', long, conflicts_with_all = ["paths", "rows"])]
    null: bool,
    /// How to print rows [default: as they came]
    #[arg(long, requires = "rows")]
    format: Option<Format>,
    /// Write the result to a file, and not to standard output
    #[arg(long, short, value_name = "FILE", requires = "rows")]
    output: Option<PathBuf>,
    /// How many threads to use [default: every core]
    #[arg(long, short = 'j', value_name = "N")]
    threads: Option<Threads>,
    #[command(flatten)]
    sentiment: SentimentOptions,
}

impl Score {
    pub fn run(&self) -> Result<ExitCode> {
        let (analysis, threads) = (self.sentiment.analysis()?, self.threads.map_or_else(cores, Threads::get));
        if self.sentiment.has_rows() {
            return self.score_rows(&analysis, threads);
        }
        let scorer = Scorer::new(&analysis);
        let mut paths = self.paths()?.peekable();
        let (mut out, mut all_scored) = (io::stdout().lock(), true);
        while paths.peek().is_some() {
            let block: Vec<_> = paths.by_ref().take(BLOCK).collect::<Result<_>>()?;
            let grain = 1 + block.len() / 256;
            let lines = on_threads(
                || threads,
                block,
                grain,
                |Input { arguments: path, size, .. }| {
                    let sentiment = match is_stdin(path.as_path()) && !self.paths.is_empty() {
                        true => scorer.score(io::stdin()),
                        false => scorer.score_listed(path.as_path(), size, threads),
                    };
                    if let Err(error) = &sentiment {
                        tracing::error!("{path} failed: {error}");
                    }
                    (sentiment.is_ok(), Record::new(path, sentiment.map_err(|fault| fault.to_string())).to_line())
                },
            );
            all_scored &= lines.iter().all(|(scored, _)| *scored);
            out.write_all(String::from_iter(lines.into_iter().map(|(_, line)| line)).as_bytes())?;
        }
        Ok(exit_status(all_scored))
    }

    fn score_rows(&self, analysis: &Analysis, threads: usize) -> Result<ExitCode> {
        let destination = Destination::new(self.output.as_deref()).map_err(usage)?;
        let named = self.paths.iter().map(PathBuf::as_path).chain(self.sentiment.lists());
        destination.file().map_or(Ok(()), |result| check_not_read(named, result))?;
        let run = RowRun::new(&self.paths, destination.file().as_slice(), analysis, &self.sentiment.rows(self.format)?);
        let (run, mut draft) = (run.map_err(usage)?, destination.open()?);
        run.write(&mut draft, threads)?;
        Ok(draft.publish().map(|()| ExitCode::SUCCESS)?)
    }

    fn paths(&self) -> Result<Box<dyn Iterator<Item = Result<Input>>>> {
        if !self.paths.is_empty() {
            let inputs = paths::list_with_streams(&self.paths, &[], &Override::empty()).map_err(usage)?;
            return Ok(Box::new(inputs.into_iter().map(Ok)));
        }
        let (end, advice) = if self.null {
            (LineEnd::Nul, "with -0, each name ends with NUL")
        } else {
            (LineEnd::Newline, "give one name a line, or -0 if they end with NUL")
        };
        let names = Lines::new(decoded(io::stdin()), end).filter_map(move |line| match line {
            Ok(line) if line.bytes.is_empty() => None,
            Ok(line) => Some(Ok(Input::of_values(line.bytes))),
            Err(error) => Some(Err(usage(format!("cannot read names from standard input: {error}; {advice}")))),
        });
        Ok(Box::new(names))
    }
}

#[derive(clap::Args)]
pub struct Rank {
    /// Files of records from `score` [default: standard input]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// How to print the ranking
    #[arg(long, default_value = "table")]
    format: Format,
    /// Write it to a file, and not to standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Rank {
    pub fn run(&self) -> Result<ExitCode> {
        let destination = Destination::new(self.output.as_deref()).map_err(usage)?;
        let mut gathered = Gathered::default();
        for opened in open_all(&self.files) {
            let (name, stream) = opened?;
            gathered.read(stream).map_err(|error| usage(format!("cannot rank {name}: {error}")))?;
        }
        let mut records = gathered.records;
        sentiment::rank(&mut records);
        // An engine that ran a task twice gives its records twice.
        records.dedup();
        let failure = |(task, record): (u32, &Record)| {
            Some(Failure {
                task: TaskId(task),
                error: record.counts.clone().err()?,
                path: record.path.clone(),
                node: String::new(),
            })
        };
        let failures: Vec<_> = (0..).zip(&records).filter_map(failure).collect();
        let ranked = destination.write(|to| {
            let ranked = ranking::begin(to, self.format, records.into_iter().map(Ok))?;
            ranking::finish(to, self.format, &ranked, &failures, None).map(|()| ranked)
        })?;
        warn_of_undecodable(&ranked);
        for (listed, failure) in failures.iter().enumerate() {
            report_failure(failure, listed);
        }
        report_unshown_failures(failures.len());
        Ok(exit_status(failures.is_empty()))
    }
}

#[derive(Debug, thiserror::Error)]
enum RecordError {
    #[error(transparent)]
    Line(#[from] LineError),
    #[error("line {0} is not a record (path, score, positive, negative, with tabs between)")]
    Malformed(u64),
    #[error("line {0} has quotes around its fields, and a record has none; save it without them")]
    Quoted(u64),
    #[error("line {0} is past the limit of {MOST_TASKS} records in all; rank fewer at a time")]
    TooMany(u64),
    #[error("line {0} is past the limit of {limit} GiB of records in all; rank fewer at a time", limit = MOST_RECORD_BYTES >> 30)]
    TooLarge(u64),
}

impl RecordError {
    fn of(Line { number, bytes }: &Line) -> Self {
        if bytes.starts_with(b"\"") && bytes.contains_str("\"\t") {
            Self::Quoted(*number)
        } else {
            Self::Malformed(*number)
        }
    }
}

/// The records of all of `rank`'s inputs.
#[derive(Default)]
struct Gathered {
    records: Vec<Record>,
    bytes: usize,
}

impl Gathered {
    fn read(&mut self, stream: Box<dyn io::BufRead>) -> Result<(), RecordError> {
        for line in Lines::new(with_newlines(stream).map_err(LineError::from)?, LineEnd::Newline) {
            self.add(&line?)?;
        }
        Ok(())
    }

    fn add(&mut self, line: &Line) -> Result<(), RecordError> {
        let Some(record) = Record::read_all(&line.bytes[..]).next() else { return Ok(()) };
        self.records.push(record.map_err(|_| RecordError::of(line))?);
        self.bytes += line.bytes.len();
        if self.records.len() > MOST_TASKS {
            return Err(RecordError::TooMany(line.number));
        }
        if self.bytes > MOST_RECORD_BYTES {
            return Err(RecordError::TooLarge(line.number));
        }
        Ok(())
    }
}
