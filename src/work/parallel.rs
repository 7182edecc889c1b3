//! Sharing one piece of work among threads.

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
pub fn in_parallel<T: Sync, U: Send>(items: &[T], grain: usize, map: impl Fn(&T) -> U + Sync) -> Vec<U> {
    on_threads(if items.len() > grain { cores() } else { 1 }, items, grain, map)
}

/// The same, on up to this many.
pub fn on_threads<T: Sync, U: Send>(threads: usize, items: &[T], grain: usize, map: impl Fn(&T) -> U + Sync) -> Vec<U> {
    let mut results: Vec<Vec<U>> = items.chunks(grain).map(|_| Vec::new()).collect();
    let helpers = threads.min(results.len()).saturating_sub(1);
    let chunks = Mutex::new(items.chunks(grain).zip(&mut results));
    let work = || {
        while let Some((chunk, result)) = chunks.lock().ok().and_then(|mut chunks| chunks.next()) {
            result.extend(chunk.iter().map(&map));
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..helpers {
            // This thread does the share of any that cannot be started.
            let _ = std::thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    results.into_iter().flatten().collect()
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
