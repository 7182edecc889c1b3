//! Writes a job's result where the user asked, and says how the job ended and what to do next.

use std::ffi::c_int;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use clap::ValueEnum;

use super::common::{is_closed_pipe, usage};
use super::following::{FollowError, Following, report_unshown_failures};
use super::hints::{Hints, Keeping};
use super::progress::Whither;
use crate::actors::client::{RequestError, ServerHandle};
use crate::files::upload::{CollectError, collect};
use crate::mapreduce::client::ClientError;
use crate::messages::mapreduce::{JobId, JobState, JobStatus, Label, Summary, TaskId, Trace};
use crate::report::Format;
use crate::report::ranking::{self, JobFacts};
use crate::report::tasks::TaskWriter;
use crate::report::timeline::{Canvas, Timeline};
use crate::store::destination::Destination;
use crate::work::path::{BytePath, shown};
use crate::work::process::signals;
use crate::work::rows::Brackets;
use crate::work::sentiment::Record;

#[derive(clap::Args)]
pub struct DeliveryOptions {
    /// How to print a ranking [default: table], or rows [default: as they came]
    #[arg(long)]
    pub format: Option<Format>,
    /// Write the result to a file, and not to standard output
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Draw the job's attempts, by node and over time
    #[arg(long, value_name = "FILE.svg")]
    pub timeline: Option<PathBuf>,
    /// Write the table of tasks, as CSV
    #[arg(long, value_name = "FILE")]
    pub joblog: Option<PathBuf>,
}

impl DeliveryOptions {
    pub fn check(&self, mut hints: Hints) -> Result<Delivery> {
        let open = |path: &Option<PathBuf>| {
            path.as_deref().map(|path| Destination::new(Some(path))).transpose().map_err(usage)
        };
        let (timeline, joblog) = (open(&self.timeline)?, open(&self.joblog)?);
        let result = Destination::new(self.output.as_deref()).map_err(usage)?;
        hints.output = result.file().map(Into::into);
        hints.format = self.format.and_then(|format| Some(format.to_possible_value()?.get_name().into()));
        let format = self.format.unwrap_or_default();
        let delivery = Delivery { format, result, timeline, joblog, hints, server_lands_files: false };
        let files = delivery.files();
        if let Some((_, file)) = files.iter().enumerate().find(|&(place, file)| files[..place].contains(file)) {
            return Err(usage(format!("--output, --timeline and --joblog name the same file, {}", shown(file))));
        }
        Ok(delivery)
    }
}

const RESUME: &str = "the same command with --resume runs only what has not been done";

/// The kind of command that a job's result is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Run,
    /// `submit` or `retry`.
    Submitter,
    /// `wait`, which never stops the job.
    Onlooker,
}

/// What became of a job and its result.
#[derive(Clone, Copy, PartialEq)]
pub enum Delivered {
    /// The job succeeded, and the user has its result.
    Whole,
    /// Whoever read the output stopped, before anything had gone wrong.
    Unwanted,
    Failed,
}

pub struct Delivery {
    format: Format,
    result: Destination,
    timeline: Option<Destination>,
    joblog: Option<Destination>,
    pub hints: Hints,
    /// The server sees our directory, so it has no returned files for us to collect.
    pub server_lands_files: bool,
}

/// A job that has been followed to its end.
struct Written {
    summary: Summary,
    /// The file to name to the user.
    file: Option<BytePath>,
    /// Why files that its tasks wrote are still on the server.
    uncollected: Option<CollectError>,
}

impl Delivery {
    /// Makes these signals cancel the job, and interrupt what the client is waiting for. If that does not end
    /// the process, because the server or standard output is stuck, the same signal does so a few seconds later.
    pub fn interrupt_on(&self, endings: &[c_int], server: &ServerHandle, job: JobId, owner: Owner) -> io::Result<()> {
        let (interrupt, retry) = (server.interrupter(job), self.hints.delivering("retry", job, None));
        let is_kept = self.hints.keeping == Keeping::Always;
        signals::on(endings, move |signal| {
            signals::die_later_by(signal);
            interrupt();
            std::thread::sleep(Duration::from_secs(4));
            match owner {
                Owner::Run if !is_kept => tracing::error!("interrupted"),
                Owner::Run => tracing::error!("interrupted; {RESUME}"),
                _ => tracing::error!(
                    "interrupted; job {job} may not have been cancelled, and either way `{retry}` goes on with it"
                ),
            }
            signals::die_if_due();
        })
    }

    /// The files that it will write.
    pub fn files(&self) -> Vec<PathBuf> {
        let files = self.timeline.iter().chain(&self.joblog).chain([&self.result]).filter_map(Destination::file);
        files.map(Into::into).chain(self.result.partial()).collect()
    }

