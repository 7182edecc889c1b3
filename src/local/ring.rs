//! A registry and ring nodes in one process.

use std::io;
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::time::Duration;

use actix::Addr;
use bstr::ByteSlice;

use crate::actors::link::Callee;
use crate::actors::registry::RegistryActor;
use crate::actors::ring::{Neighbours, Printer, RingActor};
use crate::actors::{Happened, Runtime};
use crate::machine::LinkEvent;
use crate::messages::ring::{Balance, RegistryToRing};
use crate::messages::{RingSize, Rounds, Threads};
use crate::ring::node::Event;
use crate::ring::registry::{Answer, Command, Options, Table};
use crate::work::lock;
use crate::work::mining::{Difficulty, Verifier};

#[derive(Clone, Copy)]
pub struct RingRun {
    pub nodes: RingSize,
    pub threads: Threads,
    pub rounds: Rounds,
    pub difficulty: Difficulty,
    pub balance: Balance,
    pub seed: u64,
    /// For a ring that is watched: how much longer each task takes, so that the eye can follow.
    pub slowed_by: Option<Duration>,
}

/// It verifies every line that is mined.
pub struct LocalRing {
    pub registry: Addr<RegistryActor>,
    run: RingRun,
    nodes: Vec<Addr<RingActor>>,
    answers: mpsc::Receiver<Answer>,
    /// With the first line.
    mined: Arc<Mutex<(Verifier, Option<String>)>>,
    _runtime: Runtime,
}

impl LocalRing {
    /// Returns once it is wired.
    pub fn start(run: RingRun) -> io::Result<Self> {
        let mined = Arc::new(Mutex::new((Verifier::new(run.difficulty), None)));
        let printer: Printer = Arc::new({
            let mined = mined.clone();
            move |lines| {
                if let Some(time) = run.slowed_by {
                    std::thread::sleep(time * lines.lines().count() as u32);
                }
                let (verifier, first) = &mut *lock(&mined);
                for line in lines.lines() {
                    // A flawed line is not counted, which the comparison at the end finds.
                    let _ = verifier.check(line);
                    first.get_or_insert_with(|| line.to_str_lossy().into_owned());
                }
                Ok(())
            }
        });

        let (runtime, (answer, answers)) = (Runtime::start()?, mpsc::channel());
        let (registry, nodes) = runtime.enter(move || {
            let RingRun { nodes, difficulty, balance, seed, slowed_by, .. } = run;
            let options =
                Options { nodes: Some(nodes), unattended: true, difficulty, balance, is_watched: slowed_by.is_some() };
            let (registry, all) = (RegistryActor::start(options, answer), Arc::new(OnceLock::new()));
            let start = |port| {
                let (registry, neighbours) =
                    (Callee::Local(registry.clone().recipient()), Neighbours::Local { port, all: all.clone() });
                RingActor::start(registry, neighbours, seed, printer.clone(), mpsc::channel().0)
            };
            let nodes = Vec::from_iter((1..=nodes.get() as u16).map(start));
            all.get_or_init(|| nodes.iter().cloned().map(Addr::recipient).collect());
            (registry, nodes)
        });
        let ring = Self { registry, run, nodes, answers, mined, _runtime: runtime };
        ring.ask(Command::SetupOverlay(run.threads))?;
        Ok(ring)
    }

    fn ask(&self, command: Command) -> io::Result<Answer> {
        self.registry.do_send(Happened(command));
        self.answers.recv().map_err(io::Error::other)
    }

    /// Makes one node leave without a word, after a while, unless it is the only one.
    pub fn lose_a_node(&self, after: Duration) {
        if let [_, victim, ..] = &self.nodes[..] {
            let (victim, dismissal) = (victim.clone(), LinkEvent::Received(RegistryToRing::Dismiss(None)));
            std::thread::spawn(move || {
                std::thread::sleep(after);
                victim.do_send(Happened(Event::Registry(dismissal)));
            });
        }
    }

    /// Runs the rounds. Returns the table and the first line.
    pub fn finish(&self) -> io::Result<(Table, String)> {
        let table = match self.ask(Command::Start(self.run.rounds))? {
            Answer::Table(table) => table,
            other => return Err(io::Error::other(format!("the ring did not finish: {other:?}"))),
        };
        let (verifier, first) = &*lock(&self.mined);
        let (generated, good) = (table.rows.iter().map(|(_, row)| row.generated).sum::<u64>(), verifier.good() as u64);
        if good != generated {
            return Err(io::Error::other(format!("{generated} tasks were generated, but {good} were mined correctly")));
        }
        Ok((table, first.clone().unwrap_or_default()))
    }
}
