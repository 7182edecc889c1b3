//! The server's actor.

use std::collections::hash_map::{Entry, HashMap};
use std::io;
use std::net::TcpListener;
use std::sync::{Arc, Mutex, mpsc};

use actix::prelude::*;

use super::driver::{Happened, Role, now};
use super::link::Peers;
use super::listener::Listener;
use super::mailbox::Post;
use crate::files::mirror::Mirror;
use crate::files::returns::Returns;
use crate::files::view::View;
use crate::files::{origin, pieces, sender};
use crate::machine::{LinkEvent, LinkId};
use crate::mapreduce::server::{Effect, Event, Options, Reader, Server};
use crate::messages::mapreduce::{ClientToServer, ComputeToServer, FileAnswer, Flow, ServerToClient, ServerToCompute};
use crate::net::ClusterKey;
use crate::store::blobs::BlobReader;
use crate::store::janitor::Janitor;
use crate::store::records::{Extent, Recovered, Reply, Request, Returned, Supply};
use crate::store::shelf::Shelf;
use crate::store::thread::{Requests, Store, StoreThread};
use crate::work::lock;
use crate::work::path::BytePath;

pub struct ServerActor {
    machine: Server,
    nodes: Peers<ServerToCompute>,
    clients: Peers<ServerToClient>,
    store: Requests,
    shelf: Shelf,
    /// For each node that has asked for files.
    senders: HashMap<LinkId, mpsc::Sender<Supply>>,
    /// Its thread starts with the first returned file.
    lander: Arc<Mutex<Janitor>>,
    returns: Arc<Mutex<Returns>>,
}

impl ServerActor {
    pub fn start(options: Options, store: Store, mut jobs: Vec<Recovered>) -> io::Result<(Addr<Self>, StoreThread)> {
        for job in &mut jobs {
            if let Recovered::Open(_, entries) = job {
                origin::renew(entries);
            }
        }
        let (machine, (nodes, clients, shelf, senders, lander, returns)) =
            (Server::new(options, jobs, now()), Default::default());
        let server = Self { machine, nodes, clients, store: store.requests(), shelf, senders, lander, returns }.start();
        let replies = server.clone();
        let reply = move |mut reply| {
            if let Reply::Reopened(_, Ok(entries)) = &mut reply {
                origin::renew(entries);
            }
            replies.do_send(Happened(Event::Store(reply)));
        };
        Ok((server, store.start(reply)?))
    }

    fn store(&mut self, request: Request) {
        self.shelf.intercept(request, |request| self.store.send(request));
    }

    fn read(&self, reader: Reader, folder: BytePath, extents: Vec<Extent>, server: Addr<Self>) {
        let mut shelved = Vec::from_iter(extents.iter().map(|extent| self.shelf.read(&folder, extent)));
        match &mut shelved[..] {
            [Some(bytes)] => server.do_send(Happened(Event::Read(reader, Ok(std::mem::take(bytes))))),
            _ => read_for(reader, server, move || BlobReader::new(&folder).read_missing(&extents, shelved)),
        }
    }

    fn supply(&mut self, node: LinkId, supply: Supply, server: Addr<Self>) {
        if let (Supply::Order(_), Entry::Vacant(entry)) = (&supply, self.senders.entry(node))
            && let Some(send) = self.nodes.sender(node)
        {
            let send_parcel = move |fragments| {
                let parcel = ServerToCompute::Parcel(fragments);
                server.do_send(Happened(Event::Sent(Flow::ToNodes, parcel.data())));
                send(parcel);
            };
            match sender::start(send_parcel) {
                Ok(sender) => drop(entry.insert(sender)),
                Err(error) => {
                    self.nodes.hang_up(node);
                    self.step(Event::Node(node, LinkEvent::Closed(format!("no thread can send its files: {error}"))));
                }
            }
        }
        if let Some(sender) = self.senders.get(&node) {
            let _ = sender.send(supply);
        }
    }