    pub fn deliver(&self, server: &ServerHandle, job: JobId, owner: Owner) -> Result<Delivered> {
        let mut following = Following::start(server, job, owner == Owner::Run, self.timeline.is_some());
        let written = following.label().map_err(io::Error::other).and_then(|label| match label.ranks {
            true => self.write_ranking(&mut following),
            false => self.write_output(&mut following, &label, owner, || self.collect(server, job).err()),
        });
        following.progress.turn_off();
        let delivered = match written.map_err(io::Error::downcast::<FollowError>) {
            Ok(Written { uncollected: Some(error), .. }) => return Err(self.uncollected(job, &error)),
            Ok(written) => {
                self.write_timeline(server, &written.summary, &following.traces)?;
                report_unshown_failures(following.failures.len());
                self.conclude(&written, following.first_failed, owner)
            }
            Err(Ok(FollowError::Interrupted)) => {
                let delivered = self.on_interrupt(server, job, owner)?;
                self.collect(server, job).map(|()| delivered).map_err(|error| self.uncollected(job, &error))?
            }
            Err(Ok(FollowError::Source(why))) => {
                let JobStatus { completed, .. } = server.cancel(job)?;
                return Err(usage(format!("{why}; job {job} is cancelled, with {completed} tasks completed")));
            }
            Err(Ok(error)) => return Err(error.into()),
            Err(Err(error)) if is_closed_pipe(&error) => {
                let has_failed = owner != Owner::Onlooker && server.cancel(job)?.state == JobState::Failed;
                self.collect(server, job).map_err(|error| self.uncollected(job, &error))?;
                if has_failed || following.first_failed.is_some() { Delivered::Failed } else { Delivered::Unwanted }
            }
            Err(Err(error)) if owner == Owner::Run => return Err(error.into()),
            Err(Err(error)) => bail!(
                "{error}; job {job} is kept, and `{}` fetches its result",
                self.hints.delivering("wait", job, None)
            ),
        };
        if let Some(joblog) = &self.joblog {
            joblog.write(|to| write_tasks(server, job, Format::Csv, to).map_err(io::Error::other))?;
        }
        Ok(delivered)
    }

    /// Brings back the files that a server which cannot see our directory has kept.
    fn collect(&self, server: &ServerHandle, job: JobId) -> Result<(), CollectError> {
        if self.server_lands_files { Ok(()) } else { collect(&server.files(job)) }
    }

    fn uncollected(&self, job: JobId, error: &CollectError) -> anyhow::Error {
        anyhow!("job {job}: {error}; the server keeps its files for `{}`", self.hints.delivering("wait", job, None))
    }

    /// Cancels the job, and says how to go on.
    pub fn on_interrupt(&self, server: &ServerHandle, job: JobId, owner: Owner) -> Result<Delivered> {
        match server.cancel(job) {
            Ok(status) if status.state == JobState::Cancelled => self.report_end(&status, None, owner),
            Ok(status) if owner == Owner::Run => tracing::error!(
                "interrupted{}",
                self.way_on(&status, owner).map(|way| format!("; {way}")).unwrap_or_default()
            ),
            Ok(status) => tracing::error!(
                "interrupted; job {job} had ended, and `{}` prints its result",
                self.hints.delivering("wait", job, Some(&status.label))
            ),
            Err(RequestError::Client(ClientError::Refused(_))) => bail!("interrupted before the job was accepted"),
            Err(error) => return Err(error.into()),
        }
        Ok(Delivered::Failed)
    }

    /// What commands print is passed on as it comes.
    fn write_output(
        &self,
        following: &mut Following,
        label: &Label,
        owner: Owner,
        collect: impl FnOnce() -> Option<CollectError>,
    ) -> io::Result<Written> {
        if self.format != Format::Table && self.hints.format != label.format {
            tracing::warn!("--format is for rankings here; this job's result is what its tasks printed");
        }
        let (mut draft, partial, mut is_empty) = (self.result.open()?, self.result.partial(), true);
        let whither = Whither::of(draft.file());
        following.outlasts_interrupts = partial.is_some();
        let mut brackets = label.is_json_array.then(Brackets::default);
        while let Some(mut bytes) = following.next_output().map_err(io::Error::other)? {
            if let Some(brackets) = &mut brackets {
                bytes = brackets.rewrite(&bytes);
            }
            following.progress.make_way(&bytes, whither, || draft.write_all(&bytes))?;
            is_empty = false;
        }
        let summary = following.summary().map_err(io::Error::other)?;
        if let Some(end) = brackets.filter(|_| summary.status.state == JobState::Done).map(Brackets::end) {
            following.progress.make_way(end, whither, || draft.write_all(end))?;
        }
        let uncollected = collect();
        let file = match (summary.status.state, partial) {
            (_, None) => draft.publish().map(|()| summary.output.clone().filter(|_| owner != Owner::Run))?,
            (JobState::Done, Some(partial)) if uncollected.is_none() => {
                draft.publish()?;
                let _ = std::fs::remove_file(partial);
                self.result.file().map(Into::into)
            }
            (state, Some(_)) if is_empty && (state == JobState::Cancelled || summary.error.is_some()) => None,
            // Make, and people, take a file's presence to mean that the job succeeded.
            (_, Some(partial)) => draft.publish_as(&partial).map(|()| Some(partial.into()))?,
        };
        Ok(Written { summary, file, uncollected })
    }

