//! Lives within the system's limits on descriptors, processes and memory.

use std::io;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::groups;
use crate::work::cancel::Cancel;

/// A pool thread's stack.
pub const STACK: usize = 1 << 20;
/// With none of our commands running for this long, there is nothing to wait for.
const SHORTAGE_LASTS: Duration = Duration::from_secs(30);

/// For each limit: what we keep for all else, what a thread and its command take, and `ulimit`'s flag.
const NEEDS: [(Resource, u64, u64, char); 3] =
    [(Resource::Nofile, 32, 8, 'n'), (Resource::Nproc, 8, 4, 'u'), (Resource::As, 512 << 20, 2 * STACK as u64, 'v')];

static INHERITED_DESCRIPTORS: OnceLock<Rlimit> = OnceLock::new();

/// Undoes what a parent process may have left us with. It must be called before any thread is started.
pub fn prepare_process() {
    let descriptors = *INHERITED_DESCRIPTORS.get_or_init(|| getrlimit(Resource::Nofile));
    let _ = setrlimit(Resource::Nofile, Rlimit { current: descriptors.maximum, ..descriptors });
    // If SIGCHLD stayed ignored, the kernel would discard commands' statuses. A shell cannot trap the other two then.
    for signal in [libc::SIGCHLD, libc::SIGVTALRM, libc::SIGPROF] {
        // SAFETY: no handler is involved.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    // Each of glibc's arenas reserves 64 MB of address space.
    #[cfg(target_env = "gnu")]
    if getrlimit(Resource::As).current.is_some() {
        // SAFETY: no other thread is allocating.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    }
}

/// The limit that commands get back. Programs that use `select` break under a higher one.
pub fn inherited_descriptor_limit() -> Option<libc::rlimit> {
    let raw = |limit: Option<u64>| limit.unwrap_or(libc::RLIM_INFINITY);
    INHERITED_DESCRIPTORS.get().map(|limit| libc::rlimit { rlim_cur: raw(limit.current), rlim_max: raw(limit.maximum) })
}

/// As many of `wanted` threads as the limits have room for, each with a command.
pub fn affordable_threads(wanted: usize) -> usize {
    let room = NEEDS.iter().filter_map(|&(resource, kept, each, flag)| {
        Some(((getrlimit(resource).current?.saturating_sub(kept) / each).max(1) as usize, flag))
    });
    match room.min() {
        Some((threads, flag)) if threads < wanted => {
            tracing::warn!(
                "`ulimit -{flag}` has room for {threads} threads, not {wanted}; other tasks wait their turn"
            );
            threads
        }
        _ => wanted,
    }
}

/// Tries again for as long as descriptors, processes or memory are short, and may be given back.
pub fn patiently<T>(cancel: &Cancel, mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let mut hopeful_at = None;
    loop {
        let result = attempt();
        let code = result.as_ref().err().and_then(io::Error::raw_os_error);
        if !matches!(code, Some(libc::EMFILE | libc::ENFILE | libc::EAGAIN | libc::ENOMEM)) {
            return result;
        }
        if groups::any_running() {
            hopeful_at = None;
        }
        if cancel.check().is_err() || hopeful_at.get_or_insert_with(Instant::now).elapsed() > SHORTAGE_LASTS {
            return result;
        }
        std::thread::sleep(Duration::from_millis(rand::random_range(5..50)));
    }
}
