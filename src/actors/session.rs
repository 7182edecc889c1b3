//! The session actor: a mailbox on this side of a connection, for a peer on the other.
//!
//! It also keeps the heartbeat. Silence is counted in our own beats, not by the clock, so a process
//! that was itself frozen reads what is waiting before it blames its peer.

use std::io;
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{self, Poll, ready};

use actix::prelude::*;
use futures_util::StreamExt;
use tokio::io::AsyncWrite;
use tokio::sync::oneshot;
use tokio::time::{Instant, Interval, MissedTickBehavior};

use super::mailbox::{Mailbox, Post};
use crate::machine::{LinkEvent, LinkId};
use crate::messages::{HEARTBEAT, SILENCE};
use crate::messages::{Wire, cbor};
use crate::net::{Connection, Frames, encode};

/// A peer that leaves this many bytes unread is dropped. The protocols' own credits keep far below it.
const MOST_QUEUED: usize = 128 << 20;

static OPEN: AtomicUsize = AtomicUsize::new(0);

pub fn open_sessions() -> usize {
    OPEN.load(Ordering::Relaxed)
}

/// Why we have closed a session. If the peer has, there is nothing to add.
pub enum Complaint {
    /// Calling again would be of no use.
    Garbled(String),
    Silent(String),
}

/// Sends `M`.
pub struct Session<M: Wire> {
    link: LinkId,
    connection: Connection,
    owner: Mailbox<M::Reply>,
    queued: Vec<u8>,
    /// How much of `queued` the socket has taken.
    written: usize,
    beat: Interval,
    silent_beats: u32,
    had_mail: bool,
    hanging_up: bool,
    failure: Option<io::Error>,
    /// If it is not used, it is dropped with the session.
    complaint: Option<oneshot::Sender<Complaint>>,
}

impl<M: Wire> Session<M> {
    /// Opens a link to `owner`. The result resolves when it has closed.
    pub fn start(link: LinkId, connection: Connection, owner: Mailbox<M::Reply>) -> oneshot::Receiver<Complaint> {
        let (complaint, closed) = oneshot::channel();
        let mut beat = tokio::time::interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
        beat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        OPEN.fetch_add(1, Ordering::Relaxed);
        Self::create(|context| {
            owner.do_send(Post::Open(link, connection.ends, context.address().recipient()));
            context.spawn(Pump);
            Self {
                link,
                connection,
                owner,
                queued: Vec::new(),
                written: 0,
                beat,
                silent_beats: 0,
                had_mail: false,
                hanging_up: false,
                failure: None,
                complaint: Some(complaint),
            }
        });
        closed
    }

    fn complain(&mut self, complaint: Complaint) {
        if let Some(caller) = self.complaint.take() {
            let _ = caller.send(complaint);
        }
    }

    /// Is ready only with the reason why the link has closed.
    fn pump(&mut self, task: &mut task::Context) -> Poll<io::Result<()>> {
        self.failure.take().map_or(Ok(()), Err)?;
        while let Poll::Ready(frame) = self.connection.reader.poll_next_unpin(task) {
            let Some(frame) = frame else { return Poll::Ready(Ok(())) };
            let message = cbor::read(&frame?).inspect_err(|error| {
                self.complain(Complaint::Garbled(format!("it sent a message that makes no sense ({error})")));
            })?;
            self.owner.do_send(Post::Event(self.link, LinkEvent::Received(message)));
        }
        while self.beat.poll_tick(task).is_ready() {
            let heard = std::mem::take(&mut self.connection.reader.decoder_mut().heard);
            self.silent_beats = if heard && !self.hanging_up { 0 } else { self.silent_beats + 1 };
            if HEARTBEAT * self.silent_beats >= SILENCE {
                let why = format!("silent for {} s", SILENCE.as_secs());
                self.complain(Complaint::Silent(why.clone()));
                return Poll::Ready(Err(io::Error::other(why)));
            } else if self.queued.is_empty() && !self.hanging_up {
                self.queued = Frames::HEARTBEAT.into();
            }
        }
        ready!(self.write(task))?;
        Poll::Pending
    }

    fn write(&mut self, task: &mut task::Context) -> Poll<io::Result<()>> {
        let mut writer = Pin::new(&mut self.connection.writer);
        while self.written < self.queued.len()
            && let Poll::Ready(written) = writer.as_mut().poll_write(task, &self.queued[self.written..])?
        {
            self.written += written;
        }
        // TLS takes little at a time, so moving the rest up after each write would copy it all once more.
        if self.written > self.queued.len() / 2 {
            self.queued.drain(..std::mem::take(&mut self.written));
        }
        if !self.queued.is_empty() {
            return Poll::Pending;
        }
        // After hanging up we read on until the peer does too. Closing first could reset the
        // connection, and lose what we last sent.
        if self.hanging_up { writer.poll_shutdown(task) } else { writer.poll_flush(task) }
    }
}

impl<M: Wire> Actor for Session<M> {
    type Context = Context<Self>;
}

impl<M: Wire> Drop for Session<M> {
    fn drop(&mut self) {
        OPEN.fetch_sub(1, Ordering::Relaxed);
    }
}

impl<M: Wire> Handler<Post<M>> for Session<M> {
    type Result = ();

    fn handle(&mut self, post: Post<M>, _: &mut Context<Self>) {
        self.had_mail = true;
        match post {
            Post::Event(_, LinkEvent::Received(_)) if self.queued.len() - self.written > MOST_QUEUED => {
                self.failure = Some(io::Error::other("it has stopped reading"));
            }
            Post::Event(_, LinkEvent::Received(message)) => {
                self.failure = encode(&message, &mut self.queued).err().or(self.failure.take())
            }
            _ => self.hanging_up = true,
        }
    }
}

/// Polled after each burst of mail, so a burst of messages is one write.
struct Pump;

impl<M: Wire> ActorFuture<Session<M>> for Pump {
    type Output = ();

    fn poll(
        self: Pin<&mut Self>,
        session: &mut Session<M>,
        context: &mut Context<Session<M>>,
        task: &mut task::Context,
    ) -> Poll<()> {
        // Nobody holds our address if the owner dropped its call before the link opened. But actix hands
        // over only so much mail at a time, so we are sure that none is left only when a poll brings none.
        let had_mail = std::mem::take(&mut session.had_mail);
        if !context.connected() && had_mail {
            task.waker().wake_by_ref();
        } else if !context.connected() {
            session.hanging_up = true;
        }
        let why = match ready!(session.pump(task)) {
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => error.to_string(),
            _ => "the connection was closed".into(),
        };
        session.owner.do_send(Post::Event(session.link, LinkEvent::Closed(why)));
        context.stop();
        Poll::Ready(())
    }
}
