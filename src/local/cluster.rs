//! A server, compute nodes and a client in one process, and perhaps nodes on other hosts. No port is opened.

use std::io;
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use actix::Addr;

use crate::actors::client::ServerHandle;
use crate::actors::compute::ComputeActor;
use crate::actors::hosts::{Callers, Plan};
use crate::actors::link::Callee;
use crate::actors::server::ServerActor;
use crate::actors::{Happened, Runtime};
use crate::execute::receiver::Storage;
use crate::mapreduce::compute::{self, InjectedLoad};
use crate::mapreduce::server::{self, PolicyName, Retention};
use crate::messages::mapreduce::{
    Chunk, ClientToServer, Failure, Input, Interest, Introduction, JobId, JobSpec, ServerToClient, Stream, Summary,
};
use crate::messages::{Slots, Threads};
use crate::store::records::Recovered;
use crate::store::thread::{Store, StoreThread};

/// A node with no injected load.
pub fn node_options(name: String, threads: Threads) -> compute::Options {
    let slots = Slots::clamped(Slots::MAX);
    compute::Options {
        introduction: Introduction {
            name,
            instance: rand::random(),
            threads,
            slots,
            runs_commands: true,
            memory: 0,
            gpus: 0,
            load_probability: 0.0,
        },
        gpus: Vec::new(),
        load: InjectedLoad::default(),
        drain: Duration::ZERO,
    }
}

pub struct Setup {
    pub server: server::Options,
    pub store: Store,
    /// Those of its journal.
    pub jobs: Vec<Recovered>,
    pub nodes: Vec<compute::Options>,
    pub storage: Storage,
    pub hosts: Option<Plan>,
}

impl Setup {
    /// With no journal. Jobs get their folders in `folder`.
    pub fn new(policy: PolicyName, seed: u64, nodes: Vec<compute::Options>, folder: &Path) -> Self {
        let retention = Retention { jobs: usize::MAX, time: Duration::MAX };
        let server = server::Options { policy, retention, folder: folder.into(), notes_starts: false, seed };
        Self {
            server,
            store: Store::new(None, None),
            jobs: Vec::new(),
            nodes,
            storage: Storage::default(),
            hosts: None,
        }
    }
}

/// All that a job gave, in memory.
pub struct Gathered {
    pub summary: Box<Summary>,
    pub output: Vec<u8>,
    /// In input order.
    pub failures: Vec<Failure>,
}

/// Dropping it stops the nodes, and waits for their commands to be killed and the journal to be written.
pub struct LocalCluster {
    pub server: ServerHandle,
    /// For other clients to call.
    pub callee: Callee<ClientToServer>,
    nodes: Vec<Addr<ComputeActor>>,
    exits: mpsc::Receiver<Result<(), String>>,
    /// The server stops first, so that it does not take the hosts for lost.
    _runtime: Runtime,
    _hosts: Option<Callers>,
    _store: StoreThread,
}

impl LocalCluster {
    pub fn start(Setup { server: options, store, jobs, nodes, storage, hosts }: Setup) -> io::Result<Self> {
        let (runtime, (exit, exits)) = (Runtime::start()?, mpsc::channel());
        let (server, store, nodes, hosts) = runtime.enter(move || {
            let (server, store) = ServerActor::start(options, store, jobs)?;
            let callee = || Callee::Local(server.clone().recipient());
            let start = |options| ComputeActor::start(options, storage.clone(), callee(), exit.clone());
            let nodes = nodes.into_iter().map(start).collect::<io::Result<_>>()?;
            let hosts = hosts.map(|plan| Callers::start(plan, server.clone())).transpose()?;
            io::Result::Ok((server, store, nodes, hosts))
        })?;
        let callee = Callee::Local(server.recipient());
        let server = ServerHandle::connect(&runtime, callee.clone(), Duration::ZERO);
        Ok(Self { server, callee, nodes, exits, _runtime: runtime, _hosts: hosts, _store: store })
    }

    /// Starts a job, which is then to be gathered.
    pub fn submit(&self, spec: JobSpec, inputs: Vec<Input>) -> JobId {
        let job = JobId::random();
        self.server.submit(job, spec, inputs, true);
        job
    }

    /// Waits for a job's end.
    pub fn gather(&self, job: JobId) -> io::Result<Gathered> {
        let (mut output, mut failures) = (Vec::new(), Vec::<Failure>::new());
        self.server.follow(job, Interest::Result);
        let mut summary = loop {
            match self.server.next().map_err(io::Error::other)? {
                ServerToClient::Chunk(Chunk { stream: Stream::Output, bytes }) => output.extend(bytes),
                ServerToClient::Failed(failure) => failures.push(failure),
                ServerToClient::Ended(summary) => break summary,
                _ => {}
            }
        };
        failures.sort_unstable_by_key(|failure| failure.task);
        summary.error.take().map_or(Ok(Gathered { summary, output, failures }), |error| Err(io::Error::other(error)))
    }
}

impl Drop for LocalCluster {
    fn drop(&mut self) {
        for node in &self.nodes {
            node.do_send(Happened(compute::Event::Stop));
        }
        for _ in &self.nodes {
            let _ = self.exits.recv();
        }
    }
}
