//! `--halt`: after so many failures a job starts no more tasks, and ends when those that are running have.

use super::results::Results;
use super::source::Source;
use crate::messages::Time;
use crate::messages::mapreduce::JobSpec;

pub struct Halt {
    after: Option<u32>,
    /// These are ahead of the journal, or more tasks would start meanwhile.
    failures: u32,
    has_dropped_tasks: bool,
}

impl Halt {
    pub fn of(results: &Results) -> Self {
        Self { after: results.spec.halt, failures: results.failed as u32, has_dropped_tasks: false }
    }

    pub fn on_failure(&mut self) {
        self.failures += 1;
    }

    pub fn is_due(&self) -> bool {
        self.after.is_some_and(|most| self.failures >= most)
    }

    pub fn on_tasks_dropped(&mut self) {
        self.has_dropped_tasks = true;
    }

    /// For a job with no task running: why it ends here, unless it has lost nothing by the halt.
    pub fn reason(&self, spec: &JobSpec, source: &Source, now: Time) -> Option<String> {
        let is_cut_short = self.has_dropped_tasks || (self.is_due() && !source.is_sealed);
        (is_cut_short && !source.is_pouring_in(now)).then(|| match spec.work.runs_commands() {
            true => format!("--halt started no more tasks, since {} had failed", self.failures),
            false => "the rows of a piece that failed, and most of those after it, are not in the result".into(),
        })
    }
}