    fn land(&self, returned: Box<Returned>, server: Addr<Self>) {
        let (lander, returns) = (self.lander.clone(), self.returns.clone());
        let land = move || {
            let landed = lock(&returns).land(&returned);
            server.do_send(Happened(Event::Landed(returned.job, returned.task, landed.map_err(|it| it.to_string()))));
        };
        self.store.afterwards(move || lock(&lander).later(land));
    }

    fn answer(&self, client: LinkId, server: Addr<Self>, answer: impl FnOnce() -> FileAnswer + Send + 'static) {
        if let Some(send) = self.clients.sender(client) {
            actix_rt::task::spawn_blocking(move || {
                let answer = ServerToClient::Files(answer());
                server.do_send(Happened(Event::Sent(Flow::ToClients, answer.data())));
                send(answer);
            });
        }
    }

    pub fn listen(server: Addr<Self>, socket: TcpListener, key: ClusterKey) -> io::Result<()> {
        Listener::new(key)
            .route::<ComputeToServer>(server.clone().recipient())
            .route::<ClientToServer>(server.recipient())
            .start(socket)
    }
}

fn read_for(reader: Reader, server: Addr<ServerActor>, read: impl FnOnce() -> io::Result<Vec<u8>> + Send + 'static) {
    actix_rt::task::spawn_blocking(move || {
        server.do_send(Happened(Event::Read(reader, read().map_err(|error| error.to_string()))));
    });
}

impl Actor for ServerActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        Self::drive(context);
    }
}

impl Role for ServerActor {
    type Machine = Server;

    fn machine(&mut self) -> &mut Server {
        &mut self.machine
    }

    fn carry_out(&mut self, effect: Effect, context: &mut Context<Self>) {
        match effect {
            Effect::ToNode(node, message) => self.nodes.send(node, message),
            Effect::ToClient(client, message) => self.clients.send(client, message),
            Effect::HangUpOnNode(node) => {
                self.senders.remove(&node);
                self.nodes.hang_up(node);
            }
            Effect::Supply(node, supply) => self.supply(node, supply, context.address()),
            Effect::Land(returned) => self.land(returned, context.address()),
            Effect::Survey(client, directory, origin) => self.answer(client, context.address(), move || {
                FileAnswer::Sees(origin::sight(Some(&origin), directory.as_path()))
            }),
            Effect::Mirror { client, folder, request, state } => {
                self.answer(client, context.address(), move || Mirror::of(&folder).answer(*request, state))
            }
            Effect::Store(request) => self.store(request),
            Effect::StorePiece(client, write) => {
                self.store(write);
                if let Some(send) = self.clients.sender(client) {
                    self.store.afterwards(move || send(ServerToClient::Files(FileAnswer::Stored)));
                }
            }
            Effect::Read { reader, folder, extents } => self.read(reader, folder, extents, context.address()),
            Effect::ReadPiece { attempt, spec, folder, input, from } => {
                let read = move || pieces::read(&View::of_server(&spec, &folder), &input, from);
                read_for(Reader::Task(attempt), context.address(), read)
            }
        }
    }
}

impl Handler<Post<ComputeToServer>> for ServerActor {
    type Result = ();

    fn handle(&mut self, post: Post<ComputeToServer>, _: &mut Context<Self>) {
        if let Some((node, event)) = self.nodes.receive(post) {
            if let LinkEvent::Closed(_) = event {
                self.senders.remove(&node);
            }
            self.step(Event::Node(node, event));
        }
    }
}

impl Handler<Post<ClientToServer>> for ServerActor {
    type Result = ();

    fn handle(&mut self, post: Post<ClientToServer>, _: &mut Context<Self>) {
        if let Some((client, event)) = self.clients.receive(post) {
            self.step(Event::Client(client, event));
        }
    }
}

impl Handler<Happened<Event>> for ServerActor {
    type Result = ();

    fn handle(&mut self, Happened(event): Happened<Event>, _: &mut Context<Self>) {
        self.step(event);
    }
}
