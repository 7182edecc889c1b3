//! What a compute node's actor and a pool thread share of one run.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use actix::Recipient;

use super::driver::Happened;
use crate::execute::Uplink;
use crate::mapreduce::compute::{Event, Ticket};
use crate::messages::mapreduce::{Chunk, TaskId};
use crate::work::Cancel;
use crate::work::lock;

/// The numbers that `{%}` gives out: always the lowest that is free, from 1.
#[derive(Default)]
pub struct Slots(Mutex<(usize, BTreeSet<usize>)>);

impl Slots {
    pub fn take(&self) -> usize {
        let (highest, free) = &mut *lock(&self.0);
        if free.is_empty() {
            *highest += 1;
        }
        free.pop_first().unwrap_or(*highest)
    }

    pub fn free(&self, slot: usize) {
        lock(&self.0).1.insert(slot);
    }
}

/// The actor's end. Dropping it wakes the thread from any wait.
pub struct Control {
    claimed: Arc<AtomicBool>,
    cancel: Cancel,
    proceed: mpsc::Sender<()>,
    input: mpsc::Sender<Result<Vec<u8>, String>>,
}

/// The thread's end.
pub struct Tether {
    ticket: Ticket,
    node: Recipient<Happened<Event>>,
    claimed: Arc<AtomicBool>,
    pub cancel: Cancel,
    proceed: mpsc::Receiver<()>,
    input: mpsc::Receiver<Result<Vec<u8>, String>>,
}

pub fn tether(ticket: Ticket, node: Recipient<Happened<Event>>) -> (Control, Tether) {
    let (claimed, cancel, proceed, input) = (Arc::default(), Cancel::default(), mpsc::channel(), mpsc::channel());
    let control = Control { claimed: Arc::clone(&claimed), cancel: cancel.clone(), proceed: proceed.0, input: input.0 };
    (control, Tether { ticket, node, claimed, cancel, proceed: proceed.1, input: input.1 })
}

/// True only for the first to ask: the thread that would start the run, or the actor that recalls it.
fn claim(claimed: &AtomicBool) -> bool {
    !claimed.swap(true, Ordering::Relaxed)
}

impl Control {
    pub fn claim(&self) -> bool {
        claim(&self.claimed)
    }

    pub fn proceed(&self) {
        let _ = self.proceed.send(());
    }

    pub fn feed(&self, bytes: Result<Vec<u8>, String>) {
        let _ = self.input.send(bytes);
    }

    pub fn abort(self) {
        self.cancel.cancel();
    }
}

impl Tether {
    pub fn claim(&self) -> bool {
        claim(&self.claimed)
    }
}

impl Uplink for Tether {
    fn send(&self, task: TaskId, chunk: Chunk) {
        if self.cancel.check().is_ok() {
            self.node.do_send(Happened(Event::Wrote(self.ticket, task, chunk)));
            let _ = self.proceed.recv();
        }
    }

    fn grant(&self, credit: usize) {
        self.node.do_send(Happened(Event::WantsInput(self.ticket, credit)));
    }

    fn receive(&self) -> Result<Vec<u8>, String> {
        self.input.recv().unwrap_or_else(|_| Err("cancelled".into()))
    }
}
