//! The commands that look after a server's jobs: `status`, `jobs`, `wait`, `cancel` and `retry`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};

use super::command_options::timeout;
use super::common::{exit_status, usage};
use super::delivery::{Delivered, Delivery, DeliveryOptions, Owner};
use super::hints::Hints;
use super::role_options::the_server;
use crate::actors::Runtime;
use crate::actors::client::{RequestError, ServerHandle};
use crate::actors::mending::mend_inputs;
use crate::messages::mapreduce::{Changes, JobId, JobState};
use crate::report::status;
use crate::settings::Settings;
use crate::settings::keys::{self, Setting};
use crate::work::command::{Shell, check_filter};

pub const SETTINGS: &[&dyn Setting] = &[&keys::SERVER, &keys::PATIENCE];

pub struct Connection {
    pub server: ServerHandle,
    _runtime: Runtime,
}

impl Connection {
    pub fn open(settings: &Settings) -> Result<Self> {
        let (server, runtime) = (the_server(settings)?, Runtime::start()?);
        Ok(Self { server: ServerHandle::connect(&runtime, server, settings.value(&keys::PATIENCE)), _runtime: runtime })
    }

    /// Ctrl-C cancels the job; a hang-up or a kill leaves it running.
    pub fn interrupt_on_ctrl_c(&self, job: JobId, delivery: &Delivery) -> io::Result<()> {
        delivery.interrupt_on(&[libc::SIGINT], &self.server, job, Owner::Submitter)
    }

    pub fn deliver(&self, job: JobId, delivery: &Delivery, owner: Owner) -> Result<ExitCode> {
        Ok(exit_status(delivery.deliver(&self.server, job, owner)? != Delivered::Failed))
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ListingFormat {
    Table,
    Json,
}

#[derive(clap::Args)]
pub struct Listing {
    /// How to print it
    #[arg(long, default_value = "table")]
    format: ListingFormat,
}

impl Listing {
    pub fn run(&self, settings: &Settings, with_nodes: bool) -> Result<ExitCode> {
        let status = Connection::open(settings)?.server.status()?;
        match self.format {
            ListingFormat::Table => status::write_tables(&mut io::stdout(), &status, with_nodes),
            ListingFormat::Json => status::write_object(&mut io::stdout(), &status, with_nodes),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(clap::Args)]
pub struct Wait {
    /// The id that `submit --detach` or `jobs` printed
    job: JobId,
    #[command(flatten)]
    delivery: DeliveryOptions,
}

impl Wait {
    /// Ctrl-C ends only the waiting.
    pub fn run(&self, settings: &Settings) -> Result<ExitCode> {
        let delivery = self.delivery.check(Hints::for_server(settings))?;
        Connection::open(settings)?.deliver(self.job, &delivery, Owner::Onlooker)
    }
}

#[derive(clap::Args)]
pub struct Cancel {
    /// The id that `submit --detach` or `jobs` printed
    job: JobId,
}

impl Cancel {
    pub fn run(&self, settings: &Settings) -> Result<ExitCode> {
        let status = Connection::open(settings)?.server.cancel(self.job)?;
        if status.state != JobState::Cancelled {
            bail!("job {} had already ended ({})", self.job, status.state);
        }
        let retry = Hints::for_server(settings).delivering("retry", self.job, Some(&status.label));
        let way_on = if status.is_whole { format!("; `{retry}` goes on with it") } else { String::new() };
        tracing::info!(
            "job {} is cancelled, with {} of {} tasks completed{way_on}",
            self.job,
            status.completed,
            status.files
        );
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(clap::Args)]
pub struct Retry {
    /// Print the job's id and leave; `wait` prints its result
    #[arg(long, conflicts_with = "DeliveryOptions")]
    detach: bool,
    /// Run this on the map outputs, in place of the job's reduce command; '' for none
    #[arg(long, value_name = "COMMAND")]
    reduce: Option<String>,
    /// A new limit on each map command's time
    #[arg(long, value_name = "TIME", value_parser = timeout)]
    timeout: Option<Duration>,
    /// A new number of times to run a failed command again
    #[arg(long, value_name = "N")]
    retries: Option<u16>,
    #[command(flatten)]
    wait: Wait,
}

impl Retry {
    pub fn run(&self, settings: &Settings) -> Result<ExitCode> {
        let (job, delivery) = (self.wait.job, self.wait.delivery.check(Hints::for_server(settings))?);
        if let Some(line) = self.reduce.as_ref().filter(|line| !line.is_empty()) {
            check_filter("--reduce", line, &Shell::usual()).map_err(usage)?;
        }
        let connection = Connection::open(settings)?;
        let mended = mend_inputs(&connection.server, job)?;
        let changes = Changes {
            reduce: self.reduce.clone(),
            timeout: self.timeout,
            retries: self.retries.map(Into::into),
            mended,
        };
        if self.detach {
            connection.server.retry(job, changes)?;
            return Ok(writeln!(io::stdout(), "{job}").map(|()| ExitCode::SUCCESS)?);
        }
        connection.interrupt_on_ctrl_c(job, &delivery)?;
        match connection.server.retry(job, changes) {
            Ok(()) => connection.deliver(job, &delivery, Owner::Submitter),
            Err(RequestError::Interrupted) => {
                delivery.on_interrupt(&connection.server, job, Owner::Submitter).map(|_| ExitCode::FAILURE)
            }
            Err(error) => Err(error.into()),
        }
    }
}
