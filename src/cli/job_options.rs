//! The options that describe a job, which `run` and `submit` share.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::command_options::CommandOptions;
use super::common::{check_not_read, usage};
use super::delivery::{Delivery, DeliveryOptions};
use super::hints::Hints;
use super::job_source::{Source, SourceOptions, Spool};
use super::sentiment_options::SentimentOptions;
use crate::messages::mapreduce::JobSpec;
use crate::report::Format;
use crate::settings::{Settings, keys};
use crate::sources::created::{self, Created};
use crate::sources::split::Splitter;
use crate::sources::{Batch, Batcher, Rows, Tasks};
use crate::store::host_name;
use crate::work::command::MapLine;
use crate::work::path::shown;
use crate::work::rows::RowScorer;
use crate::work::{Size, Work};

#[derive(clap::Args)]
pub struct JobOptions {
    #[command(flatten)]
    pub source: SourceOptions,
    #[command(flatten)]
    pub delivery: DeliveryOptions,
    #[command(flatten)]
    sentiment: SentimentOptions,
    #[command(flatten)]
    pub commands: CommandOptions,
}

/// What differs between `run` and `submit`.
pub struct Venue<'a> {
    pub hints: Hints,
    /// How many threads there are. It is asked only for `--batch auto`.
    pub threads: &'a dyn Fn() -> Result<usize>,
}

/// A job that has been checked as far as this machine can check it.
pub struct CheckedJob {
    pub spec: JobSpec,
    /// Nothing for sentiment.
    pub line: Option<Arc<MapLine>>,
    pub tasks: Tasks,
    pub delivery: Delivery,
    pub spool: Option<Spool>,
}

/// What a job does, and to what.
struct Tasked {
    work: Work,
    line: Option<Arc<MapLine>>,
    tasks: Tasks,
    spool: Option<Spool>,
}

impl JobOptions {
    /// Whether its inputs are cut into pieces.
    fn cuts(&self) -> bool {
        self.source.split.is_some() || self.sentiment.has_rows()
    }

    /// Whether it keeps standard input whole, in a file of its own.
    pub fn spools(&self) -> bool {
        self.source.names_stdin() && !self.cuts()
    }

    pub fn check(&self, lists: &[OsString], settings: &Settings, venue: Venue) -> Result<CheckedJob> {
        let (delivery, source) = (self.delivery.check(venue.hints)?, self.source.open(lists, self.cuts())?);
        let mut own_files = delivery.files();
        own_files.iter().try_for_each(|file| self.check_not_read(&source, file))?;
        own_files.extend(settings.path(&keys::KEY));
        let directory =
            std::env::current_dir().map_err(|error| usage(format!("cannot use the working directory: {error}")))?;
        let Tasked { work, line, mut tasks, spool } = match self.sentiment.has_rows() {
            true => self.of_rows(&own_files)?,
            false => self.of_whole_inputs_or_commands(source, &own_files, &directory)?,
        };

        let mut spec = self.commands.schedule(JobSpec::new(work, directory.into(), host_name()));
        if let (Some(batch), Some(line), Work::Command(commands)) = (self.commands.batch, &line, &spec.work) {
            let threads = if matches!(batch, Batch::Auto) { (venue.threads)()? / spec.needs.cpus as usize } else { 1 };
            let variables = commands.environment.iter().map(|(name, value)| name.len() + value.as_bytes().len()).sum();
            tasks.batcher = Some(Batcher::new(batch, line.batch_cost(), variables, threads));
        }
        if self.sentiment.has_rows() {
            // A table with one broken row is likely to have one in every piece.
            spec.halt = Some(1);
        }
        (spec.is_paced, spec.has_output_header) = (tasks.has_streams(), self.source.output_header);
        spec.timeline = self.delivery.timeline.is_some();
        (spec.output, spec.format) = (delivery.hints.output.clone().map(Into::into), delivery.hints.format.clone());
        spec.stdin = spool.as_ref().map(|spool| shown(&spool.0));
        Ok(CheckedJob { spec, line, tasks, delivery, spool })
    }

    fn of_rows(&self, own_files: &[PathBuf]) -> Result<Tasked> {
        let (analysis, options) = (self.sentiment.analysis()?, self.sentiment.rows(self.delivery.format)?);
        let size = self.source.split.map(|size| size.0);
        if size > Some(RowScorer::LARGEST_PIECE) {
            return Err(usage(format!("a piece of rows can have at most {}", Size(RowScorer::LARGEST_PIECE))));
        }
        let inputs = self.source.files_and_streams(own_files)?;
        let (splitter, job) = Splitter::for_rows(inputs, size, &analysis, &options).map_err(usage)?;
        Ok(Tasked {
            work: Work::Rows(job.into()),
            line: None,
            tasks: Tasks::new(Rows::Pieces(splitter.into())),
            spool: None,
        })
    }

    fn of_whole_inputs_or_commands(&self, source: Source, own_files: &[PathBuf], directory: &Path) -> Result<Tasked> {
        let work = self.work(&source)?;
        let line = if let Work::Command(commands) = &work {
            if let (Some(name), Source::Table(table)) = (commands.stray_name(), &source) {
                tracing::warn!("{{{name}}} stays as text: the table's columns are {}", table.names.join(", "));
            }
            Some(Arc::new(MapLine::new(commands).map_err(usage)?))
        } else {
            None
        };
        let creating_line = line.clone().filter(|line| line.declares_files());

        let (measures, mut spool) = (line.is_none() && !matches!(source, Source::Paths(_)), None);
        let mut tasks = Tasks::new(match source {
            Source::Lists(lists, end) => {
                lists.rows(end, self.commands.batch.map_or(1, Batch::most_rows)).map_err(usage)?
            }
            Source::Table(table) => Rows::known(table.rows),
            Source::Paths(options) => {
                let mut files;
                (files, spool) = if self.cuts() {
                    (options.files_and_streams(own_files)?, None)
                } else {
                    options.files(own_files)?
                };
                if let Some(line) = &creating_line {
                    created::leave_out(&mut files, line, directory);
                }
                match options.split {
                    Some(size) => {
                        Rows::Pieces(Splitter::for_command(files, size.0, options.headers()).map_err(usage)?.into())
                    }
                    None => Rows::known(files),
                }
            }
        });
        (tasks.measures, tasks.created) = (measures, creating_line.map(|line| Created::new(line, directory.into())));
        Ok(Tasked { work, line, tasks, spool })
    }

    fn work(&self, source: &Source) -> Result<Work> {
        match self.commands.commands(source.columns(), self.cuts())? {
            None if self.cuts() => {
                Err(usage("--split needs --map, --column or --lines; a ranking shares a large file by itself"))
            }
            None if source.columns().width() > 1 => {
                Err(usage("without --map the arguments are files to score, so give one list or column"))
            }
            None => Ok(Work::Sentiment(self.sentiment.analysis()?)),
            Some(_) if self.delivery.format.is_some_and(|format| format != Format::Table) => {
                Err(usage("--format is for rankings and rows; with --map, the result is what your commands print"))
            }
            Some(commands) if commands.is_batched && self.spools() => {
                Err(usage("the path - is standard input as one file; for batches of its lines, give no path"))
            }
            Some(commands) => Ok(Work::Command(commands.into())),
        }
    }

    fn check_not_read(&self, source: &Source, result: &Path) -> Result<()> {
        let lists = if let Source::Lists(lists, _) = source { Vec::from_iter(lists.files()) } else { Vec::new() };
        let named = self.source.named().chain(self.sentiment.lists()).chain(lists);
        check_not_read(named, result)
    }
}
