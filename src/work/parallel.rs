//! Sharing one piece of work among threads.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::cancel::Cancel;

/// A large task that idle threads can speed up. It finishes whether or not they do.
pub trait Divisible: Send + Sync {
    /// Does a few milliseconds of it. Returns false once nothing is left to take.
    fn help(&self) -> bool;
}

/// What a task may ask of the pool that it runs on.
pub struct Surroundings<'a> {
    pub cancel: &'a Cancel,
    pub ask_for_help: &'a dyn Fn(Arc<dyn Divisible>),
}

/// Another thread's panic is no reason for this one to fail too.
pub fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The cores that this process may use.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Maps `items` in order on all cores, which take `grain` of them at a time.
pub fn in_parallel<T: Send, U: Send>(
    items: impl IntoIterator<Item = T, IntoIter: Send>,
    grain: usize,
    map: impl Fn(T) -> U + Sync,
) -> Vec<U> {
    on_threads(cores, items, grain, map)
}

/// The same, on up to so many threads. While one draws items, which may be slow, the others map theirs.
pub fn on_threads<T: Send, U: Send>(
    threads: impl FnOnce() -> usize,
    items: impl IntoIterator<Item = T, IntoIter: Send>,
    grain: usize,
    map: impl Fn(T) -> U + Sync,
) -> Vec<U> {
    let mut items = items.into_iter().fuse();
    let draw = || Some(Vec::from_iter(items.by_ref().take(grain))).filter(|chunk| !chunk.is_empty());
    let mut chunks = std::iter::from_fn(draw).enumerate();
    // No thread is started without a chunk for it.
    let mut first = Vec::from_iter(chunks.by_ref().take(2));
    let threads = if first.len() < 2 { 1 } else { threads() };
    first.extend(chunks.by_ref().take(threads.saturating_sub(2)));
    let helpers = threads.min(first.len()).saturating_sub(1);

    let (chunks, results) = (Mutex::new(first.into_iter().chain(chunks)), Mutex::new(BTreeMap::new()));
    let work = || {
        for (number, chunk) in std::iter::from_fn(|| lock(&chunks).next()) {
            let mapped = Vec::from_iter(chunk.into_iter().map(&map));
            lock(&results).insert(number, mapped);
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..helpers {
            // This thread does the share of any that cannot be started.
            let _ = std::thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    results.into_inner().unwrap_or_else(PoisonError::into_inner).into_values().flatten().collect()
}

/// Every instruction set that the kernels can use on this CPU, the portable one included.
#[cfg(test)]
pub fn instruction_sets() -> Vec<fearless_simd::Level> {
    use fearless_simd::Level;
    let levels = [Level::fallback(), Level::baseline(), Level::new()].into_iter();
    #[cfg(target_arch = "x86_64")]
    let levels =
        levels.chain(Level::new().as_sse4_2().map(Level::Sse4_2)).chain(Level::new().as_avx2().map(Level::Avx2));
    levels.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_item_is_mapped_in_order_on_any_number_of_threads() {
        for (threads, count) in (1..=5).flat_map(|threads| [0, 1, 3, 4, 6, 7, 1000].map(|count| (threads, count))) {
            let doubled = on_threads(|| threads, 0..count, 3, |item| 2 * item);
            assert_eq!(doubled, Vec::from_iter((0..count).map(|item| 2 * item)), "{threads} threads");
        }
    }
}
