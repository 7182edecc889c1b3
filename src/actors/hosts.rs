//! Keeps a node running on each of a server's hosts. A thread for each logs in, hands the connection to a
//! session, and calls again when that ends.

use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use actix::{Addr, ArbiterHandle};

use super::driver::Happened;
use super::mailbox::new_link;
use super::server::ServerActor;
use super::session::{Complaint, Session};
use crate::mapreduce::server::{Event, Newcomers};
use crate::messages::mapreduce::ServerToCompute;
use crate::net::Connection;
use crate::net::ssh::{HostFailure, Login};
use crate::work::GRACE;
use crate::work::lock;

/// By default sshd starts to drop callers at ten unfinished logins, and many hosts may be behind one jump host.
const LOGINS_AT_ONCE: usize = 8;
/// A login that takes longer is probably to a host that is down, and no longer counts.
const SLOW_LOGIN: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// After a failure that only a person can mend. Hosts lock out those who keep failing to log in.
const LONG_PAUSE: Duration = Duration::from_secs(600);
/// A node has stopped its commands and tidied up by then.
const LEAVES_WITHIN: Duration = GRACE.saturating_add(Duration::from_secs(2));

#[derive(Clone, Default)]
pub struct Plan {
    /// The command that stands for `ssh`.
    pub ssh: String,
    /// Each host's name, and the options of its node.
    pub hosts: Vec<(String, Vec<String>)>,
    /// If the server can get no other nodes: how long its job waits once every host is lost.
    pub patience: Option<Duration>,
}

#[derive(Default)]
struct Host {
    /// Of the current call.
    socket: Option<UnixStream>,
    logging_in_since: Option<Instant>,
    is_up: bool,
    lost: Option<Instant>,
    failures: u32,
}

#[derive(Default)]
struct State {
    hosts: Vec<Host>,
    is_closing: bool,
}

struct Shared {
    plan: Plan,
    server: Addr<ServerActor>,
    actors: ArbiterHandle,
    state: Mutex<State>,
    changed: Condvar,
}

/// Dropping it ends the nodes, and waits until their commands have stopped.
pub struct Callers {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

impl Callers {
    /// To be called on the actors' thread.
    pub fn start(plan: Plan, server: Addr<ServerActor>) -> io::Result<Self> {
        let state = State { hosts: plan.hosts.iter().map(|_| Host::default()).collect(), is_closing: false };
        let shared =
            Shared { plan, server, actors: actix::Arbiter::current(), state: state.into(), changed: Condvar::new() };
        let mut callers = Self { shared: shared.into(), threads: Vec::new() };
        callers.shared.update(|_| {});
        for index in 0..callers.shared.plan.hosts.len() {
            let shared = callers.shared.clone();
            callers
                .threads
                .push(std::thread::Builder::new().name("host".into()).spawn(move || shared.keep_calling(index))?);
        }
        Ok(callers)
    }
}

impl Drop for Callers {
    fn drop(&mut self) {
        self.shared.update(|state| {
            state.is_closing = true;
            for socket in state.hosts.iter().filter_map(|host| host.socket.as_ref()) {
                let _ = socket.shutdown(Shutdown::Both);
            }
        });
        for thread in self.threads.drain(..) {
            let _ = thread.join();
        }
    }
}

impl State {
    /// One failure may be bad luck, which matters if there is no other host.
    fn newcomers(&self, patience: Duration) -> Newcomers {
        let has_node = self.hosts.iter().any(|host| host.is_up);
        let is_hoped_for = |host: &Host| match host.lost {
            Some(lost) => !has_node && lost.elapsed() < patience,
            None => !host.is_up && host.failures < if has_node { 1 } else { 3 },
        };
        if self.hosts.iter().any(is_hoped_for) { Newcomers::Soon } else { Newcomers::Never }
    }

