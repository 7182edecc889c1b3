//! What a job's tasks cost, learnt from those that have finished.

use std::time::Duration;

/// Opening a file costs about as much as reading this many bytes of it.
const BYTES_A_FILE: f64 = 12_000.0;
/// How much of the past still counts after each new measurement.
const MEMORY: f64 = 0.9;
const LARGEST_ASSIGNMENT: usize = 1024;

/// A task's cost is taken to be in proportion to this.
pub fn weight(size: u64) -> f64 {
    total_weight(1, size)
}

pub fn total_weight(tasks: usize, bytes: u64) -> f64 {
    bytes as f64 + tasks as f64 * BYTES_A_FILE
}

#[derive(Default)]
pub struct Cost {
    seconds: f64,
    weight: f64,
    largest_seen: usize,
}

impl Cost {
    pub fn observe(&mut self, tasks: usize, weight: f64, took: Duration) {
        self.seconds = self.seconds * MEMORY + took.as_secs_f64();
        self.weight = self.weight * MEMORY + weight;
        self.largest_seen = self.largest_seen.max(tasks);
    }

    /// Seconds on a typical thread, once anything has been measured.
    pub fn expect(&self, weight: f64) -> Option<f64> {
        (self.weight > 0.0).then(|| weight * self.seconds / self.weight)
    }

    /// The weight that a typical thread gets through in that time.
    pub fn weight_in(&self, seconds: f64) -> f64 {
        self.expect(1.0).map_or(0.0, |each| seconds / each)
    }

    /// Assignments grow step by step, so that a wrong estimate is corrected while it is cheap.
    pub fn most_tasks(&self) -> usize {
        (self.largest_seen * 4).clamp(1, LARGEST_ASSIGNMENT)
    }
}
