//! A ring node's actor.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, mpsc};

use actix::prelude::*;

use super::driver::{Happened, Role};
use super::link::{Call, Callee, Peers};
use super::listener::Listener;
use super::mailbox::{Mailbox, Post};
use super::worker::Pool;
use crate::machine::LinkEvent;
use crate::messages::ring::{RegistryToRing, RingToRegistry, RingToRing, Span};
use crate::net::{Address, ClusterKey};
use crate::ring::node::{BLOCKED_AFTER, Effect, Event, RingNode};
use crate::work::mining::{Difficulty, Miner};

/// Takes whole lines, on a pool thread. If it blocks, mining waits.
pub type Printer = Arc<dyn Fn(&[u8]) -> io::Result<()> + Send + Sync>;

/// Output is found blocked by looking at it this many times, and not by the clock, which also runs
/// while the whole process is stopped.
const LOOKS: u32 = 4;

/// A printer that counts its calls, since a thread that is blocked in one cannot say so.
struct WatchedPrinter {
    printer: Printer,
    begun: AtomicU64,
    ended: AtomicU64,
}

impl WatchedPrinter {
    fn print(&self, lines: &[u8]) -> io::Result<()> {
        self.begun.fetch_add(1, Ordering::SeqCst);
        let printed = (self.printer)(lines);
        self.ended.fetch_add(1, Ordering::SeqCst);
        printed
    }

    /// How many calls have ended, if another has not.
    fn waiting_after(&self) -> Option<u64> {
        let begun = self.begun.load(Ordering::SeqCst);
        let ended = self.ended.load(Ordering::SeqCst);
        (begun > ended).then_some(ended)
    }
}

/// How a node and its neighbours reach each other.
pub enum Neighbours {
    /// With no `socket`, the node binds one when it knows its own address. An advertised port of 0
    /// stands for the socket's.
    Remote { key: ClusterKey, socket: Option<TcpListener>, advertise: Option<SocketAddr> },
    /// All in one process. A node's port is one more than its index in `all`.
    Local { port: u16, all: Arc<OnceLock<Vec<Mailbox<RingToRing>>>> },
}

pub struct RingActor {
    machine: RingNode,
    registry: Call<RingToRegistry>,
    neighbours: Neighbours,
    listening: Option<SocketAddr>,
    successor: Option<Call<RingToRing>>,
    predecessors: Peers<RingToRing>,
    pool: Option<Pool>,
    printer: Arc<WatchedPrinter>,
    /// What the last look at the printer found, and how many looks in a row found it waiting as before.
    last_look: Option<u64>,
    looks_without_progress: u32,
    exit: mpsc::Sender<io::Result<()>>,
}

impl RingActor {
    /// `exit` hears when the node has left, or cannot go on.
    pub fn start(
        registry: Callee<RingToRegistry>,
        neighbours: Neighbours,
        seed: u64,
        printer: Printer,
        exit: mpsc::Sender<io::Result<()>>,
    ) -> Addr<Self> {
        Self::create(|context| Self {
            machine: RingNode::new(registry.to_string(), seed),
            registry: Call::start(registry, context.address().recipient()),
            neighbours,
            listening: None,
            successor: None,
            predecessors: Peers::default(),
            pool: None,
            printer: Arc::new(WatchedPrinter { printer, begun: AtomicU64::new(0), ended: AtomicU64::new(0) }),
            last_look: None,
            looks_without_progress: 0,
            exit,
        })
    }

    fn listen(&mut self, ip: IpAddr, node: Addr<Self>) -> io::Result<Event> {
        let (key, socket, advertise) = match &mut self.neighbours {
            Neighbours::Local { port, .. } => return Ok(Event::Listening { port: *port, advertise: None }),
            Neighbours::Remote { key, socket, advertise } => (key, socket, *advertise),
        };
        let listening = match self.listening {
            Some(address) => address,
            None => {
                let socket = socket.take().map_or_else(|| Address::from(SocketAddr::new(ip, 0)).bind(), Ok)?;
                let address = *self.listening.insert(socket.local_addr()?);
                Listener::new(key.clone()).route::<RingToRing>(node.recipient()).start(socket)?;
                tracing::info!("listening for its neighbour on {address}");
                address
            }
        };
        // A node that listens on one other address than the one it calls from can be reached only there.
        let other = Some(listening.ip()).filter(|own| !own.is_unspecified() && *own != ip);
        let port = advertise.map(|address| address.port()).filter(|&port| port != 0).unwrap_or(listening.port());
        Ok(Event::Listening { port, advertise: advertise.map(|address| address.ip()).or(other) })
    }

