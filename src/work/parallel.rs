//! Sharing one piece of work among threads.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};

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
    items: impl IntoIterator<Item = T>,
    grain: usize,
    map: impl Fn(T) -> U + Sync,
) -> Vec<U> {
    on_threads(cores, items, grain, map)
}

/// The same, on up to so many threads.
pub fn on_threads<T: Send, U: Send>(
    threads: impl FnOnce() -> usize,
    items: impl IntoIterator<Item = T>,
    grain: usize,
    map: impl Fn(T) -> U + Sync,
) -> Vec<U> {
    in_chunks(threads, items, grain, |chunk| Vec::from_iter(chunk.into_iter().map(&map)))
        .into_iter()
        .flatten()
        .collect()
}

/// The same, with one result for each chunk of `grain` items. This thread first draws all the items, which may be
/// slow, while the others begin on them.
pub fn in_chunks<T: Send, U: Send>(
    threads: impl FnOnce() -> usize,
    items: impl IntoIterator<Item = T>,
    grain: usize,
    map: impl Fn(Vec<T>) -> U + Sync,
) -> Vec<U> {
    let (threads, mut items) = (LazyCell::new(threads), items.into_iter().fuse());
    let draw = || Some(Vec::from_iter(items.by_ref().take(grain))).filter(|chunk| !chunk.is_empty());
    let (sender, drawn) = mpsc::channel();
    let (drawn, results) = (Mutex::new(drawn), Mutex::new(BTreeMap::new()));
    let work = || {
        for (number, chunk) in std::iter::from_fn(|| lock(&drawn).recv().ok()) {
            let mapped = map(chunk);
            lock(&results).insert(number, mapped);
        }
    };
    std::thread::scope(|scope| {
        for (number, chunk) in std::iter::from_fn(draw).enumerate() {
            // No thread is started without a chunk for it, and this one does the share of any that cannot be.
            if number > 0 && number < *threads {
                let _ = std::thread::Builder::new().spawn_scoped(scope, work);
            }
            let _ = sender.send((number, chunk));
        }
        drop(sender);
        work();
    });
    results.into_inner().unwrap_or_else(PoisonError::into_inner).into_values().collect()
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
