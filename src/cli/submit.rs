//! `submit`: a job on a running cluster.

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;

use super::cluster::Connection;
use super::common::usage;
use super::delivery::Owner;
use super::hints::Hints;
use super::job_options::{CheckedJob, JobOptions, Venue};
use super::start;
use crate::actors::client::RequestError;
use crate::messages::mapreduce::{JobId, Sight};
use crate::report::Format;
use crate::settings::Settings;
use crate::work::cores;

#[derive(clap::Args)]
pub struct Submit {
    /// Print the job's id and leave; `wait` prints its result
    #[arg(long, conflicts_with_all = ["output", "timeline", "joblog"])]
    detach: bool,
    #[command(flatten)]
    job: JobOptions,
}

impl Submit {
    pub fn run(&self, lists: &[OsString], settings: &Settings) -> Result<ExitCode> {
        if self.detach && self.job.spools() {
            return Err(usage("standard input is kept only while `submit` runs; with --detach, save it in a file"));
        }
        // Nodes may join later, and a dry run needs no server, so there are never taken to be fewer than here.
        let threads = || match Connection::open(settings)?.server.status() {
            Err(_) if self.job.commands.dry_run => Ok(cores()),
            status => Ok(status?.nodes.iter().map(|node| node.threads).sum::<usize>().max(cores())),
        };
        let venue = Venue { hints: Hints::for_server(settings), threads: &threads };
        let CheckedJob { mut spec, line, mut tasks, mut delivery, spool: _spool } =
            self.job.check(lists, settings, venue)?;
        let Some(first) = start::first_page(&mut tasks)? else { return Ok(ExitCode::SUCCESS) };
        if let Some(line) = line.filter(|_| self.job.commands.dry_run) {
            return start::show(&line, spec, false, first, tasks);
        }

        let (connection, job) = (Connection::open(settings)?, JobId::random());
        let origin = self.job.source.origin(spec.directory.as_path())?;
        spec.server_sees = connection.server.survey(spec.directory.clone(), origin.clone())?;
        spec.origin = Some(origin);
        delivery.server_lands_files = spec.server_sees != Sight::Nothing;
        // Whoever detaches does not mean to wait for the tasks.
        spec.is_paced &= !self.detach;
        if !self.detach {
            connection.interrupt_on_ctrl_c(job, &delivery)?;
        }
        start::submit(&connection.server, job, spec, first, tasks, None)?;
        if !self.detach {
            return connection.deliver(job, &delivery, Owner::Submitter);
        }
        if let Err(error) = connection.server.accepted() {
            let RequestError::Source(why) = error else { return Err(error.into()) };
            connection.server.cancel(job)?;
            return Err(usage(format!("{why}; job {job} is cancelled")));
        }
        match self.job.delivery.format {
            Some(Format::Json) => writeln!(io::stdout(), r#"{{"id": "{job}"}}"#),
            _ => writeln!(io::stdout(), "{job}"),
        }?;
        tracing::info!("`{}` prints its result", delivery.hints.delivering("wait", job, None));
        Ok(ExitCode::SUCCESS)
    }
}