    fn callee(&self, successor: SocketAddr) -> Option<Callee<RingToRing>> {
        match &self.neighbours {
            Neighbours::Remote { key, .. } => Some(Callee::Remote(successor.into(), key.clone())),
            Neighbours::Local { all, .. } => {
                all.get()?.get(usize::from(successor.port()) - 1).cloned().map(Callee::Local)
            }
        }
    }

    fn watch_printer(&mut self, context: &mut Context<Self>) {
        let look = self.printer.waiting_after();
        if look.is_some() && look == self.last_look {
            self.looks_without_progress += 1;
        } else {
            self.looks_without_progress = 0;
        }
        self.last_look = look;
        if self.looks_without_progress >= LOOKS {
            context.address().do_send(Happened(Event::OutputBlocked));
        }
        context.run_later(BLOCKED_AFTER / LOOKS, Self::watch_printer);
    }

    fn mine(&self, span: Span, difficulty: Difficulty, node: Addr<Self>) {
        let (printer, exit) = (self.printer.clone(), self.exit.clone());
        let Some(pool) = &self.pool else { return };
        pool.run(move |thread| {
            let mut lines = Vec::new();
            let hashes = span.tasks().map(|task| task.mine(Miner::fastest(), difficulty, thread, &mut lines)).sum();
            // A task is complete only once it is printed.
            match printer.print(&lines) {
                Ok(()) => node.do_send(Happened(Event::Mined { hashes })),
                Err(error) => {
                    drop(exit.send(Err(io::Error::new(error.kind(), format!("cannot print mined tasks: {error}")))))
                }
            }
        });
    }
}

impl Actor for RingActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        Self::drive(context);
        self.watch_printer(context);
    }
}

impl Role for RingActor {
    type Machine = RingNode;

    fn machine(&mut self) -> &mut RingNode {
        &mut self.machine
    }

    fn carry_out(&mut self, effect: Effect, context: &mut Context<Self>) {
        match effect {
            Effect::ToRegistry(message) => self.registry.send(message),
            Effect::ToSuccessor(message) => {
                if let Some(successor) = &self.successor {
                    successor.send(message);
                }
            }
            Effect::Listen(ip) => match self.listen(ip, context.address()) {
                Ok(event) => self.step(event),
                Err(error) => drop(self.exit.send(Err(error))),
            },
            Effect::Call(successor) => {
                let callee = successor.and_then(|successor| self.callee(successor));
                self.successor = callee.map(|callee| Call::start(callee, context.address().recipient()));
            }
            Effect::StartPool(threads) => match Pool::start(threads) {
                Ok(pool) => self.pool = Some(pool),
                Err(error) => drop(self.exit.send(Err(error))),
            },
            Effect::Mine(span, difficulty) => self.mine(span, difficulty, context.address()),
            Effect::Exit(result) => {
                let _ = self.exit.send(result.map_err(io::Error::other));
                context.stop();
            }
        }
    }
}

impl Handler<Post<RegistryToRing>> for RingActor {
    type Result = ();

    fn handle(&mut self, post: Post<RegistryToRing>, _: &mut Context<Self>) {
        if let Some(event) = self.registry.receive(post) {
            self.step(Event::Registry(event));
        }
    }
}

impl Handler<Post<RingToRing>> for RingActor {
    type Result = ();

    fn handle(&mut self, post: Post<RingToRing>, _: &mut Context<Self>) {
        // Notes come only from a predecessor. In a ring of one, in one process, that is our own call.
        let event = match (post, &mut self.successor) {
            (Post::Event(_, LinkEvent::Received(notes)), _) => Some(Event::Predecessor(notes)),
            (post, Some(call)) if call.owns(&post) => call.receive(post).map(Event::Successor),
            (post, _) => self.predecessors.receive(post).and(None),
        };
        if let Some(event) = event {
            self.step(event);
        }
    }
}

impl Handler<Happened<Event>> for RingActor {
    type Result = ();

    fn handle(&mut self, Happened(event): Happened<Event>, _: &mut Context<Self>) {
        self.step(event);
    }
}
