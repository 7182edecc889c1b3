//! A cluster: its jobs, and its nodes.

use maud::{Markup, html};

use super::parts::{
    beyond_threads, count, done_of, elapsed, figures, job_badge, meter, or_dash, progress, rate, sentence, text,
    time_left,
};
use crate::dashboard::route::{JobAt, Route};
use crate::messages::mapreduce::{JobState, JobStatus, NodeLoad, Overview};
use crate::report::tasks::arguments_in_a_line;
use crate::report::timeline::natural_order;
use crate::report::units::{brief, counted, grouped};

const JOBS_SHOWN: usize = 60;
const NODES_ON_A_PAGE: usize = 50;

pub fn cluster(overview: &Overview, cluster: usize, first_node: usize) -> Markup {
    let Overview { policy, nodes, jobs, queued, totals, .. } = overview;
    let threads = nodes.iter().map(|node| node.status.threads).sum();
    let busy = nodes.iter().map(|node| node.reserved.cpus as usize).sum();
    let running = jobs.iter().filter(|job| job.state == JobState::Running).count();
    html! {
        .title { h1 { "Cluster" } p.faint { "Tasks are assigned by the " (text(policy)) " policy." } }
        section.card aria-label="Totals" {
            (figures([
                ("Nodes", count(nodes.len())),
                ("Threads busy", format!("{} of {}", count(busy), count(threads))),
                ("Jobs running", count(running)),
                ("Tasks queued", count(*queued)),
                ("Tasks done", grouped(totals.done)),
                ("Tasks failed", grouped(totals.failed)),
            ]))
        }
        section #jobs .card { h2 { "Jobs" } (job_table(overview, cluster)) }
        section #nodes .card { h2 { "Nodes" } (node_table(nodes, cluster, first_node)) }
    }
}

fn job_table(Overview { jobs, older_jobs, .. }: &Overview, cluster: usize) -> Markup {
    // Where many are queued, those that are being worked on come first.
    let mut shown = Vec::from_iter(jobs);
    if shown.len() > JOBS_SHOWN {
        shown.sort_by_key(|job| job.running == 0);
    }
    let unshown = older_jobs + shown.len().saturating_sub(JOBS_SHOWN);
    html! {
        @if jobs.is_empty() {
            p.empty { "No jobs yet. Give it one with " code { "evenkeel submit" } "." }
        } @else {
            table.jobs {
                thead {
                    tr {
                        th { "Job" } th { "State" } th.progress { "Tasks done" }
                        th.number.wide { "Rate" } th.number.wide { "Time left" } th.number.wide { "Elapsed" }
                    }
                }
                tbody { @for job in shown.into_iter().take(JOBS_SHOWN) { (job_row(job, JobAt { cluster, job: job.id })) } }
            }
            @if unshown > 0 { p.faint { (counted(unshown as u64, "more job")) ", which " code { "evenkeel jobs" } " lists." } }
        }
    }
}

fn job_row(job: &JobStatus, at: JobAt) -> Markup {
    html! {
        tr id={ "job-" (job.id.to_string()) } {
            th.name {
                a href=(at.page()) { code { (text(&job.label.title)) } }
                small.faint { (job.id.to_string()) }
                @if let Some(hindrance) = &job.hindrance { small.warning { (sentence(&hindrance.to_string())) } }
            }
            td { (job_badge(job)) }
            td.progress {
                (progress(job))
                small {
                    (done_of(job))
                    @if job.failed > 0 { span.bad { " · " (count(job.failed)) " failed" } }
                    @if let Some(left) = time_left(job) { span.narrow.faint { " · " (left) " left" } }
                }
            }
            td.number.wide { (or_dash(rate(job))) }
            td.number.wide { (or_dash(time_left(job))) }
            td.number.wide { (elapsed(job)) }
        }
    }
}

fn node_table(nodes: &[NodeLoad], cluster: usize, first_node: usize) -> Markup {
    let mut nodes = Vec::from_iter(nodes);
    nodes.sort_by_key(|node| natural_order(&node.status.name));
    let first = if first_node < nodes.len() { first_node } else { 0 };
    let end = nodes.len().min(first + NODES_ON_A_PAGE);
    let page = |first_node| Route::Cluster { cluster, first_node };
    html! {
        @if nodes.is_empty() {
            p.empty { "No node has joined. Start one with " code { "evenkeel --role compute" } "." }
        } @else {
            table.nodes {
                thead {
                    tr {
                        th { "Node" } th.progress { "Reserved" } th { "Running" }
                        th.number.wide { "Done" } th.number.wide { "Rejected" } th.number.wide { "Average" }
                    }
                }
                tbody { @for node in &nodes[first..end] { (node_row(node, cluster)) } }
            }
            @if nodes.len() > NODES_ON_A_PAGE {
                nav.pager aria-label="Pages of nodes" {
                    span.faint { (count(first + 1)) " to " (count(end)) " of " (count(nodes.len())) }
                    @if first > 0 { a #earlier href=(page(first.saturating_sub(NODES_ON_A_PAGE))) { "Previous" } }
                    @if end < nodes.len() { a #later href=(page(end)) { "Next" } }
                }
            }
        }
    }
}

fn node_row(NodeLoad { status, offered, reserved, tasks }: &NodeLoad, cluster: usize) -> Markup {
    html! {
        tr {
            th.name {
                (text(&status.name))
                @if status.load_probability > 0.0 { small.faint { "injected load " (status.load_probability) } }
            }
            td.progress {
                (meter(&[("done", reserved.cpus.into())], status.threads as u64))
                small {
                    (reserved.cpus) " of " (counted(status.threads as u64, "thread"))
                    @for resource in beyond_threads(*reserved, Some(*offered)) { " · " (resource) }
                }
            }
            td.held {
                div {
                    @for &(job, task, ref input) in tasks {
                        @let at = JobAt { cluster, job };
                        @match input {
                            Some(input) => a href=(at.task(task)) { code { (arguments_in_a_line(input)) } },
                            None => a href=(at.page()) { "the sort or reduce" },
                        }
                    }
                    @if tasks.is_empty() { span.faint { "idle" } }
                    @if status.running > tasks.len() { span.faint { "+" (count(status.running - tasks.len())) } }
                }
            }
            td.number.wide { (grouped(status.completed)) }
            td.number.wide { (grouped(status.rejected)) }
            td.number.wide { (or_dash(status.average_seconds.map(brief))) }
        }
        @if let Some(note) = &status.note { tr.note { td colspan="3" { small.warning { (sentence(note)) } } } }
    }
}
