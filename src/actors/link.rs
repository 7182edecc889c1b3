//! The links that a role has: those that others make to it, and those that it makes.

use std::collections::HashMap;
use std::time::Duration;

use actix_rt::task::JoinHandle;

use super::mailbox::{Mailbox, Post, new_link};
use super::session::{Complaint, Session};
use crate::machine::{LinkEvent, LinkId};
use crate::messages::{Ends, Wire};
use crate::net::{self, Address, ClusterKey, ConnectError, Connection};

const FIRST_BACKOFF: Duration = Duration::from_millis(20);
const LONGEST_BACKOFF: Duration = Duration::from_secs(1);

/// The open links on which a role sends `M`.
pub struct Peers<M: Wire>(HashMap<LinkId, Mailbox<M>>);

impl<M: Wire> Default for Peers<M> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<M: Wire> Peers<M> {
    /// Turns mail into an event for the machine. What comes on a link that we have closed is dropped.
    pub fn receive(&mut self, post: Post<M::Reply>) -> Option<(LinkId, LinkEvent<M::Reply>)> {
        match post {
            Post::Open(link, ends, peer) => {
                self.0.insert(link, peer).is_none().then_some((link, LinkEvent::Opened(ends)))
            }
            Post::Event(link, event @ LinkEvent::Closed(_)) => self.0.remove(&link).map(|_| (link, event)),
            Post::Event(link, LinkEvent::Received(_)) if !self.0.contains_key(&link) => None,
            Post::Event(link, event) => Some((link, event)),
        }
    }

    pub fn send(&self, link: LinkId, message: M) {
        if let Some(peer) = self.0.get(&link) {
            peer.do_send(Post::Event(link, LinkEvent::Received(message)));
        }
    }

    /// For another thread to send with.
    pub fn sender(&self, link: LinkId) -> Option<impl Fn(M) + Send + use<M>> {
        let peer = self.0.get(&link)?.clone();
        Some(move |message| peer.do_send(Post::Event(link, LinkEvent::Received(message))))
    }

    pub fn hang_up(&mut self, link: LinkId) {
        if let Some(peer) = self.0.remove(&link) {
            peer.do_send(Post::Event(link, LinkEvent::Closed("it hung up".into())));
        }
    }

    pub fn hang_up_on_all(&mut self) {
        for link in Vec::from_iter(self.0.keys().copied()) {
            self.hang_up(link);
        }
    }
}

/// Whom to send `M` to.
#[derive(Clone)]
pub enum Callee<M: Wire> {
    Local(Mailbox<M>),
    Remote(Address, ClusterKey),
    /// Whoever has started us, on our standard input and output. That link cannot be made again.
    Parent,
}

impl<M: Wire> std::fmt::Display for Callee<M> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Local(_) => f.write_str("this process"),
            Self::Remote(address, _) => address.fmt(f),
            Self::Parent => f.write_str("the other end of ssh"),
        }
    }
}

/// A link that we make, and make again whenever it breaks. Dropping it hangs up.
pub struct Call<M: Wire> {
    link: LinkId,
    peers: Peers<M>,
    dialling: Option<JoinHandle<()>>,
}

impl<M: Wire> Call<M> {
    pub fn start(callee: Callee<M>, caller: Mailbox<M::Reply>) -> Self {
        let link = new_link();
        let dialling = match callee {
            Callee::Remote(address, key) => Some(actix_rt::spawn(dial::<M>(link, address, key, caller))),
            Callee::Parent => Some(actix_rt::spawn(attach::<M>(link, caller))),
            Callee::Local(callee) => {
                callee.do_send(Post::Open(link, Ends::NONE, caller.clone()));
                caller.do_send(Post::Open(link, Ends::NONE, callee));
                None
            }
        };
        Self { link, peers: Peers::default(), dialling }
    }

    pub fn owns(&self, post: &Post<M::Reply>) -> bool {
        matches!(post, Post::Open(link, ..) | Post::Event(link, _) if *link == self.link)
    }

    pub fn receive(&mut self, post: Post<M::Reply>) -> Option<LinkEvent<M::Reply>> {
        self.peers.receive(post).map(|(_, event)| event)
    }

    /// While the link is down, messages are lost, as they would have been a moment earlier.
    pub fn send(&self, message: M) {
        self.peers.send(self.link, message);
    }
}

