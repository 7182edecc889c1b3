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
pub fn in_parallel<T, U: Send>(
    items: impl IntoIterator<Item = T, IntoIter: Send>,
    grain: usize,
    map: impl Fn(T) -> U + Sync,
) -> Vec<U> {
    on_threads(cores, items, grain, map)
}

/// The same, on up to so many threads. While one thread draws items, which may be slow, the others map theirs.
pub fn on_threads<T, U: Send>(
    threads: impl FnOnce() -> usize,
    items: impl IntoIterator<Item = T, IntoIter: Send>,
    grain: usize,
    map: impl Fn(T) -> U + Sync,
) -> Vec<U> {
    let (source, results) = (Mutex::new((0usize.., items.into_iter().fuse())), Mutex::new(BTreeMap::new()));
    let draw = || {
        let (numbers, items) = &mut *lock(&source);
        Some((numbers.next()?, Vec::from_iter(items.take(grain)))).filter(|(_, chunk)| !chunk.is_empty())
    };
    let work_from = |first: Option<(usize, Vec<T>)>| {
        for (number, chunk) in first.into_iter().chain(std::iter::from_fn(draw)) {
            let mapped = Vec::from_iter(chunk.into_iter().map(&map));
            lock(&results).insert(number, mapped);
        }
    };
    let first = draw();
    let left = if first.as_ref().is_some_and(|(_, chunk)| chunk.len() == grain) {
        lock(&source).1.size_hint().1
    } else {
        Some(0)
    };
    let chunks_left = left.unwrap_or(usize::MAX).div_ceil(grain);
    std::thread::scope(|scope| {
        for _ in 0..if chunks_left == 0 { 0 } else { chunks_left.min(threads().saturating_sub(1)) } {
            // This thread does the share of any that cannot be started.
            let _ = std::thread::Builder::new().spawn_scoped(scope, || work_from(None));
        }
        work_from(first);
    });
    let chunks = std::mem::take(&mut *lock(&results));
    chunks.into_values().flatten().collect()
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
