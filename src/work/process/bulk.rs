//! Moves much data through a command's pipes with few wake-ups.
//!
//! A filter reads and writes a few kilobytes at a time. If each of those woke us, that would cost as much as the
//! filter does. So once a command has shown that it moves data in bulk, its pipes are made larger, and we let them
//! fill for a moment before we look again.

use std::fs::File;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

/// A command is in bulk once this much has gone in or out.
const BULK: usize = 128 << 10;
const LARGE_PIPE: usize = 512 << 10;
/// A user whose pipes hold 64 MiB in all gets tiny ones from then on; see pipe(7). We keep to a quarter of that.
const MOST_IN_BULK: usize = 16;
/// Less than a fast filter takes to fill a large pipe.
const NAP: Duration = Duration::from_micros(150);

static IN_BULK: AtomicUsize = AtomicUsize::new(0);

#[derive(Default)]
pub struct Flow {
    moved: usize,
    /// Whether it counts in `IN_BULK`.
    is_counted: bool,
    has_large_pipes: bool,
}

/// Returns whether it could.
pub fn enlarge_pipe(pipe: &File) -> bool {
    rustix::pipe::fcntl_setpipe_size(pipe, LARGE_PIPE).is_ok()
}

impl Flow {
    /// To be called after each look at the pipes, with how much that has moved.
    pub fn pace<'a>(&mut self, moved: usize, pipes: impl IntoIterator<Item = &'a File>) {
        self.moved = self.moved.saturating_add(moved);
        if self.moved >= BULK && !self.is_counted {
            self.is_counted = true;
            self.has_large_pipes =
                IN_BULK.fetch_add(1, Ordering::Relaxed) < MOST_IN_BULK && pipes.into_iter().all(enlarge_pipe);
        } else if self.has_large_pipes && (1..LARGE_PIPE / 2).contains(&moved) {
            std::thread::sleep(NAP);
        }
    }
}

impl Drop for Flow {
    fn drop(&mut self) {
        IN_BULK.fetch_sub(self.is_counted.into(), Ordering::Relaxed);
    }
}
