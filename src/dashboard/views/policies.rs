//! The demo's comparison: one job under each policy, on one scale of time.

use maud::{Markup, html};

use super::parts::{done_of, elapsed, figures, job_badge, progress, text};
use crate::dashboard::route::JobAt;
use crate::messages::mapreduce::JobDetail;
use crate::report::units::grouped;

pub fn policies(columns: &[Markup]) -> Markup {
    html! {
        .title {
            div {
                h1 { "One job, three policies" }
                p.faint { "Each ranks the same texts on four nodes, which delay a task with probabilities of 0.8, 0.6, 0.5 and 0.2." }
            }
        }
        .columns { @for column in columns { (column) } }
    }
}

pub fn policy(at: JobAt, policy: &str, JobDetail { status, nodes, .. }: &JobDetail, timeline: Markup) -> Markup {
    let (attempts, rejected) = nodes.iter().fold((0, 0), |sum, node| (sum.0 + node.attempts, sum.1 + node.rejected));
    let idea = match policy {
        "random" => "Deals each task to a node that is drawn blindly, and waits out its delays.",
        "load-balancing" => "Deals likewise, but a loaded node may reject a task, and another is drawn.",
        _ => "Gives a task to the next free thread, and backs up one that is delayed.",
    };
    html! {
        section.card.policy id={ "policy-" (at.cluster) } {
            .heading { h2 { a href=(at.page()) { (text(policy)) } } (job_badge(status)) }
            p.faint { (idea) }
            (progress(status))
            (figures([
                ("Elapsed", elapsed(status)),
                ("Done", done_of(status)),
                ("Attempts", grouped(attempts)),
                ("Rejected", grouped(rejected)),
            ]))
            (timeline)
        }
    }
}
