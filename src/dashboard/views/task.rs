//! A task: its arguments, what it used, its attempts, and the end of its log.

use std::fmt::Write;

use bstr::ByteSlice;
use maud::{Markup, html};

use super::parts::{figures, or_dash, task_badge, text};
use crate::dashboard::log::{Log, Tail};
use crate::dashboard::route::{JobAt, Route};
use crate::messages::mapreduce::{Fate, JobDetail, TaskRow, TaskState, Trace};
use crate::report::tasks::arguments_in_a_line;
use crate::report::units::brief;
use crate::work::Size;
use crate::work::path::Printable;

const ATTEMPTS_SHOWN: usize = 30;

pub fn task(at: JobAt, detail: &JobDetail, log: &Log) -> Markup {
    let Some((row @ TaskRow { task, input, state, node, run }, error)) = detail.tasks.first() else { return html! {} };
    html! {
        .title {
            div {
                nav.trail aria-label="Trail" {
                    a href=(Route::cluster(at.cluster)) { "Cluster" } a href=(at.page()) { "Job " (at.job.to_string()) }
                }
                h1 { "Task " (task.number()) " " (task_badge(*state)) }
            }
        }
        section.card aria-label="Summary" {
            dl.lines {
                dt { "Arguments" } dd.arguments { code { (arguments_in_a_line(input)) } }
                @if let Some(line) = &detail.commands[0] { dt { "Map" } dd.arguments { code { (text(line)) } } }
                dt { "Node" } dd { (or_dash(node.as_deref().map(text))) }
            }
            (figures([
                ("Attempts", run.attempts.to_string()),
                ("Time", or_dash((run.attempts > 0).then(|| brief(run.seconds.into())))),
                ("CPU time", or_dash(run.usage.map(|usage| brief(usage.cpu_seconds.into())))),
                ("Peak memory", or_dash(run.usage.and_then(|usage| usage.peak_memory).map(Size))),
                ("Exit status", or_dash(run.usage.map(|usage| usage.exit))),
            ]))
            @if let Some(error) = error { p.notice.bad { (text(error)) } }
        }
        @for (id, name, Tail { bytes: tail, length }) in [("errors", "Standard error", &log.errors), ("output", "Standard output", &log.output)] {
            section.card id=(id) {
                h2 { (name) }
                @if *length > tail.len() as u64 {
                    p.faint { "The last " (Size(tail.len() as u64).to_string()) " of " (Size(*length).to_string()) ". " code { "evenkeel logs" } " prints it all." }
                }
                @if !tail.is_empty() {
                    .log tabindex="0" role="region" aria-label=(name) { pre { (log_text(tail)) } }
                } @else if id == "output" && log.lacks_output {
                    p.faint { "It was removed once the sort or reduce had read it." }
                } @else {
                    p.faint { @if matches!(state, TaskState::Waiting | TaskState::Running) { "Nothing yet." } @else { "Nothing." } }
                }
            }
        }
        (attempts(detail, row))
    }
}

/// Lines and tabs are kept, and all else that a terminal would obey is spelt out.
fn log_text(bytes: &[u8]) -> String {
    let mut shown = String::new();
    for line in bytes.lines().flat_map(|line| line.split_str("\r")) {
        for (index, cell) in line.to_str_lossy().split('\t').enumerate() {
            let _ = write!(shown, "{}{}", if index > 0 { "\t" } else { "" }, Printable(cell));
        }
        shown.push('\n');
    }
    shown
}

/// Those that the server still has traces of.
fn attempts(JobDetail { traces, live, nodes, .. }: &JobDetail, row: &TaskRow) -> Markup {
    let mut ours = Vec::from_iter(traces.iter().chain(live).filter(|trace| trace.task == row.task && trace.tasks > 0));
    ours.sort_by(|a, b| a.start.total_cmp(&b.start));
    let outcome = |trace: &Trace| match trace.fate {
        Fate::Running => "running",
        Fate::Delayed => "delayed",
        Fate::Done => "done",
        Fate::Failed => "failed",
        Fate::Rejected => "rejected",
        Fate::Dropped => "stopped",
    };
    html! {
        @if !ours.is_empty() {
            section #history .card {
                h2 { "Attempts" }
                table {
                    thead { tr { th { "Node" } th { "Outcome" } th.number { "From" } th.number { "For" } } }
                    tbody {
                        @for trace in &ours[ours.len().saturating_sub(ATTEMPTS_SHOWN)..] {
                            tr {
                                td.name { (or_dash(nodes.get(trace.node).map(|node| text(&node.name)))) }
                                td { @if trace.is_backup { "backup, " } (outcome(trace)) }
                                td.number { (brief(trace.start.into())) }
                                td.number { (brief((trace.end - trace.start).into())) }
                            }
                        }
                    }
                }
            }
        }
    }
}
