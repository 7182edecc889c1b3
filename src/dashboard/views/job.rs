//! A job: how far it is, its attempts, and the tasks that are worth a look.

use maud::{Markup, html};

use super::parts::{
    beyond_threads, count, done_of, elapsed, figures, job_badge, or_dash, progress, rate, sentence, task_badge, text,
    time_left,
};
use crate::dashboard::route::{JobAt, Route};
use crate::messages::mapreduce::{Input, JobDetail, JobState, JobStatus, LISTED, Listing, TaskId, TaskRow};
use crate::report::columns::shortened;
use crate::report::tasks::arguments_in_a_line;
use crate::report::timeline::Timeline;
use crate::report::units::{brief, counted};
use crate::work::{Resources, Size};

const LONGEST_LINE: usize = 600;

#[derive(Clone, Copy)]
pub struct Controls {
    pub retries: bool,
}

pub fn job(
    at: JobAt,
    detail: &JobDetail,
    listing: Listing,
    controls: Controls,
    timeline: Markup,
    scores: Option<Markup>,
) -> Markup {
    let JobDetail { status, commands, needs, error, .. } = detail;
    let reserves = [counted(needs.cpus.into(), "thread")].into_iter().chain(beyond_threads(*needs, None));
    html! {
        (title(at, Some(status), Some(controls)))
        section #summary .card aria-label="Progress" {
            dl.lines {
                @for (name, line) in ["Map", "Reduce"].iter().zip(commands) {
                    @if let Some(line) = line { dt { (name) } dd { code { (shortened(&text(line), LONGEST_LINE)) } } }
                }
                @if commands[0].is_none() { dt { "Work" } dd { (text(&status.label.title)) } }
                @if *needs != Resources::ONE_THREAD { dt { "A task reserves" } dd { (Vec::from_iter(reserves).join(", ")) } }
            }
            (summary(status))
            @if let Some(error) = error { p.notice.bad { (text(error)) } }
        }
        @if let Some(scores) = scores { (scores) }
        section #attempts .card { h2 { "Attempts by node" } (timeline) }
        section #tasks .card { (tabs(at, status, listing)) (task_table(at, detail, listing)) }
    }
}

pub fn loading(at: JobAt, status: Option<&JobStatus>) -> Markup {
    html! {
        (title(at, status, None))
        @if let Some(status) = status { section #summary .card aria-label="Progress" { (summary(status)) } }
        section.card.empty { "Reading its tasks…" }
    }
}

fn title(at: JobAt, status: Option<&JobStatus>, controls: Option<Controls>) -> Markup {
    let action = |action| format!("{}/{}/{action}", at.cluster, at.job);
    html! {
        .title {
            div {
                nav.trail aria-label="Trail" { a href=(Route::cluster(at.cluster)) { "Cluster" } }
                h1 { "Job " (at.job.to_string()) " " @if let Some(status) = status { (job_badge(status)) } }
            }
            @if let Some((status, controls)) = status.zip(controls) {
                @match status.state {
                    JobState::Running => {
                        button #control data-action=(action("cancel")) data-confirm={ "Cancel job " (at.job.to_string()) "?" } { "Cancel" }
                    }
                    JobState::Failed | JobState::Cancelled if controls.retries && status.is_whole => {
                        button #control .primary data-action=(action("retry")) { "Retry" }
                    }
                    _ => {}
                }
            }
        }
    }
}

fn summary(status: &JobStatus) -> Markup {
    let while_running = [
        ("Running", count(status.running)),
        ("Rate", or_dash(rate(status))),
        ("Time left", or_dash(time_left(status))),
    ];
    let while_running = while_running.into_iter().filter(|_| status.state == JobState::Running);
    let always = [("Tasks done", done_of(status)), ("Failed", count(status.failed)), ("Elapsed", elapsed(status))];
    html! {
        (progress(status))
        (figures(always.into_iter().chain(while_running)))
        @if let Some(hindrance) = &status.hindrance { p.notice.warning { (sentence(&hindrance.to_string())) } }
    }
}

pub fn timeline(at: JobAt, timeline: &Timeline, inputs: &[Option<Input>]) -> Markup {
    html! {
        @if inputs.is_empty() {
            p.empty { "No task has started." }
        } @else {
            (timeline.plot(inputs, |task| Some(at.task(task).to_string())).in_page())
            @if timeline.is_partial() { p.faint { "These are the latest attempts. " code { "--timeline" } " draws them all." } }
        }
    }
}

fn tabs(at: JobAt, status: &JobStatus, listing: Listing) -> Markup {
    let tabs = [
        ("Failed and slowest".into(), Listing::Notable),
        (format!("Failed ({})", count(status.failed)), Listing::FailedFrom(TaskId(0))),
        ("All".into(), Listing::AllFrom(TaskId(0))),
    ];
    let is_current = |tab| std::mem::discriminant(&tab) == std::mem::discriminant(&listing);
    html! {
        .heading {
            h2 { "Tasks" }
            nav.tabs aria-label="Which tasks" {
                @for (name, tab) in tabs { a href=(Route::Job(at, tab)) aria-current=[is_current(tab).then_some("true")] { (name) } }
            }
            form data-goes-to={ (at.page()) "/task/" } {
                input type="number" min="1" max=(status.files) required placeholder="Go to task" aria-label="Go to the task of this number";
            }
        }
    }
}

fn task_table(at: JobAt, JobDetail { tasks, status, .. }: &JobDetail, listing: Listing) -> Markup {
    let after = tasks.last().map(|(last, _)| TaskId(last.task.number()));
    let after = after.filter(|after| tasks.len() == LISTED && after.index() < status.files);
    let (earlier, later) = match listing {
        Listing::AllFrom(TaskId(from)) => (
            (from > 0).then(|| Listing::AllFrom(TaskId(from.saturating_sub(LISTED as u32)))),
            after.map(Listing::AllFrom),
        ),
        Listing::FailedFrom(_) => (None, after.map(Listing::FailedFrom)),
        Listing::Notable | Listing::One(_) => (None, None),
    };
    html! {
        @if tasks.is_empty() {
            p.empty { @if listing == Listing::Notable { "No task has started." } @else { "None." } }
        } @else {
            table.tasks {
                thead {
                    tr {
                        th { "Task" } th { "State" } th.wide { "Node" } th.number.wide { "Attempts" }
                        th.number { "Time" } th.number.wide { "Memory" }
                    }
                }
                tbody { @for (row, error) in tasks { (task_row(at, row, error.as_deref())) } }
            }
        }
        nav.pager aria-label="Pages of tasks" {
            @if let Some(earlier) = earlier { a #earlier href=(Route::Job(at, earlier)) { "Previous" } }
            @if let Some(later) = later { a #later href=(Route::Job(at, later)) { "Next" } }
        }
    }
}

fn task_row(at: JobAt, TaskRow { task, input, state, node, run }: &TaskRow, error: Option<&str>) -> Markup {
    html! {
        tr id={ "task-" (task.number()) } {
            th.name {
                a href=(at.task(*task)) { span.ordinal { "#" (task.number()) } code { (arguments_in_a_line(input)) } }
                @if let Some(error) = error { small.bad { (shortened(&text(error), 200)) } }
            }
            td { (task_badge(*state)) }
            td.wide.name { (or_dash(node.as_deref().map(text))) }
            td.number.wide { (run.attempts) }
            td.number { (or_dash((run.attempts > 0).then(|| brief(run.seconds.into())))) }
            td.number.wide { (or_dash(run.usage.and_then(|usage| usage.peak_memory).map(Size))) }
        }
    }
}