    fn has_turn(&self) -> bool {
        let logins = self.hosts.iter().filter_map(|host| host.logging_in_since);
        logins.filter(|since| since.elapsed() < SLOW_LOGIN).count() < LOGINS_AT_ONCE
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state();
        change(&mut state);
        if let Some(patience) = self.plan.patience.filter(|_| !state.is_closing) {
            self.server.do_send(Happened(Event::Expect(state.newcomers(patience))));
        }
        self.changed.notify_all();
    }

    /// Waits until `due`, and then for a turn to log in. Returns false if we are closing.
    fn await_turn(&self, index: usize, due: Instant) -> bool {
        let mut state = self.state();
        while !state.is_closing && (Instant::now() < due || !state.has_turn()) {
            let wait = due.saturating_duration_since(Instant::now()).max(FIRST_PAUSE);
            state = self.changed.wait_timeout(state, wait).unwrap_or_else(PoisonError::into_inner).0;
        }
        state.hosts[index].logging_in_since = Some(Instant::now());
        !state.is_closing
    }

    fn keep_calling(&self, index: usize) {
        let (name, mut pause, mut last_failure) = (&self.plan.hosts[index].0, Duration::ZERO, None);
        while self.await_turn(index, Instant::now() + pause) {
            let began = Instant::now();
            let Some(failure) = self.call(index).unwrap_or_else(Some).filter(|_| !self.state().is_closing) else {
                break;
            };
            let is_lasting = !matches!(failure, HostFailure::Unreachable(_));
            if self.state().hosts[index].is_up {
                tracing::warn!("lost the host {name} ({failure}); calling it again");
            } else if last_failure.as_ref() != Some(&failure) {
                tracing::warn!("cannot use the host {name}: {failure}");
            }
            self.update(|state| {
                let host = &mut state.hosts[index];
                let was_sound = host.is_up && began.elapsed() > LONGEST_PAUSE;
                pause = if is_lasting {
                    LONG_PAUSE
                } else if was_sound {
                    FIRST_PAUSE
                } else {
                    (2 * pause).clamp(FIRST_PAUSE, LONGEST_PAUSE)
                };
                let lost = if host.is_up { Some(Instant::now()) } else { host.lost.filter(|_| !is_lasting) };
                *host = Host {
                    lost,
                    failures: if is_lasting { u32::MAX } else { host.failures.saturating_add(1) },
                    ..Host::default()
                };
            });
            last_failure = Some(failure);
        }
    }

    /// Returns when the host's session has ended: with the reason, unless we are closing.
    fn call(&self, index: usize) -> Result<Option<HostFailure>, HostFailure> {
        let (name, options) = &self.plan.hosts[index];
        let mut login = Login::start(&self.plan.ssh, name)?;
        let (kept, socket) = (login.socket.try_clone()?, login.socket.try_clone()?);
        self.update(|state| state.hosts[index].socket = Some(kept));
        if self.state().is_closing {
            return Ok(None);
        }
        let started = login.start_node(options, || self.update(|state| state.hosts[index].logging_in_since = None))?;
        if !started {
            return Ok((!self.state().is_closing).then(|| login.failure()));
        }

        let (server, (progress, session)) = (self.server.clone(), mpsc::channel());
        self.actors.spawn(async move {
            let Ok(connection) = Connection::of_socket(socket) else { return };
            let closed = Session::<ServerToCompute>::start(new_link(), connection, server.recipient());
            let _ = progress.send(None);
            let _ = progress.send(closed.await.ok());
        });
        // The server must hear of the link before it hears that nobody else is coming.
        let _ = session.recv();
        self.update(|state| {
            state.hosts[index] = Host { socket: state.hosts[index].socket.take(), is_up: true, ..Host::default() }
        });
        let complaint = session.recv().ok().flatten();
        let _ = login.socket.shutdown(Shutdown::Both);
        if self.state().is_closing {
            login.wait(LEAVES_WITHIN);
            return Ok(None);
        }
        Ok(Some(match complaint {
            Some(Complaint::Garbled(why) | Complaint::Silent(why)) => HostFailure::Unreachable(why),
            None => login.failure(),
        }))
    }
}
