//! Turns settings into what more than one role, or command, starts with.

use std::net::TcpListener;
use std::sync::mpsc;

use anyhow::{Result, anyhow};

use super::common::{cluster_key, seed};
use crate::actors::compute::ComputeActor;
use crate::actors::link::Callee;
use crate::actors::{Happened, Runtime};
use crate::execute::receiver::Storage;
use crate::mapreduce::compute;
use crate::messages::mapreduce::{ComputeToServer, Introduction};
use crate::messages::{Threads, Wire};
use crate::net::{Address, Host};
use crate::settings::{Settings, keys};
use crate::store::host_name;
use crate::work::process::limits::affordable_threads;
use crate::work::process::signals::{self, ENDINGS};
use crate::work::{cores, find_gpus, find_memory};

pub const SERVER_PORT: u16 = 7105;
pub const REGISTRY_PORT: u16 = 7106;

/// Binds the socket of a server or a registry.
pub fn listen(settings: &Settings, port: u16) -> Result<TcpListener> {
    let default = || Address::from(std::net::SocketAddr::from(([127, 0, 0, 1], port)));
    Ok(settings.get(&keys::LISTEN).unwrap_or_else(default).or_port(port).bind()?)
}

pub fn the_server<M: Wire>(settings: &Settings) -> Result<Callee<M>> {
    Ok(Callee::Remote(settings.value(&keys::SERVER).or_port(SERVER_PORT), cluster_key(settings)?))
}

pub fn threads(settings: &Settings) -> Threads {
    settings.get(&keys::THREADS).unwrap_or_else(|| Threads::clamped(cores()))
}

/// Asking the driver takes a while, so that is done only if a task `may_want_gpus`.
pub fn compute_options(
    settings: &Settings,
    name: String,
    runs_commands: bool,
    may_want_gpus: bool,
) -> compute::Options {
    let gpus = settings.get(&keys::GPU_IDS).or_else(|| may_want_gpus.then(find_gpus)).unwrap_or_default();
    compute::Options {
        introduction: Introduction {
            name,
            instance: rand::random(),
            threads: Threads::clamped(affordable_threads(threads(settings).get())),
            slots: settings.value(&keys::SLOTS),
            runs_commands,
            memory: settings.get(&keys::TOTAL_MEMORY).map_or_else(find_memory, |size| size.0),
            gpus: gpus.len() as u32,
            load_probability: settings.value(&keys::LOAD_PROBABILITY).get(),
        },
        gpus,
        load: compute::InjectedLoad {
            probability: settings.value(&keys::LOAD_PROBABILITY),
            delay: settings.value(&keys::DELAY),
            seed: seed(settings),
            ..Default::default()
        },
        drain: settings.value(&keys::DRAIN),
    }
}

/// The node for `:`, if that is one of the hosts.
pub fn this_machine(
    hosts: &[Host],
    settings: &Settings,
    runs_commands: bool,
    may_want_gpus: bool,
) -> Option<compute::Options> {
    let host = hosts.iter().find(|host| host.is_this_machine())?;
    let mut options = compute_options(settings, host_name(), runs_commands, may_want_gpus);
    if let Some(threads) = host.threads {
        options.introduction.threads = Threads::clamped(affordable_threads(threads.get()));
    }
    Some(options)
}

pub fn storage(settings: &Settings) -> Storage {
    let sort_memory = settings.get(&keys::SORT_MEMORY).map(|size| size.0);
    Storage { folder: settings.path(&keys::CACHE_DIR), bound: settings.value(&keys::CACHE_SIZE).0, sort_memory }
}

/// Is a compute node, until it is told to stop.
pub fn serve(
    options: compute::Options,
    server: Callee<ComputeToServer>,
    settings: &Settings,
    runtime: &Runtime,
) -> Result<()> {
    let ((exit, exited), storage) = (mpsc::channel(), storage(settings));
    let node = runtime.enter(move || ComputeActor::start(options, storage, server, exit))?;
    signals::stop_commands_with_us()?;
    signals::on(&ENDINGS, move |signal| {
        node.do_send(Happened(if signal == libc::SIGTERM { compute::Event::Drain } else { compute::Event::Stop }));
    })?;
    let result = exited.recv()?;
    runtime.linger();
    result.map_err(|why| anyhow!(why))
}
