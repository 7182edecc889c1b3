//! What the library offers of a whole system.

use std::io::{self, Write};
use std::path::PathBuf;

use super::cluster::{LocalCluster, Setup, node_options};
use super::rows::RowRun;
use crate::mapreduce::server::PolicyName;
use crate::messages::Threads;
use crate::messages::mapreduce::JobSpec;
use crate::sources::opening::RowOptions;
use crate::sources::paths;
use crate::store::host_name;
use crate::work::sentiment::{Analysis, Record};
use crate::work::{Work, cores};

/// Scores the files at and under `paths` on all cores, as `run` does, and returns them ranked. Files
/// that could not be read come last, with the reason.
///
/// It blocks, starts its own threads, and keeps its intermediate files in the temporary directory.
///
/// # Errors
///
/// If a path does not exist, no file is found, or the temporary directory cannot be written.
pub fn rank_files(paths: &[PathBuf], analysis: &Analysis) -> io::Result<Vec<Record>> {
    let inputs = paths::list(paths, &[])?;
    let folder = tempfile::tempdir()?;
    let node = node_options(host_name(), Threads::clamped(cores()));
    let cluster = LocalCluster::start(Setup::new(PolicyName::Adaptive, 0, vec![node], folder.path()))?;
    let spec = JobSpec::new(Work::Sentiment(analysis.clone()), std::env::current_dir()?.into(), host_name());
    let gathered = cluster.gather(cluster.submit(spec, inputs))?;
    let failures = gathered.failures.into_iter().map(|failure| Ok(Record::new(failure.path, Err(failure.error))));
    Record::read_all(&gathered.output[..]).chain(failures).collect()
}

/// Scores each row of the tables, JSON or texts at `paths` on all cores, and writes the rows with their scores to `to`,
/// in order and in constant memory. The path `-` is standard input.
///
/// ```
/// use evenkeel::{Analysis, RowOptions, score_rows};
///
/// let table = tempfile::NamedTempFile::new()?;
/// std::fs::write(&table, "id,text\n7,\"Good, good, bad\"\n")?;
/// let options = RowOptions { column: Some("text".into()), keep: vec!["id".into()], format: None };
/// let mut scored = Vec::new();
/// score_rows(&[table.path().into()], &Analysis::default(), &options, &mut scored)?;
/// assert!(scored.ends_with(b"\n7,2,1,0.3333333333333333\n"));
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Errors
///
/// If an input cannot be read, lacks a column or has a broken row, or `to` cannot be written.
pub fn score_rows(
    paths: &[PathBuf],
    analysis: &Analysis,
    options: &RowOptions,
    to: &mut (dyn Write + Send),
) -> io::Result<()> {
    RowRun::new(paths, &[], analysis, options).map_err(io::Error::other)?.write(to, cores())
}
