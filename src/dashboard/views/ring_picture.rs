//! Ring nodes on a circle, each filled by its queue, and the batches that have just moved between them.

use std::collections::BTreeMap;
use std::f32::consts::{FRAC_PI_2, PI, TAU};
use std::net::SocketAddr;
use std::time::Duration;

use maud::{Markup, html};

use crate::messages::ring::{Glimpse, Row};
use crate::report::plot::{Plot, px};
use crate::report::units::{counted, grouped};
use crate::ring::registry::{Batch, Phase, Picture};

/// As long as its animation in the style sheet.
const BATCH_SHOWN_FOR: Duration = Duration::from_millis(2400);
/// The most tasks that a node generates in a round.
const FULL_QUEUE: f32 = 1000.0;
/// A node that is drawn smaller than this has no room for text.
const LEGIBLE: f32 = 17.0;

struct Circle {
    centre: f32,
    radius: f32,
    node_radius: f32,
    nodes: usize,
}

impl Circle {
    fn angle(&self, place: usize) -> f32 {
        TAU * place as f32 / self.nodes as f32 - FRAC_PI_2
    }

    fn point(&self, angle: f32, radius: f32) -> (f32, f32) {
        (px(self.centre + radius * angle.cos()), px(self.centre + radius * angle.sin()))
    }

    /// Clockwise, from a node to its successor. It dips inside the nodes that were lost between them.
    fn link(&self, from: usize, to: usize) -> Markup {
        let steps = (to + self.nodes - from - 1) % self.nodes + 1;
        let margin = (self.node_radius + 5.0) / self.radius;
        let (start, end) = (self.angle(from) + margin, self.angle(from + steps) - margin);
        let ((x1, y1), (x2, y2)) = (self.point(start, self.radius), self.point(end, self.radius));
        let radius = if steps == 1 { self.radius } else { 3.0 * self.radius };
        let path = format!("M{x1} {y1}A{radius} {radius} 0 {} 1 {x2} {y2}", u8::from(steps == 1 && end - start > PI));
        html! { @if start < end { path.link.mended[steps > 1] d=(path) marker-end=[(self.node_radius >= LEGIBLE).then_some("url(#arrow)")] {} } }
    }

    fn node(&self, place: usize, (address, row): &(SocketAddr, Row), glimpse: Option<&Glimpse>) -> Markup {
        let ((x, y), radius) = (self.point(self.angle(place), self.radius), self.node_radius);
        let (own, received) = glimpse.map_or((0, 0), |glimpse| (glimpse.own, glimpse.received));
        let share = |tasks: u64| px(100.0 * (tasks as f32 / FULL_QUEUE.max(own as f32 + received as f32)));
        let (name_x, name_y) = self.point(self.angle(place), self.radius + radius + 15.0);
        let arc = |class, from: f32, length: f32| {
            html! {
                circle class=(class) r=(radius) pathLength="100" transform="rotate(-90)"
                    stroke-dasharray={ (length) " 100" } stroke-dashoffset=(-from) {}
            }
        };
        html! {
            g.ring-node.lost[row.lost].small[radius < LEGIBLE] transform={ "translate(" (x) " " (y) ")" } {
                title { (address.to_string()) @if row.lost { ": lost" } @else { ": " (own) " of its own tasks queued, and " (received) " received" } }
                circle.disc r=(radius) {}
                (arc("own", 0.0, share(own)))
                (arc("received", share(own), share(received)))
                @if radius >= LEGIBLE { text.middle y="4.5" { @if row.lost { "lost" } @else { (grouped(own.saturating_add(received))) } } }
            }
            @if radius >= 8.0 { text.faint.middle x=(name_x) y=(name_y + 4.0) { (place + 1) } }
        }
    }

