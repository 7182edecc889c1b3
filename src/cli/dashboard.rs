//! `dashboard`, and the `--dashboard` of other commands.

use std::io::{self, IsTerminal, Write};
use std::net::{SocketAddr, TcpListener};
use std::process::ExitCode;
use std::sync::mpsc;

use anyhow::Result;

use super::common::usage;
use super::progress::is_piped;
use super::role_options::the_server;
use crate::dashboard::{Access, Dashboard, Source, Subject, Token};
use crate::settings::keys::{self, Setting};
use crate::settings::{self, Settings};
use crate::work::process::signals::{self, ENDINGS};

pub const SETTINGS: &[&dyn Setting] = &[&keys::SERVER, &keys::DASHBOARD_LISTEN, &keys::METRICS_TOKEN];

/// Serves a server's page until it is told to stop. The server need not be there yet.
pub fn run(settings: &Settings) -> Result<ExitCode> {
    let subject =
        Subject { sources: vec![Source { server: the_server(settings)?, retries: true }], ..Subject::default() };
    let (stop, stopped) = mpsc::channel();
    signals::on(&ENDINGS, move |_| _ = stop.send(()))?;
    let Opening(socket, access) = Opening::new(settings)?;
    let dashboard = Dashboard::start(subject, socket, access)?;
    writeln!(io::stdout(), "{}", dashboard.url)?;
    stopped.recv()?;
    Ok(ExitCode::SUCCESS)
}

/// All that can go wrong with a dashboard's options has been found by the time that there is one of these.
pub struct Opening(TcpListener, Access);

impl Opening {
    fn new(settings: &Settings) -> Result<Self> {
        let address =
            settings.get(&keys::DASHBOARD_LISTEN).unwrap_or_else(|| SocketAddr::from(([127, 0, 0, 1], 0)).into());
        let token = settings.path(&keys::METRICS_TOKEN).map(|path| Token::load(&path)).transpose().map_err(usage)?;
        let socket = address.bind()?;
        let bound = socket.local_addr()?;
        if !bound.ip().is_loopback() {
            tracing::warn!("the page and its token cross the network unencrypted; an ssh tunnel to 127.0.0.1 is safer");
        }
        Ok(Self(socket, Access::new(bound, address.host(), token)))
    }

    /// Nothing without `--dashboard`.
    pub fn if_wanted(settings: &Settings) -> Result<Option<Self>> {
        if settings.get(&keys::DASHBOARD) == Some(true) {
            return Self::new(settings).map(Some);
        }
        for setting in [&keys::DASHBOARD_LISTEN as &dyn Setting, &keys::METRICS_TOKEN] {
            if let Some((_, flag @ settings::Source::Flag(_))) = settings.lookup(setting) {
                return Err(usage(format!("{flag} is for --dashboard")));
            }
        }
        Ok(None)
    }

    /// The URL is said even under `--quiet`, since there is no other way to learn it.
    pub fn serve(self, subject: Subject) -> io::Result<Dashboard> {
        let dashboard = Dashboard::start(subject, self.0, self.1)?;
        let _ = writeln!(io::stderr(), "{}", dashboard.url);
        Ok(dashboard)
    }
}

/// Whether to keep a page up after the work: someone is at a terminal to end it, and no program waits for our output.
pub fn is_attended() -> bool {
    io::stderr().is_terminal() && !is_piped(io::stdout())
}

pub fn say_that_it_stays() {
    tracing::info!("the dashboard stays up until Ctrl-C");
}
