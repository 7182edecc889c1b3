//! Each node's part in a job.

use foldhash::HashMap;

use crate::messages::mapreduce::NodeTally;

/// They go by name, so a node that reconnects adds to its own.
#[derive(Default)]
pub struct Tallies {
    pub all: Vec<NodeTally>,
    by_name: HashMap<String, usize>,
}

impl Tallies {
    pub fn index_of(&mut self, name: &str) -> usize {
        if let Some(&index) = self.by_name.get(name) {
            return index;
        }
        self.by_name.insert(name.into(), self.all.len());
        self.all.push(NodeTally { name: name.into(), ..NodeTally::default() });
        self.all.len() - 1
    }
}
