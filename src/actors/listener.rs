//! Accepts connections, and gives each caller that proves itself a session to a role's mailbox.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use actix_rt::task::JoinHandle;
use tokio::net::TcpListener;

use super::mailbox::{Mailbox, new_link};
use super::session::Session;
use crate::messages::Wire;
use crate::net::{self, ClusterKey, ConnectError, Connection, Greeted};

/// Past this the oldest is dropped, so strangers who connect and say nothing cannot keep nodes out.
const MOST_UNAUTHENTICATED: usize = 128;

pub struct Listener {
    key: ClusterKey,
    routes: Vec<(&'static str, &'static str)>,
    doors: Vec<Box<dyn Fn(Connection)>>,
    complained: Cell<Option<Instant>>,
}

impl Listener {
    pub fn new(key: ClusterKey) -> Self {
        Self { key, routes: Vec::new(), doors: Vec::new(), complained: Cell::new(None) }
    }

    /// Lets in callers that will send `M`.
    pub fn route<M: Wire>(mut self, to: Mailbox<M>) -> Self {
        self.routes.push(M::ROUTE);
        self.doors
            .push(Box::new(move |connection| drop(Session::<M::Reply>::start(new_link(), connection, to.clone()))));
        self
    }

    pub fn start(self, socket: std::net::TcpListener) -> io::Result<()> {
        actix_rt::spawn(Rc::new(self).accept_all(TcpListener::from_std(socket)?));
        Ok(())
    }

    async fn accept_all(self: Rc<Self>, socket: TcpListener) {
        let mut handshakes: VecDeque<JoinHandle<()>> = VecDeque::new();
        loop {
            let accepted = socket.accept().await;
            handshakes.retain(|handshake| !handshake.is_finished());
            if handshakes.len() >= MOST_UNAUTHENTICATED || accepted.is_err() {
                if let Some(oldest) = handshakes.pop_front() {
                    oldest.abort();
                }
                tokio::task::yield_now().await;
            }
            let (tcp, from) = match accepted {
                Ok(accepted) => accepted,
                Err(error) => {
                    self.complain(format_args!("cannot accept a connection: {error}; is `ulimit -n` too low?"));
                    tokio::time::sleep(Duration::from_millis(50)).await;
                    continue;
                }
            };
            let listener = self.clone();
            handshakes.push_back(actix_rt::spawn(async move {
                match net::accept(tcp, &listener.key, &listener.routes).await {
                    Ok(Greeted { connection, route }) => listener.doors[route](connection),
                    Err(ConnectError::Refused(why)) => listener.complain(format_args!("turned away {from}: {why}")),
                    Err(ConnectError::Unreachable(why)) => tracing::debug!("{from} connected and left: {why}"),
                }
            }));
        }
    }

    /// Strangers must not be able to fill the log.
    fn complain(&self, what: std::fmt::Arguments) {
        if self.complained.get().is_none_or(|when| when.elapsed() > Duration::from_secs(1)) {
            self.complained.set(Some(Instant::now()));
            tracing::warn!("{what}");
        } else {
            tracing::debug!("{what}");
        }
    }
}
