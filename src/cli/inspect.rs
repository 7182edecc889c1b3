//! `tasks` and `logs`, for a server's job or for what `run` has kept of one.

use std::io::{self, Write};
use std::num::NonZeroU32;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::cluster::Connection;
use super::common::work_dir;
use super::delivery::write_tasks;
use crate::actors::client::ServerHandle;
use crate::local::{LocalCluster, Setup};
use crate::mapreduce::server::PolicyName;
use crate::messages::mapreduce::{Chunk, JobId, LogCursor, Stream, TaskId};
use crate::report::Format;
use crate::settings::Settings;
use crate::settings::keys::{self, Setting};
use crate::store::journal::recover;
use crate::store::resume::open_journal;
use crate::store::runs::RunFolder;
use crate::store::thread::Store;

pub const SETTINGS: &[&dyn Setting] = &[&keys::SERVER, &keys::PATIENCE, &keys::WORK_DIR];

const LOOK_EVERY: Duration = Duration::from_millis(100);

/// Calls `inspect` with the server that has the job, and whether that can still run its tasks.
fn with_server(
    job: JobId,
    settings: &Settings,
    inspect: impl FnOnce(&ServerHandle, bool) -> Result<()>,
) -> Result<ExitCode> {
    let Some(path) = work_dir(settings).ok().and_then(|work_dir| RunFolder::record_of(&work_dir, job)) else {
        return inspect(&Connection::open(settings)?.server, true).map(|()| ExitCode::SUCCESS);
    };
    let folder = RunFolder::take(&path, false).map_err(|error| match error.kind() {
        io::ErrorKind::WouldBlock => {
            anyhow!("job {job} is a `run` that is still going, and can be looked into once it has ended")
        }
        _ => error.into(),
    })?;
    let journal = open_journal(&folder)?;
    let setup = Setup::new(PolicyName::Adaptive, 0, Vec::new(), folder.path());
    let cluster =
        LocalCluster::start(Setup { jobs: recover(&journal)?.jobs, store: Store::new(Some(journal), None), ..setup })?;
    inspect(&cluster.server, false).map(|()| ExitCode::SUCCESS)
}

#[derive(clap::Args)]
pub struct Tasks {
    /// The id of a job on the server, or of a run that can be resumed
    job: JobId,
    /// How to print them
    #[arg(long, default_value = "table")]
    format: Format,
}

impl Tasks {
    pub fn run(&self, settings: &Settings) -> Result<ExitCode> {
        with_server(self.job, settings, |server, _| {
            let mut to = io::BufWriter::with_capacity(1 << 16, io::stdout().lock());
            write_tasks(server, self.job, self.format, &mut to)?;
            Ok(to.flush()?)
        })
    }
}

#[derive(clap::Args)]
pub struct Logs {
    /// The id of a job on the server, or of a run that can be resumed
    job: JobId,
    /// The task's number, from 1, as `tasks` lists it
    number: NonZeroU32,
    /// Go on printing until the task has ended
    #[arg(long, short)]
    follow: bool,
}

impl Logs {
    pub fn run(&self, settings: &Settings) -> Result<ExitCode> {
        with_server(self.job, settings, |server, is_live| {
            let (task, mut cursor) = (TaskId(self.number.get() - 1), LogCursor::default());
            loop {
                let page = server.log(self.job, task, cursor, u64::MAX)?;
                cursor = page.next;
                match page.chunk {
                    Some(Chunk { stream: Stream::Output, bytes }) => {
                        io::stdout().write_all(&bytes).and_then(|()| io::stdout().flush())?
                    }
                    Some(Chunk { bytes, .. }) => io::stderr().write_all(&bytes)?,
                    None if self.follow && is_live && page.is_open => std::thread::sleep(LOOK_EVERY),
                    None if page.lacks_output => {
                        tracing::warn!("its standard output was removed once the reduce had read it");
                        return Ok(());
                    }
                    None => return Ok(()),
                }
            }
        })
    }
}
