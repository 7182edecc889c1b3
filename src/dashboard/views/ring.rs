//! The ring: its picture, its table, and its latest rounds.

use maud::{Markup, html};

use super::parts::{badge, canvas, sentence};
use super::ring_picture::draw;
use crate::messages::ring::Row;
use crate::report::ring::{percent, total};
use crate::report::units::{counted, grouped, roughly};
use crate::ring::registry::{Phase, Picture, Turn};

const ROWS_SHOWN: usize = 100;

pub fn ring(picture: Option<&Picture>, width: u32) -> Markup {
    let Some(picture) = picture else {
        return html! { .title { h1 { "The ring" } } section.card.empty { "It starts when the policies have finished." } };
    };
    let (state, class, next) = match picture.phase {
        Phase::Gathering => ("gathering", "idle", "Nodes register, and then setup-overlay wires them into a ring."),
        Phase::Wiring => ("wiring", "running", "Each node is calling its successor."),
        Phase::Ready => ("ready", "idle", "The ring is wired, and waits for start."),
        Phase::Running => {
            ("running", "running", "Each round, nodes generate tasks and even them out among themselves.")
        }
        Phase::Repairing => ("repairing", "waiting", "The survivors are wired anew, and say which tasks they hold."),
        Phase::Finished => ("finished", "done", "Every task that was generated has been mined."),
        Phase::Failed => ("failed", "failed", "The run could not be finished."),
    };
    html! {
        .title { div { h1 { "The ring " (badge(state, class)) } p.faint { (next) } } }
        @if picture.nodes.is_empty() {
            section.card.empty { "No node has registered. Start one with " code { "evenkeel --role ring" } "." }
        } @else {
            .columns {
                section.card aria-label="Picture" { (draw(picture, canvas(width, 2).width).in_page()) }
                div {
                    section #table .card { h2 { "Tasks by node" } .scrolls { (table(picture)) } }
                    @if !picture.seen.incidents.is_empty() { section #incidents .card { h2 { "Faults and repairs" } (incidents(picture)) } }
                    @if !picture.seen.rounds.is_empty() { section #rounds .card { h2 { "Rounds" } (rounds(picture)) } }
                }
            }
        }
    }
}

fn table(Picture { nodes, .. }: &Picture) -> Markup {
    let total = total(nodes);
    let cells = |row: &Row| {
        html! {
            td.number { (grouped(row.generated)) }
            td.number.wide { (grouped(row.pulled)) } td.number.wide { (grouped(row.pushed)) }
            td.number { (grouped(row.completed)) } td.number { (format!("{:.1}%", percent(row, &total))) }
        }
    };
    html! {
        table {
            thead {
                tr {
                    th { "Node" } th.number { "Generated" } th.number.wide { "Pulled" } th.number.wide { "Pushed" }
                    th.number { "Completed" } th.number { "Share" }
                }
            }
            tbody {
                @for (place, (address, row)) in (1..).zip(nodes).take(ROWS_SHOWN) {
                    tr { th { span.ordinal { (place) } (address.to_string()) @if row.lost { " " (badge("lost", "failed")) } } (cells(row)) }
                }
            }
            tfoot { tr { th { "Total" @if nodes.len() > ROWS_SHOWN { " of " (counted(nodes.len() as u64, "node")) } } (cells(&total)) } }
        }
    }
}

fn incidents(Picture { seen, now, .. }: &Picture) -> Markup {
    html! {
        table {
            @for (at, incident) in &seen.incidents {
                tr { td { (sentence(incident)) } td.number.faint { (roughly(now.saturating_sub(*at))) " ago" } }
            }
        }
    }
}

fn rounds(Picture { seen, .. }: &Picture) -> Markup {
    let spread = |turns: &[Turn], of: fn(&Turn) -> u64| {
        let (least, most) = (turns.iter().map(of).min().unwrap_or(0), turns.iter().map(of).max().unwrap_or(0));
        if least == most { grouped(least) } else { format!("{} to {}", grouped(least), grouped(most)) }
    };
    html! {
        table {
            thead { tr { th { "Round" } th.number { "A node generated" } th.number { "and mined" } th.number { "Moved" } } }
            tbody {
                @for (round, turns) in &seen.rounds {
                    tr {
                        th { (round) }
                        td.number { (spread(turns, |turn| turn.generated)) }
                        td.number { (spread(turns, |turn| turn.mined)) }
                        td.number { (grouped(turns.iter().map(|turn| turn.given).sum())) }
                    }
                }
            }
        }
    }
}