    fn batch(&self, batch: &Batch, from: usize, to: usize) -> Markup {
        let inside = self.radius - self.node_radius - 8.0;
        let ((x1, y1), (x2, y2)) = (self.point(self.angle(from), inside), self.point(self.angle(to), inside));
        // It bends towards the centre, and a little aside, so that one that goes the other way is not hidden.
        let bend = |a: f32, b: f32, aside: f32| px((a + b) / 5.0 + 0.6 * self.centre + aside / 5.0);
        let (x, y) = (bend(x1, x2, y2 - y1), bend(y1, y2, x1 - x2));
        let (path, weight) =
            (format!("M{x1} {y1}Q{x} {y} {x2} {y2}"), px(7.0 + (batch.gift.tasks as f32).sqrt().min(30.0) * 0.7));
        html! {
            g.batch.pulled[batch.gift.is_pulled] id={ "batch-" (batch.number) } {
                title { (counted(batch.gift.tasks, "task")) " from node " (from + 1) " to node " (to + 1) }
                path.way d=(path) marker-end="url(#arrow)" {}
                path.load d=(path) pathLength="100" stroke-width=(weight.min(self.node_radius + 4.0)) {}
                @if self.node_radius >= LEGIBLE {
                    text.middle x=(px((x1 + 2.0 * x + x2) / 4.0)) y=(px((y1 + 2.0 * y + y2) / 4.0 + 4.0)) { (batch.gift.tasks) }
                }
            }
        }
    }
}

pub fn draw(picture: &Picture, width: u32) -> Plot {
    let Picture { nodes, seen, now, phase, .. } = picture;
    let centre = width.min(560) as f32 / 2.0;
    let node_radius = px((centre * 1.9 / nodes.len() as f32).clamp(1.5, centre / 7.5));
    let circle = Circle { centre, radius: centre - node_radius - 26.0, node_radius, nodes: nodes.len() };
    let places = BTreeMap::from_iter(nodes.iter().enumerate().map(|(place, (address, _))| (*address, place)));
    let alive = Vec::from_iter((0..nodes.len()).filter(|&place| !nodes[place].1.lost));
    let is_wired = matches!(phase, Phase::Ready | Phase::Running | Phase::Finished);
    let recent = seen.batches.iter().filter(|batch| now.saturating_sub(batch.at) < BATCH_SHOWN_FOR);
    let bottom = 2.0 * centre + 12.0;
    let content = html! {
        defs { marker #arrow viewBox="0 0 8 8" refX="6" refY="4" markerWidth="6" markerHeight="6" orient="auto" { path d="M0 0l8 4l-8 4z" {} } }
        g { @if is_wired { @for (&from, &to) in alive.iter().zip(alive.iter().cycle().skip(1)) { (circle.link(from, to)) } } }
        text.heading y="15" { (caption(picture)) }
        g {
            @for batch in recent {
                @if let (Some(&from), Some(&to)) = (places.get(&batch.from), places.get(&batch.gift.to)) { (circle.batch(batch, from, to)) }
            }
        }
        g { @for (place, node) in nodes.iter().enumerate() { (circle.node(place, node, seen.glimpses.get(&node.0))) } }
        g.key transform={ "translate(" (centre - 150.0) " " (bottom) ")" } {
            path.own d="M0 0h18" {} text.faint x="24" y="4" { "own queue" }
            path.received d="M104 0h18" {} text.faint x="128" y="4" { "received" }
            path.load d="M204 0h.01" {} text.faint x="216" y="4" { "a batch moves" }
        }
    };
    Plot {
        width: 2 * centre as u32,
        height: bottom as u32 + 10,
        title: "The ring's nodes and their queues".into(),
        content,
    }
}

fn caption(Picture { phase, rounds, seen, nodes, .. }: &Picture) -> String {
    let earliest = seen.glimpses.values().filter_map(|glimpse| glimpse.round).min();
    match (phase, earliest) {
        (Phase::Running, Some(round)) => {
            format!("Round {} of {}", round.saturating_sub(rounds.start).saturating_add(1), rounds.len())
        }
        (Phase::Repairing, _) => "Repairing".into(),
        (Phase::Finished, _) => counted(rounds.len() as u64, "round"),
        _ => counted(nodes.len() as u64, "node"),
    }
}
