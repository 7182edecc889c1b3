//! `score` and `rank`: the map step and the sort step as plain filters, for other engines.

use std::io::{self, BufRead, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::job_options::SentimentOptions;
use super::outcome::{report_failures, warn_of_undecodable};
use super::{decoded, exit_status, open_all, usage};
use crate::messages::Failure;
use crate::report::{Format, ranking};
use crate::store::destination::Destination;
use crate::store::inputs;
use crate::work::path::BytePath;
use crate::work::sentiment::{self, Record, Scorer};
use crate::work::{cores, in_parallel};

/// Paths are scored this many at a time, so that memory does not grow with the list.
const BLOCK: usize = 4096;

#[derive(clap::Args)]
pub struct Score {
    /// Files and directories [default: the files that standard input names, one a line]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Names on standard input end with NUL, as from `find -print0`
    #[arg(short = '0', long, conflicts_with = "paths")]
    null: bool,
    #[command(flatten)]
    sentiment: SentimentOptions,
}

impl Score {
    pub fn run(&self) -> Result<ExitCode> {
        let (scorer, threads) = (Scorer::new(&self.sentiment.analysis()?), cores());
        let mut paths = self.paths()?.peekable();
        let (mut out, mut all_scored) = (io::stdout().lock(), true);
        while paths.peek().is_some() {
            let block: Vec<_> = paths.by_ref().take(BLOCK).collect::<io::Result<_>>()?;
            let lines = in_parallel(&block, 1 + block.len() / 256, |path| {
                let counts = scorer.count_path(path.as_path(), threads).map_err(|fault| fault.to_string());
                counts.as_ref().err().inspect(|error| tracing::error!("{path} failed: {error}"));
                (counts.is_ok(), Record { path: path.clone(), counts }.to_line())
            });
            all_scored &= lines.iter().all(|(scored, _)| *scored);
            out.write_all(String::from_iter(lines.into_iter().map(|(_, line)| line)).as_bytes())?;
        }
        Ok(exit_status(all_scored))
    }

    fn paths(&self) -> Result<Box<dyn Iterator<Item = io::Result<BytePath>>>> {
        if !self.paths.is_empty() {
            return Ok(Box::new(
                inputs::list(&self.paths, &[]).map_err(usage)?.into_iter().map(|input| Ok(input.path)),
            ));
        }
        let null = self.null;
        let names = decoded(io::stdin()).split(if null { 0 } else { b'\n' }).filter_map(move |name| {
            let path = |mut name: Vec<u8>| {
                name.pop_if(|last| !null && *last == b'\r');
                (!name.is_empty()).then(|| name.into())
            };
            name.map(path).transpose()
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
        let mut records = Vec::new();
        for opened in open_all(&self.files) {
            let (name, lines) = opened?;
            for record in Record::read_all(lines) {
                records.push(record.map_err(|error| usage(format!("cannot rank {name}: {error}")))?);
            }
        }
        sentiment::rank(&mut records);
        // An engine that ran a task twice gives its records twice.
        records.dedup();
        let failure = |record: &Record| {
            Some(Failure { error: record.counts.clone().err()?, path: record.path.clone(), node: String::new() })
        };
        let failures: Vec<_> = records.iter().filter_map(failure).collect();
        let undecodable =
            destination.write(|to| ranking::write(to, self.format, records.into_iter().map(Ok), &failures, None))?;
        warn_of_undecodable(&undecodable);
        report_failures(&failures);
        Ok(exit_status(failures.is_empty()))
    }
}
