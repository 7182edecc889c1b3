//! `--role`: the four long-running processes.

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::{Arc, mpsc};

use anyhow::Result;

use super::common::{cluster_key, program, seed, usage, work_dir};
use super::role_options::{
    REGISTRY_PORT, SERVER_PORT, compute_options, listen, serve, storage, the_server, this_machine,
};
use super::{hosts, registry};
use crate::actors::compute::ComputeActor;
use crate::actors::hosts::Callers;
use crate::actors::link::Callee;
use crate::actors::ring::{Neighbours, Printer, RingActor};
use crate::actors::server::ServerActor;
use crate::actors::{Happened, Runtime};
use crate::mapreduce::{compute, server};
use crate::net::Address;
use crate::settings::keys::{self, Role, Setting};
use crate::settings::{Settings, Source};
use crate::store::journal::{Durability, Journal};
use crate::store::thread::Store;
use crate::store::{folders, host_name};
use crate::work::path::shown;
use crate::work::process::allocator;
use crate::work::process::signals::{self, ENDINGS};

fn settings_of(role: Role) -> &'static [&'static dyn Setting] {
    use keys::*;
    match role {
        Role::Server => &[
            &ROLE,
            &LISTEN,
            &POLICY,
            &WORK_DIR,
            &KEEP_JOBS,
            &KEEP_FOR,
            &HOSTS,
            &HOSTS_FILE,
            &SSH,
            &ALLOW_COMMANDS,
            &THREADS,
        ],
        Role::Compute => &[
            &ROLE,
            &SERVER,
            &NAME,
            &THREADS,
            &TOTAL_MEMORY,
            &GPU_IDS,
            &LOAD_PROBABILITY,
            &DELAY,
            &SLOTS,
            &ALLOW_COMMANDS,
            &CACHE_DIR,
            &CACHE_SIZE,
            &SORT_MEMORY,
            &DRAIN,
        ],
        Role::Registry => &[
            &ROLE,
            &LISTEN,
            &NODES,
            &THREADS,
            &ROUNDS,
            &DIFFICULTY,
            &BALANCE,
            &DASHBOARD,
            &DASHBOARD_LISTEN,
            &METRICS_TOKEN,
        ],
        Role::Ring => &[&ROLE, &REGISTRY, &LISTEN, &ADVERTISE],
    }
}

fn uses(role: Role, setting: &dyn Setting) -> bool {
    settings_of(role).iter().any(|used| used.name() == setting.name())
}

pub fn all_settings() -> Vec<&'static dyn Setting> {
    let roles = <Role as clap::ValueEnum>::value_variants();
    keys::ALL.iter().copied().filter(|&setting| roles.iter().any(|&role| uses(role, setting))).collect()
}

pub fn run(settings: &Settings) -> Result<ExitCode> {
    let role = settings.get(&keys::ROLE).ok_or_else(|| {
        usage(format!("give a command or a --role; `{0} --help` lists them, and `{0} demo` is a start", program()))
    })?;
    for setting in all_settings().into_iter().filter(|&setting| !uses(role, setting)) {
        if let Some((_, flag @ Source::Flag(_))) = settings.lookup(setting) {
            tracing::warn!("{flag} has no effect on this role");
        }
    }
    let runtime = Runtime::start()?;
    match role {
        Role::Server => run_server(settings, runtime)?,
        Role::Compute => run_compute(settings, &runtime)?,
        Role::Registry => return registry::run(settings, &runtime),
        Role::Ring => run_ring(settings, &runtime)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn run_server(settings: &Settings, runtime: Runtime) -> Result<()> {
    allocator::map_large_blocks();
    let (key, socket) = (cluster_key(settings)?, listen(settings, SERVER_PORT)?);
    let address = socket.local_addr()?;
    let owner = format!("{}_{address}", host_name());
    let folder = folders::own_folder(&work_dir(settings)?, &owner).map_err(usage)?;
    let journal = folders::own_folder(&folders::state_home()?, &owner)?.join("journal.sqlite");
    let (policy, time) = (settings.value(&keys::POLICY), settings.value(&keys::KEEP_FOR));
    let mut store = Store::new(Some(Journal::open(&journal, Durability::PowerCut)?), None);
    let jobs = store.recover(&folder, time)?;
    let retention = server::Retention { jobs: settings.value(&keys::KEEP_JOBS).get(), time };
    let options =
        server::Options { policy, retention, folder: shown(&folder), notes_starts: false, seed: seed(settings) };

    let (hosts, runs_commands) = (hosts::read(settings)?, settings.value(&keys::ALLOW_COMMANDS));
    let plan = hosts::plan(&hosts, settings, runs_commands, runs_commands);
    let own_node = this_machine(&hosts, settings, runs_commands, runs_commands).map(|it| (it, storage(settings)));
    if own_node.is_some() {
        signals::stop_commands_with_us()?;
    }

    let ((stop, stopped), (exit, exited)) = (mpsc::channel(), mpsc::channel());
    signals::on(&ENDINGS, move |_| _ = stop.send(()))?;
    let (_store, callers, own_node) = runtime.enter(move || {
        let (server, store) = ServerActor::start(options, store, jobs)?;
        ServerActor::listen(server.clone(), socket, key)?;
        let start =
            |(options, storage)| ComputeActor::start(options, storage, Callee::Local(server.clone().recipient()), exit);
        let own_node = own_node.map(start).transpose()?;
        io::Result::Ok((store, Callers::start(plan, server)?, own_node))
    })?;
    tracing::info!("server listening on {address}, with policy {policy} and work directory {}", shown(&folder));
    stopped.recv()?;
    tracing::info!("stopping; unfinished jobs resume at the next start");
    if let Some(node) = own_node {
        node.do_send(Happened(compute::Event::Stop));
        let _ = exited.recv();
    }
    drop(runtime);
    drop(callers);
    Ok(())
}

fn run_compute(settings: &Settings, runtime: &Runtime) -> Result<()> {
    let name = settings.get(&keys::NAME).unwrap_or_else(|| format!("{}-{}", host_name(), std::process::id()));
    let runs_commands = settings.value(&keys::ALLOW_COMMANDS);
    let options = compute_options(settings, name, runs_commands, runs_commands);
    serve(options, the_server(settings)?, settings, runtime)
}

fn run_ring(settings: &Settings, runtime: &Runtime) -> Result<()> {
    let key = cluster_key(settings)?;
    let registry = Callee::Remote(settings.value(&keys::REGISTRY).or_port(REGISTRY_PORT), key.clone());
    let socket = settings.get(&keys::LISTEN).map(|address| address.bind()).transpose()?;
    let resolve = |address: Address| {
        let found = address.resolve().map_err(|error| usage(format!("cannot advertise {address}: {error}")))?;
        found
            .into_iter()
            .find(|found| !found.ip().is_unspecified())
            .ok_or_else(|| usage(format!("cannot advertise {address}: nobody could call it")))
    };
    let neighbours =
        Neighbours::Remote { key, socket, advertise: settings.get(&keys::ADVERTISE).map(resolve).transpose()? };
    let printer: Printer = Arc::new(|lines| io::stdout().write_all(lines));
    let (seed, (exit, exited)) = (seed(settings), mpsc::channel());
    runtime.enter(move || RingActor::start(registry, neighbours, seed, printer, exit));
    Ok(exited.recv()??)
}
