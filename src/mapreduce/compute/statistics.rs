//! What a compute node shows of its work: a line every few seconds, and each file at `-v`.

use std::time::Duration;

use crate::messages::Time;
use crate::messages::mapreduce::{Assignment, Input, Payload, Report};
use crate::work::command::values_of;
use crate::work::path::BytePath;

const EVERY: Duration = Duration::from_secs(5);
const NAMES_SHOWN: usize = 8;

#[derive(Default)]
pub struct Statistics {
    node: String,
    received: usize,
    rejected: usize,
    delayed: usize,
    finished: usize,
    on_threads: Duration,
    since_arrival: Duration,
    latest: BytePath,
    changed: bool,
    /// When to show what has changed.
    pub due: Option<Time>,
}

impl Statistics {
    pub fn new(node: String) -> Self {
        Self { node, ..Self::default() }
    }

    pub fn received(&mut self, assignment: &Assignment) {
        self.received += assignment.tasks.len();
        self.changed = true;
        if let Some((_, Payload::Input(input))) = assignment.tasks.last() {
            self.latest = first_value(input);
        }
    }

    pub fn rejected(&mut self, assignment: &Assignment) {
        self.rejected += assignment.tasks.len();
        self.log_each("rejects", assignment);
    }

    pub fn delayed(&mut self, assignment: &Assignment) {
        self.delayed += assignment.tasks.len();
        self.log_each("delays", assignment);
    }

    pub fn started(&self, assignment: &Assignment) {
        self.log_each("runs", assignment);
    }

    fn log_each(&self, verb: &str, assignment: &Assignment) {
        for (_, payload) in &assignment.tasks {
            match payload {
                Payload::Input(input) => tracing::debug!("{} {verb} {}", self.node, first_value(input)),
                Payload::Runs(runs) => tracing::debug!("{} {verb} a reducer, of {} sorted runs", self.node, runs.len()),
                Payload::Intermediate(names) => {
                    let (count, first) = (names.len(), &names[..names.len().min(NAMES_SHOWN)]);
                    tracing::debug!("{} {verb} the sort, of {count} intermediate files, from {first:x?}", self.node);
                }
            }
        }
    }

    pub fn finished(&mut self, report: &Report, since_arrival: Duration) {
        let tasks = report.outcomes.len();
        self.finished += tasks;
        self.on_threads += report.took;
        // Each task waited as long as its assignment did, and then had its part of the time on a thread.
        self.since_arrival += since_arrival.saturating_sub(report.took) * tasks as u32 + report.took;
        self.changed = true;
    }

    pub fn show_if_due(&mut self, now: Time) {
        if self.changed && *self.due.get_or_insert(now + EVERY) <= now {
            self.show();
        }
    }

    pub fn show(&mut self) {
        if std::mem::take(&mut self.changed) {
            self.due = None;
            let Self { node, received, rejected, delayed, finished, latest, .. } = &*self;
            let [running, in_all] =
                [self.on_threads, self.since_arrival].map(|total| total.div_f64((*finished).max(1) as f64));
            tracing::info!(
                "{node}: {received} tasks received, {rejected} rejected, {delayed} delayed, {finished} finished; \
                 average time {running:.1?}, or {in_all:.1?} with waiting; latest file {latest}"
            );
        }
    }
}

fn first_value(input: &Input) -> BytePath {
    values_of(&input.arguments).next().unwrap_or_default().to_vec().into()
}
