//! Who gets which task. A policy owns all that it has learnt; jobs and nodes hold none of it.

mod adaptive;
mod cost;
mod holds;
mod interface;
mod records;
mod specified;

use std::fmt;

use clap::ValueEnum;

pub use cost::{total_weight, weight};
pub use interface::{Measurement, News, Placement, Policy, Standing};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum PolicyName {
    /// Feed each node as it frees up, and back up stragglers
    Adaptive,
    /// Send each task to a random node
    Random,
    /// The same, but a node rejects with its load probability
    LoadBalancing,
}

impl PolicyName {
    pub(super) fn build(self, seed: u64) -> Box<dyn Policy> {
        use crate::messages::mapreduce::Terms;
        match self {
            Self::Adaptive => Box::<adaptive::Adaptive>::default(),
            Self::Random => Box::new(specified::Specified::new(Terms::Firm, seed)),
            Self::LoadBalancing => Box::new(specified::Specified::new(Terms::Rejectable, seed)),
        }
    }
}

impl fmt::Display for PolicyName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}
