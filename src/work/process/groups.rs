//! The process groups of all the commands that are running, which Ctrl-Z must stop with us.

use std::collections::HashSet;
use std::io;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError, RwLock};

use rustix::process::{Pid, Signal};

use super::family;
use crate::work::parallel::lock;

static GROUPS: LazyLock<Mutex<HashSet<Pid>>> = LazyLock::new(Mutex::default);
/// Shared by those that are starting a command, and held alone while all are stopped.
static GATE: RwLock<()> = RwLock::new(());

fn groups() -> MutexGuard<'static, HashSet<Pid>> {
    lock(&GROUPS)
}

/// A group that is counted as running until this is dropped.
pub struct Group(Pid);

impl Group {
    /// `start` returns the leader, and anything else that it likes.
    pub fn start<T>(start: impl FnOnce() -> io::Result<(Pid, T)>) -> io::Result<(Self, T)> {
        let _gate = GATE.read().unwrap_or_else(PoisonError::into_inner);
        let (leader, more) = start()?;
        groups().insert(leader);
        Ok((Self(leader), more))
    }

    pub fn id(&self) -> Pid {
        self.0
    }

    /// Stops its members, those of `known` that are alive, and all their descendants.
    pub fn freeze(&self, known: &[family::Process]) -> Vec<family::Process> {
        let all = groups().clone();
        family::freeze(&[self.0].into(), known, &all)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        groups().remove(&self.0);
    }
}

pub fn any_running() -> bool {
    !groups().is_empty()
}

/// Keeps every command stopped while `pause` runs.
pub fn while_stopped(pause: impl FnOnce()) {
    let _gate = GATE.write().unwrap_or_else(PoisonError::into_inner);
    let all = groups().clone();
    let stopped = family::freeze(&all, &[], &HashSet::new());
    pause();
    for process in stopped {
        process.signal(Signal::CONT);
    }
}
