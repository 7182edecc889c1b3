//! The registry's actor.

use std::io;
use std::net::TcpListener;
use std::sync::mpsc;

use actix::prelude::*;

use super::driver::{Happened, Role, now};
use super::link::Peers;
use super::listener::Listener;
use super::mailbox::Post;
use crate::messages::ring::{RegistryToRing, RingToRegistry};
use crate::net::ClusterKey;
use crate::ring::registry::{Answer, Command, Effect, Event, Options, Picture, Registry};

pub struct RegistryActor {
    machine: Registry,
    nodes: Peers<RegistryToRing>,
    answers: mpsc::Sender<Answer>,
}

impl RegistryActor {
    /// Each command that the actor is sent gets one answer.
    pub fn start(options: Options, answers: mpsc::Sender<Answer>) -> Addr<Self> {
        Self { machine: Registry::new(options, now()), nodes: Peers::default(), answers }.start()
    }

    pub fn listen(registry: Addr<Self>, socket: TcpListener, key: ClusterKey) -> io::Result<()> {
        Listener::new(key).route::<RingToRegistry>(registry.recipient()).start(socket)
    }
}

impl Actor for RegistryActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        Self::drive(context);
    }
}

impl Role for RegistryActor {
    type Machine = Registry;

    fn machine(&mut self) -> &mut Registry {
        &mut self.machine
    }

    fn carry_out(&mut self, effect: Effect, _: &mut Context<Self>) {
        match effect {
            Effect::Send(node, message) => self.nodes.send(node, message),
            Effect::Answer(answer) => drop(self.answers.send(answer)),
        }
    }
}

impl Handler<Post<RingToRegistry>> for RegistryActor {
    type Result = ();

    fn handle(&mut self, post: Post<RingToRegistry>, _: &mut Context<Self>) {
        if let Some((node, event)) = self.nodes.receive(post) {
            self.step(Event::Node(node, event));
        }
    }
}

impl Handler<Happened<Command>> for RegistryActor {
    type Result = ();

    fn handle(&mut self, Happened(command): Happened<Command>, _: &mut Context<Self>) {
        self.step(Event::Command(command));
    }
}

#[derive(Message)]
#[rtype("Picture")]
pub struct Look;

impl Handler<Look> for RegistryActor {
    type Result = MessageResult<Look>;

    fn handle(&mut self, _: Look, _: &mut Context<Self>) -> Self::Result {
        MessageResult(self.machine.picture(now()))
    }
}
