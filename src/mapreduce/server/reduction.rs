//! The reduce stage's data: which of the maps' bytes each of its tasks reads, and what they have written.
//!
//! ```text
//! Dividing ──▶ Running ──▶ Joining
//! ```
//!
//! With one reducer there is only the middle. None of it is journalled, so a restart begins it again.

use std::sync::Arc;

use super::job_store::JobStore;
use super::portion::Portion;
use super::results::Results;
use crate::messages::mapreduce::{Payload, Reduce};
use crate::store::records::{Blob, FileName};
use crate::work::command::Reducers;

/// There are fewer reducers than were asked for, if the maps' outputs would otherwise be in more parts than this.
const MOST_PARTS: usize = 2_000_000;

pub enum Reduction {
    Dividing,
    Running { portions: Vec<Arc<Portion>>, outputs: Vec<Option<Blob>> },
    Joining(FileName),
}

impl Reduction {
    /// `seats` is how many of the job's tasks could run at once.
    pub fn begin(reduce: Reduce, results: &Results, seats: usize, store: &mut JobStore) -> Self {
        let reducers = match reduce {
            Reduce::ByKey(Reducers::Auto) => seats.min(Reducers::MOST),
            Reduce::ByKey(Reducers::Count(count)) => count.get().into(),
            Reduce::AllInOrder => 1,
            // This is the order in which they were written.
            Reduce::WhatThereIs => return Self::of_portions([Portion::Outputs(results.finishing_order.clone())]),
        };
        let tasks = Vec::from_iter(results.outputs().map(|(task, _)| task));
        if let reducers @ 2.. = reducers.min(MOST_PARTS.checked_div(tasks.len()).unwrap_or(0)) {
            store.divide(results.outputs().map(|(_, blob)| blob).collect(), reducers);
            return Self::Dividing;
        }
        Self::of_portions([Portion::Outputs(tasks)])
    }

    pub fn of_portions(portions: impl IntoIterator<Item = Portion>) -> Self {
        let portions = Vec::from_iter(portions.into_iter().map(Arc::new));
        Self::Running { outputs: vec![None; portions.len()], portions }
    }

    pub fn portions(&self) -> &[Arc<Portion>] {
        if let Self::Running { portions, .. } = self { portions } else { &[] }
    }

    /// Returns the job's result, if this is all of it.
    pub fn on_output(&mut self, reducer: usize, output: Blob, results: &Results, store: &mut JobStore) -> Option<Blob> {
        let Self::Running { outputs, .. } = self else { return None };
        *outputs.get_mut(reducer)? = Some(output);
        match outputs.iter().copied().collect::<Option<Vec<_>>>()? {
            outputs if outputs.len() == 1 => Some(output),
            outputs => {
                // The join of a run that was cancelled may still be going, so each has a file of its own.
                let file = FileName::Joined(results.retries.len() as u64);
                store.join(outputs, file);
                *self = Self::Joining(file);
                None
            }
        }
    }
}

/// What a reducer is told of its portion.
pub fn payload(portion: &Portion, results: &Results) -> Payload {
    if matches!(results.spec.reduce(), Some(Reduce::ByKey(_))) {
        return Payload::Runs(portion.blobs_from(0, results).map(|blob| blob.checksum.length).collect());
    }
    // The only reducer has all the outputs, and most share a file with the one before.
    let mut files = Vec::new();
    for (_, blob) in results.outputs() {
        if let FileName::Part(number) = blob.file
            && files.last() != Some(&number)
        {
            files.push(number);
        }
    }
    files.sort_unstable();
    files.dedup();
    Payload::Intermediate(files)
}
