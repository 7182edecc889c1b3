//! A ring node's actor.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::{Arc, OnceLock, mpsc};

use actix::prelude::*;

use super::driver::{Happened, Role};
use super::link::{Call, Callee, Mailbox, Peers, Post};
use super::listener::Listener;
use super::worker::Pool;
use crate::messages::{RegistryToRing, RingToRegistry, RingToRing, Span};
use crate::net::{Address, ClusterKey};
use crate::protocol::LinkEvent;
use crate::protocol::ring::{Effect, Event, RingNode};
use crate::work::mining::{Difficulty, Miner};

/// Takes whole lines, on a pool thread. If it blocks, mining waits.
pub type Printer = Arc<dyn Fn(&[u8]) -> io::Result<()> + Send + Sync>;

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
    printer: Printer,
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
            printer,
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

    fn mine(&self, span: Span, difficulty: Difficulty, node: Addr<Self>) {
        let (printer, exit) = (self.printer.clone(), self.exit.clone());
        let Some(pool) = &self.pool else { return };
        pool.run(move |thread| {
            let mut lines = Vec::new();
            let hashes = span.tasks().map(|task| task.mine(Miner::fastest(), difficulty, thread, &mut lines)).sum();
            // A task is complete only once it is printed.
            match printer(&lines) {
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
                self.successor.iter().zip([message]).for_each(|(successor, message)| successor.send(message))
            }
            Effect::Listen(ip) => match self.listen(ip, context.address()) {
                Ok(event) => self.step(event),
                Err(error) => drop(self.exit.send(Err(error))),
            },
            Effect::Call(successor) => {
                let callee = successor.and_then(|successor| self.callee(successor));
                self.successor = callee.map(|callee| Call::start(callee, context.address().recipient()));
            }
            Effect::StartPool(threads) => self.pool = Some(Pool::start(threads)),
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
        event.into_iter().for_each(|event| self.step(event));
    }
}

impl Handler<Happened<Event>> for RingActor {
    type Result = ();

    fn handle(&mut self, Happened(event): Happened<Event>, _: &mut Context<Self>) {
        self.step(event);
    }
}
