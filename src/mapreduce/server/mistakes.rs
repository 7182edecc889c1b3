//! Notices a job that can never succeed, so that it ends at once and says why.

use super::cluster::Cluster;
use super::effect::Newcomers;
use super::job_nodes::{Exclusion, JobNodes};
use super::nodes::Node;

/// A line that has not once run, in this many tasks, has a mistake in it.
const NEVER_RUN: usize = 100;

/// `not_run` of the job's tasks could not start a command.
pub fn in_line(not_run: usize, completed: usize) -> Option<String> {
    (not_run >= NEVER_RUN && completed == 0).then(|| {
        format!(
            "a command of the line could not be found or executed in each of {NEVER_RUN} tasks, so the others were not started"
        )
    })
}

/// For a job that has tasks left, and none running: why no node will ever take them, if that is plain.
pub fn in_nodes(job: &JobNodes, Cluster { nodes, now }: Cluster) -> Option<String> {
    if job.takers(nodes).count() > 0 || nodes.may_return(now) {
        return None;
    }
    let (is_final, mut mistake) = (nodes.newcomers == Newcomers::Never, None);
    for (_, exclusion) in job.exclusions() {
        match exclusion {
            Exclusion::Struck(_) => return None,
            Exclusion::Unfit(why) => mistake = Some(why.clone()),
            Exclusion::Declined(why) if is_final => mistake = Some(format!("every node has declined the job: {why}")),
            Exclusion::Declined(_) => {}
        }
    }
    let needs = job.requirement().needs;
    let too_small = |(_, node): (_, &Node)| Some(format!("{} {}", node.name, needs.shortfall(node.offer.resources)?));
    let without_takers = || nodes.iter().find_map(too_small).unwrap_or_else(|| "no host can be used".into());
    mistake.or_else(|| is_final.then(without_takers))
}
