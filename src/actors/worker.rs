//! The thread pool: a `SyncArbiter` of workers. Its queue is unbounded and cannot be looked into, so
//! each node keeps its own queue and gives the pool only what is about to run.

use std::cell::Cell;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};

use actix::prelude::*;

use crate::messages::Threads;
use crate::work::process::limits::STACK;

pub struct Pool(Addr<Worker>);

impl Pool {
    /// The threads live until the pool is dropped.
    pub fn start(threads: Threads) -> io::Result<Self> {
        let started = AtomicUsize::new(0);
        let builder = || std::thread::Builder::new().name("worker".into()).stack_size(STACK);
        let worker = move || Worker(started.fetch_add(1, Ordering::Relaxed));
        // actix panics if a thread cannot be started.
        let pool = catch(Panics::Expected, || SyncArbiter::start_with_thread_builder(threads.get(), builder, worker));
        pool.map(Self).ok_or_else(|| {
            io::Error::other(format!("cannot start {threads} threads, for lack of memory or of processes; use fewer"))
        })
    }

    /// `work` is given the number of the thread that runs it.
    pub fn run(&self, work: impl FnOnce(usize) + Send + 'static) {
        self.0.do_send(Chore(Box::new(work)));
    }
}

struct Worker(usize);

impl Actor for Worker {
    type Context = SyncContext<Self>;
}

#[derive(Message)]
#[rtype("()")]
struct Chore(Box<dyn FnOnce(usize) + Send>);

impl Handler<Chore> for Worker {
    type Result = ();

    fn handle(&mut self, Chore(work): Chore, _: &mut Self::Context) {
        work(self.0);
    }
}

/// What a panic on this thread means just now.
#[derive(Clone, Copy, PartialEq)]
enum Panics {
    Fatal,
    Reported,
    Expected,
}

thread_local! {
    static PANICS: Cell<Panics> = const { Cell::new(Panics::Fatal) };
}

fn catch<T>(panics: Panics, work: impl FnOnce() -> T) -> Option<T> {
    let before = PANICS.replace(panics);
    let result = catch_unwind(AssertUnwindSafe(work));
    PANICS.set(before);
    result.ok()
}

/// Runs a task so that a panic in it fails that task, and not the thread.
pub fn contain_panic<T>(task: impl FnOnce() -> T) -> Option<T> {
    catch(Panics::Reported, task)
}

/// Makes any other panic end the process. A node that is gone is recovered from; one that has lost
/// an actor or a thread would hang its jobs.
pub fn exit_on_other_panics() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if PANICS.get() != Panics::Expected {
            report(panic);
        }
        if PANICS.get() == Panics::Fatal {
            std::process::exit(1);
        }
    }));
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::sync::{Arc, Barrier, mpsc};
    use std::time::Duration;

    use super::*;
    use crate::actors::Runtime;

    #[test]
    fn a_pool_of_sixteen_runs_sixteen_tasks_at_once_even_after_panics() {
        let runtime = Runtime::start().unwrap();
        let pool = runtime.enter(|| Pool::start(Threads::clamped(16))).unwrap();
        pool.run(|_| assert_eq!(contain_panic(|| panic!("in a task")), None::<()>));
        let (all_running, (done, finished)) = (Arc::new(Barrier::new(16)), mpsc::channel());
        for _ in 0..16 {
            let (all_running, done) = (all_running.clone(), done.clone());
            pool.run(move |thread| {
                all_running.wait();
                done.send(thread).unwrap();
            });
        }
        let threads: BTreeSet<_> = (0..16).map(|_| finished.recv_timeout(Duration::from_secs(60)).unwrap()).collect();
        assert_eq!(threads, (0..16).collect());
    }
}
