//! What a job, or a policy, can see besides the job itself.

use std::sync::Arc;

use super::history::{Setback, SetbackKind};
use super::nodes::Nodes;
use crate::machine::LinkId;
use crate::messages::Time;
use crate::store::records::Completed;

#[derive(Clone, Copy)]
pub struct Cluster<'a> {
    pub now: Time,
    pub nodes: &'a Nodes,
}

impl Cluster<'_> {
    pub fn name_of(&self, node: LinkId) -> Arc<str> {
        self.nodes.get(node).map(|node| node.name.clone()).unwrap_or_default()
    }

    pub fn setback(&self, kind: SetbackKind, node: LinkId, why: String, attempt: Completed) -> Setback {
        Setback { kind, node, node_name: self.name_of(node), why, attempt }
    }
}
