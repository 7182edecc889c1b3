//! The thread that the actors run on. Everything that blocks, such as a command's printing, stays on
//! the thread that started it.

use std::io;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use actix_rt::System;
use tokio::signal::unix::{SignalKind, signal};

/// Dropping it stops every actor.
pub struct Runtime(System);

impl Runtime {
    pub fn start() -> io::Result<Self> {
        let (started, system) = mpsc::channel();
        std::thread::Builder::new().name("actors".into()).spawn(move || {
            let runner = System::new();
            let _ = started.send(System::current());
            runner.run()
        })?;
        system.recv().map(Self).map_err(io::Error::other)
    }

    /// Runs `start` on the actors' thread, and waits for its result.
    pub fn enter<T: Send + 'static>(&self, start: impl FnOnce() -> T + Send + 'static) -> T {
        let (done, result) = mpsc::channel();
        self.0.arbiter().spawn_fn(move || drop(done.send(start())));
        result.recv().expect("the actors' thread runs until the runtime is dropped")
    }

    /// From now on these signals call `handle`, and do not end the process.
    pub fn on_signals(
        &self,
        kinds: &[SignalKind],
        handle: impl Fn(SignalKind) + Clone + Send + 'static,
    ) -> io::Result<()> {
        // `nohup` asks for a hang-up to be ignored, and a handler would undo that.
        let kinds: Vec<_> =
            kinds.iter().copied().filter(|&kind| kind != SignalKind::hangup() || !is_ignored(kind)).collect();
        self.enter(move || {
            for kind in kinds {
                let (mut signals, handle) = (signal(kind)?, handle.clone());
                actix_rt::spawn(async move {
                    while signals.recv().await.is_some() {
                        handle(kind);
                    }
                });
            }
            Ok(())
        })
    }

    /// Gives connections that are closing a moment to deliver their last messages.
    pub fn linger(&self) {
        let deadline = Instant::now() + Duration::from_secs(1);
        while super::session::open_sessions() > 0 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.0.stop();
    }
}

fn is_ignored(kind: SignalKind) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(kind.as_raw_value(), std::ptr::null(), &raw mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}
