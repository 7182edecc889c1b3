//! What `status` and `jobs` print.

use std::io::{self, Write};

use serde_json::json;

use super::columns::{Columns, write_note};
use super::json::write_json;
use super::units::brief;
use crate::messages::mapreduce::{ClusterStatus, JobState, JobStatus, NodeStatus, NodeTally};
use crate::work::path::Printable;

fn text(text: &str) -> String {
    Printable(text).to_string()
}

pub fn write_tables(to: &mut dyn Write, status: &ClusterStatus, with_nodes: bool) -> io::Result<()> {
    if with_nodes {
        writeln!(to, "Policy: {}. Nodes: {}.", text(&status.policy), status.nodes.len())?;
        let header = ["Node", "Threads", "Running", "Completed", "Rejected", "Load", "Average"];
        let table = Columns::new(header, 1..7, status.nodes.iter().map(node_row)).fitted(0);
        write_with_notes(to, &table, status.nodes.iter().map(|node| node.note.clone()))?;
        writeln!(to)?;
    }
    let mut jobs = Vec::from_iter(&status.jobs);
    jobs.sort_by_key(|job| job.state != JobState::Running);
    let header = ["Job", "State", "Tasks", "Running", "Done", "Failed", "Elapsed", "Work"];
    let table = Columns::new(header, 2..7, jobs.iter().copied().map(job_row)).fitted(7);
    write_with_notes(to, &table, jobs.into_iter().map(hindrance))
}

fn write_with_notes<const N: usize>(
    to: &mut dyn Write,
    table: &Columns<N>,
    notes: impl Iterator<Item = Option<String>>,
) -> io::Result<()> {
    for (line, note) in table.lines().zip([None].into_iter().chain(notes)) {
        writeln!(to, "{line}")?;
        write_note(to, &text(&note.unwrap_or_default()))?;
    }
    Ok(())
}

fn node_row(node: &NodeStatus) -> [String; 7] {
    let [threads, running, completed, rejected] =
        [node.threads as u64, node.running as u64, node.completed, node.rejected].map(|count| count.to_string());
    [
        text(&node.name),
        threads,
        running,
        completed,
        rejected,
        format!("{:.2}", node.load_probability),
        node.average_seconds.map_or("-".into(), brief),
    ]
}

fn job_row(job: &JobStatus) -> [String; 8] {
    let [tasks, running, done, failed] =
        [job.files, job.running, job.completed, job.failed].map(|count| count.to_string());
    [
        job.id.to_string(),
        job.state.to_string(),
        tasks,
        running,
        done,
        failed,
        brief(job.elapsed.as_secs_f64()),
        text(&job.label.title),
    ]
}

pub fn write_object(to: &mut dyn Write, status: &ClusterStatus, with_nodes: bool) -> io::Result<()> {
    let jobs = Vec::from_iter(status.jobs.iter().map(|job| {
        json!({
            "id": job.id.to_string(),
            "state": job.state.to_string(),
            "work": job.label.title,
            "files": job.files,
            "running": job.running,
            "completed": job.completed,
            "failed": job.failed,
            "waiting": hindrance(job),
            "submitted": job.submitted.as_secs(),
            "elapsed_seconds": job.elapsed.as_secs_f64(),
        })
    }));
    let object = if with_nodes {
        json!({"policy": status.policy, "nodes": status.nodes, "jobs": jobs})
    } else {
        json!({"jobs": jobs})
    };
    write_json(to, &object).and_then(|()| writeln!(to))
}

fn hindrance(job: &JobStatus) -> Option<String> {
    job.hindrance.as_ref().map(ToString::to_string)
}

/// The demo's comparison: each policy's seconds, and what each node did under it.
pub fn write_comparison(to: &mut dyn Write, runs: &[(String, f64, Vec<NodeTally>)]) -> io::Result<()> {
    let rows = Vec::from_iter(runs.iter().map(|(policy, seconds, nodes)| {
        let by_node =
            |of: fn(&NodeTally) -> u64| Vec::from_iter(nodes.iter().map(|node| format!("{:>2}", of(node)))).join(" ");
        [policy.clone(), format!("{seconds:.3} s"), by_node(|node| node.completed), by_node(|node| node.rejected)]
    }));
    Columns::new(["Policy", "Elapsed", "Completed by node", "Rejected by node"], 1..4, rows).write(to)
}
