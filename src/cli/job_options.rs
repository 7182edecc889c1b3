//! The options that describe a job, which `run` and `submit` share.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::command_options::CommandOptions;
use super::common::usage;
use super::delivery::{Delivery, DeliveryOptions};
use super::hints::Hints;
use super::job_source::{Source, SourceOptions, Spool};
use super::sentiment_options::SentimentOptions;
use crate::messages::mapreduce::JobSpec;
use crate::report::Format;
use crate::settings::{Settings, keys};
use crate::sources::created::{self, Created};
use crate::sources::split::{self, Splitter, Splitting};
use crate::sources::{Batch, Batcher, Rows, Tasks};
use crate::store::host_name;
use crate::work::Work;
use crate::work::command::MapLine;
use crate::work::path::shown;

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
    /// Nothing for a ranking.
    pub line: Option<Arc<MapLine>>,
    pub tasks: Tasks,
    pub delivery: Delivery,
    pub spool: Option<Spool>,
}

impl JobOptions {
    pub fn check(&self, lists: &[OsString], settings: &Settings, venue: Venue) -> Result<CheckedJob> {
        let (delivery, source) = (self.delivery.check(venue.hints)?, self.source.open(lists)?);
        let mut own_files = delivery.files();
        own_files.iter().try_for_each(|file| self.check_not_read(&source, file))?;
        own_files.extend(settings.path(&keys::KEY));
        let directory =
            std::env::current_dir().map_err(|error| usage(format!("cannot use the working directory: {error}")))?;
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

        let (measures, mut spool, mut is_paced) = (line.is_none() && !matches!(source, Source::Paths(_)), None, false);
        let mut tasks = Tasks::new(match source {
            Source::Lists(lists, end) => {
                lists.rows(end, self.commands.batch.map_or(1, Batch::most_rows)).map_err(usage)?
            }
            Source::Table(table) => Rows::known(table.rows),
            Source::Paths(options) => {
                let mut files;
                (files, spool) = match options.split {
                    Some(_) => (options.files_and_streams(&own_files)?, None),
                    None => options.files(&own_files)?,
                };
                if let Some(line) = &creating_line {
                    created::leave_out(&mut files, line, &directory);
                }
                match options.split {
                    Some(size) => {
                        is_paced = files.iter().any(split::is_unbounded);
                        let splitting = Splitting { size: size.0, has_header: options.header };
                        Rows::Pieces(Splitter::new(files, splitting).map_err(usage)?.into())
                    }
                    None => Rows::known(files),
                }
            }
        });
        (tasks.measures, tasks.created) = (measures, creating_line.map(|line| Created::new(line, directory.clone())));

        let mut spec = self.commands.schedule(JobSpec::new(work, directory.into(), host_name()));
        if let (Some(batch), Some(line), Work::Command(commands)) = (self.commands.batch, &line, &spec.work) {
            let threads = if matches!(batch, Batch::Auto) { (venue.threads)()? / spec.needs.cpus as usize } else { 1 };
            let variables = commands.environment.iter().map(|(name, value)| name.len() + value.as_bytes().len()).sum();
            tasks.batcher = Some(Batcher::new(batch, line.batch_cost(), variables, threads));
        }
        (spec.is_paced, spec.has_output_header) = (is_paced, self.source.output_header);
        spec.timeline = self.delivery.timeline.is_some();
        (spec.output, spec.format) = (delivery.hints.output.clone().map(Into::into), delivery.hints.format.clone());
        spec.stdin = spool.as_ref().map(|spool| shown(&spool.0));
        Ok(CheckedJob { spec, line, tasks, delivery, spool })
    }

    fn work(&self, source: &Source) -> Result<Work> {
        match self.commands.commands(source.columns(), self.source.split.is_some())? {
            None if source.columns().width() > 1 => {
                Err(usage("without --map the arguments are files to score, so give one list or column"))
            }
            None => Ok(Work::Sentiment(self.sentiment.analysis()?)),
            Some(_) if self.delivery.format.is_some_and(|format| format != Format::Table) => {
                Err(usage("--format is for rankings; with --map, the result is what your commands print"))
            }
            Some(commands) if commands.is_batched && self.source.spools() => {
                Err(usage("the path - is standard input as one file; for batches of its lines, give no path"))
            }
            Some(commands) => Ok(Work::Command(commands.into())),
        }
    }

    /// A result must not replace a file that the user named for reading.
    fn check_not_read(&self, source: &Source, result: &Path) -> Result<()> {
        let lists = if let Source::Lists(lists, _) = source { Vec::from_iter(lists.files()) } else { Vec::new() };
        let named = self.source.named().chain(self.sentiment.lists()).chain(lists);
        for (path, real) in named.filter(|_| result.exists()).filter_map(|path| Some((path, path.canonicalize().ok()?)))
        {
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
}
