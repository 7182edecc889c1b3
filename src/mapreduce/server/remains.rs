//! How a job ends.

use super::results::Results;
use crate::messages::mapreduce::{JobState, PAGE};
use crate::store::records::{Blob, Entry};

/// Why a job is ending.
pub enum Stop {
    /// With the reduce stage's output, if it has one.
    Finished(Option<Blob>),
    Failed(String),
    Cancelled,
    /// It could not be journalled, so it never was.
    Refused,
}

/// What a job leaves when it has ended.
pub struct Remains {
    pub is_refused: bool,
    pub state: JobState,
    pub result: Option<Blob>,
    pub error: Option<String>,
    pub warnings: Vec<String>,
    pub left_running: bool,
    /// The last entries to be noted.
    pub timeline: Vec<Entry>,
    pub results: Results,
}

impl Remains {
    pub fn new(stop: Stop, mut results: Results, warnings: Vec<String>, left_running: bool) -> Self {
        let (earlier_result, is_refused) = (results.before_retry.0, matches!(stop, Stop::Refused));
        let (state, result, error) = match stop {
            Stop::Finished(result) if results.failed == 0 => (JobState::Done, result, None),
            Stop::Finished(result) => (JobState::Failed, result, None),
            Stop::Failed(why) => (JobState::Failed, earlier_result, Some(why)),
            Stop::Cancelled | Stop::Refused => (JobState::Cancelled, earlier_result, None),
        };
        let pages = results.timeline.make_contiguous().chunks(PAGE).enumerate();
        let timeline =
            pages.map(|(page, traces)| Entry::Timeline { offset: page * PAGE, traces: traces.into() }).collect();
        Self { is_refused, state, result, error, warnings, left_running, timeline, results }
    }
}