    fn write_ranking(&self, following: &mut Following) -> io::Result<Written> {
        if !following.await_output().map_err(io::Error::other)? {
            let summary = following.summary().map_err(io::Error::other)?;
            // A mistake should not cost the user an earlier ranking.
            if summary.output.is_none() || self.result.file().is_some_and(Path::exists) {
                return Ok(Written { summary, file: None, uncollected: None });
            }
        }
        following.progress.turn_off();
        let mut to = BufWriter::with_capacity(1 << 16, self.result.open()?);
        let ranked = ranking::begin(&mut to, self.format, Record::read_all(&mut *following))?;
        let summary = following.summary().map_err(io::Error::other)?;
        let file = self.result.file().map(BytePath::from).or_else(|| summary.output.clone());
        let facts = JobFacts {
            nodes: &summary.nodes,
            output: &file.clone().unwrap_or_default(),
            elapsed: summary.status.elapsed,
        };
        ranking::finish(&mut to, self.format, &ranked, &following.failures, Some(&facts))?;
        to.into_inner().map_err(io::IntoInnerError::into_error)?.publish()?;
        warn_of_undecodable(&ranked);
        Ok(Written { summary, file, uncollected: None })
    }

    fn write_timeline(
        &self,
        server: &ServerHandle,
        Summary { status, nodes, .. }: &Summary,
        traces: &[Trace],
    ) -> Result<()> {
        match &self.timeline {
            None => {}
            Some(_) if status.state == JobState::Cancelled => {}
            Some(_) if traces.is_empty() => tracing::warn!("job {} has no timeline: it ran no task", status.id),
            Some(destination) => {
                let timeline = Timeline::new(status, nodes, [traces, &[]], Canvas::FILE);
                let svg = timeline.to_file(&server.names(status.id, &timeline.tasks())?);
                destination.write(|to| to.write_all(svg.as_bytes()))?;
            }
        }
        Ok(())
    }

    fn conclude(
        &self,
        Written { summary, file, .. }: &Written,
        first_failed: Option<TaskId>,
        owner: Owner,
    ) -> Delivered {
        for warning in &summary.warnings {
            // When the job failed for the same reason, once is enough.
            if !summary.error.as_ref().is_some_and(|error| warning.ends_with(error)) {
                tracing::warn!("{warning}");
            }
        }
        if let Some(error) = &summary.error {
            tracing::error!("{error}");
        }
        self.report_end(&summary.status, file.as_ref(), owner);
        if let Some(task) =
            first_failed.filter(|_| !summary.status.label.ranks && self.hints.keeping == Keeping::Always)
        {
            tracing::info!("`{}` shows all that a failed task printed", self.hints.logs(summary.status.id, task));
        }
        if summary.status.state == JobState::Done { Delivered::Whole } else { Delivered::Failed }
    }

    fn report_end(&self, status: &JobStatus, file: Option<&BytePath>, owner: Owner) {
        let JobStatus { id, state, files, completed, failed, elapsed, .. } = *status;
        let place = file.map(|file| format!("; output file {file}")).unwrap_or_default();
        let way_on = self.way_on(status, owner);
        if state == JobState::Cancelled {
            let way_on = way_on.map(|way| format!("; {way}")).unwrap_or_default();
            return tracing::error!(
                "job {id} was cancelled, with {completed} of {files} tasks completed{place}{way_on}"
            );
        }
        let (seconds, tasks) = (elapsed.as_secs_f64(), if status.label.is_of_files { "files" } else { "tasks" });
        tracing::info!(
            "job {id} {state}: {completed} of {files} {tasks} completed, {failed} failed; elapsed {seconds:.3} s{place}"
        );
        if let Some(way_on) = way_on.filter(|_| state == JobState::Failed) {
            tracing::info!("{way_on}");
        }
    }

    fn way_on(&self, status: &JobStatus, owner: Owner) -> Option<String> {
        match owner {
            Owner::Run => match self.hints.keeping {
                Keeping::Always => Some(RESUME.into()),
                Keeping::WithResume => {
                    Some("a run with --split keeps its finished pieces only if it is given --resume".into())
                }
                Keeping::Never => None,
            },
            _ if !status.is_whole => None,
            _ => Some(format!(
                "`{}` runs only what has not been done",
                self.hints.delivering("retry", status.id, Some(&status.label))
            )),
        }
    }
}

pub fn write_tasks(server: &ServerHandle, job: JobId, format: Format, to: &mut dyn Write) -> Result<()> {
    let mut writer = TaskWriter::new(to, format);
    server.tasks(job, false, |page| anyhow::Ok(page.rows.iter().try_for_each(|row| writer.add(row))?))?;
    Ok(writer.finish()?)
}

pub fn warn_of_undecodable(ranking::Written { undecodable: count, examples, .. }: &ranking::Written) {
    if *count > 0 {
        let names = Vec::from_iter(examples.iter().map(ToString::to_string)).join(", ");
        let more = if *count > examples.len() {
            format!(" and {} more, which --format json marks", count - examples.len())
        } else {
            String::new()
        };
        tracing::warn!(
            "bytes that do not decode were taken as gaps between words in {names}{more}; give their --encoding, such as latin1"
        );
    }
}