impl<M: Wire> Drop for Call<M> {
    fn drop(&mut self) {
        if let Some(dialling) = &self.dialling {
            dialling.abort();
        }
        self.peers.hang_up_on_all();
    }
}

async fn attach<M: Wire>(link: LinkId, caller: Mailbox<M::Reply>) {
    let why = match Connection::of_standard_streams() {
        Ok(connection) => match Session::<M>::start(link, connection, caller.clone()).await {
            Ok(Complaint::Garbled(why)) => why,
            Ok(Complaint::Silent(why)) => format!("it was {why}"),
            Err(_) => "it has hung up".into(),
        },
        Err(error) => error.to_string(),
    };
    caller.do_send(Post::Event(link, LinkEvent::Refused(why)));
}

async fn dial<M: Wire>(link: LinkId, address: Address, key: ClusterKey, caller: Mailbox<M::Reply>) {
    let mut backoff = FIRST_BACKOFF;
    loop {
        match net::connect::<M>(&address, &key).await {
            Ok(connection) => {
                let opened = std::time::Instant::now();
                if let Ok(Complaint::Garbled(why)) = Session::<M>::start(link, connection, caller.clone()).await {
                    return caller.do_send(Post::Event(link, LinkEvent::Refused(why)));
                }
                // A link that breaks as soon as it is made must not be made in a tight loop.
                backoff = if opened.elapsed() > LONGEST_BACKOFF { FIRST_BACKOFF } else { backoff };
            }
            Err(ConnectError::Unreachable(why)) => caller.do_send(Post::Event(link, LinkEvent::Unreachable(why))),
            Err(ConnectError::Refused(why)) => return caller.do_send(Post::Event(link, LinkEvent::Refused(why))),
        }
        // The jitter keeps a whole cluster from calling a restarted server at the same instant.
        tokio::time::sleep(backoff.mul_f64(rand::random_range(0.5..1.0))).await;
        backoff = (backoff * 3 / 2).min(LONGEST_BACKOFF);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use actix::prelude::*;

    use super::*;
    use crate::actors::listener::Listener;
    use crate::actors::runtime::Runtime;
    use crate::messages::mapreduce::{ComputeToServer, ServerToCompute};

    const LAST_WORDS: usize = 2000;

    /// Says them all as soon as its link opens, and leaves.
    struct Leaver(Option<Call<ComputeToServer>>);

    impl Actor for Leaver {
        type Context = Context<Self>;
    }

    impl Handler<Post<ServerToCompute>> for Leaver {
        type Result = ();

        fn handle(&mut self, post: Post<ServerToCompute>, _: &mut Context<Self>) {
            let Some(mut call) = self.0.take() else { return };
            assert!(matches!(call.receive(post), Some(LinkEvent::Opened(_))));
            for _ in 0..LAST_WORDS {
                call.send(ComputeToServer::Draining);
            }
        }
    }

    struct Counter(Peers<ServerToCompute>, usize, mpsc::Sender<usize>);

    impl Actor for Counter {
        type Context = Context<Self>;
    }

    impl Handler<Post<ComputeToServer>> for Counter {
        type Result = ();

        fn handle(&mut self, post: Post<ComputeToServer>, _: &mut Context<Self>) {
            match self.0.receive(post) {
                Some((_, LinkEvent::Received(_))) => self.1 += 1,
                Some((_, LinkEvent::Closed(_))) => self.2.send(self.1).unwrap(),
                _ => {}
            }
        }
    }

    #[test]
    fn all_that_was_sent_before_hanging_up_arrives() {
        let (folder, runtime, (counted, count)) =
            (tempfile::tempdir().unwrap(), Runtime::start().unwrap(), mpsc::channel());
        let key = ClusterKey::load(&folder.path().join("key")).unwrap();
        let socket = "127.0.0.1:0".parse::<Address>().unwrap().bind().unwrap();
        let callee = Callee::Remote(socket.local_addr().unwrap().into(), key.clone());
        runtime.enter(move || {
            let counter = Counter(Peers::default(), 0, counted).start();
            Listener::new(key).route::<ComputeToServer>(counter.recipient()).start(socket).unwrap();
            Leaver::create(|context| Leaver(Some(Call::start(callee, context.address().recipient()))));
        });
        assert_eq!(count.recv_timeout(Duration::from_secs(60)), Ok(LAST_WORDS));
    }
}
