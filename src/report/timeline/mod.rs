//! A job's attempts, by node and over time. The dashboard and `--timeline` draw the same picture.

mod layout;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::ops::Range;

use maud::{Markup, html};

use super::columns::shortened;
use super::plot::{Plot, px, ticks};
use super::tasks::arguments_in_a_line;
use super::units::{brief, counted, grouped};
use crate::messages::mapreduce::{Input, JobStatus, NodeTally, RECENT_TRACES, TaskId, Trace};
use crate::work::path::Printable;
use layout::{Band, Kind, Mark, lay_out};

/// About that of a character.
const EM: f32 = 6.6;
const LEGEND_LINE: f32 = 22.0;
const AXIS: f32 = 24.0;

/// How much room a timeline has.
#[derive(Clone, Copy)]
pub struct Canvas {
    pub width: u32,
    pub most_marks: usize,
    /// The axis reaches at least this far, so that several jobs can share a scale.
    pub until: f32,
}

impl Canvas {
    pub const FILE: Self = Self { width: 1000, most_marks: 2000, until: 0.0 };
}

pub struct Timeline<'a> {
    status: &'a JobStatus,
    nodes: &'a [NodeTally],
    width: f32,
    /// Where the names end and the time begins.
    left: f32,
    seconds: Range<f32>,
    bands: Vec<Band>,
    marks: Vec<Mark>,
}

impl<'a> Timeline<'a> {
    /// `traces` have ended, in this order, and `live` ones have not.
    pub fn new(status: &'a JobStatus, nodes: &'a [NodeTally], [traces, live]: [&[Trace]; 2], canvas: Canvas) -> Self {
        let start = traces.first().filter(|_| traces.len() == RECENT_TRACES).map_or(0.0, |oldest| oldest.end);
        let end = traces.iter().chain(live).map(|trace| trace.end).fold(canvas.until, f32::max);
        let seconds = start..end.max(start * 1.0001).max(1e-4);
        let (width, longest) = (canvas.width as f32, nodes.iter().map(|node| node.name.chars().count()).max());
        let left = (longest.unwrap_or(0) as f32 * EM + 12.0).min(width / 4.0).min(180.0).round();
        let mut order = Vec::from_iter(0..nodes.len());
        order.sort_by_key(|&node| natural_order(&nodes[node].name));
        let pixel = (seconds.end - seconds.start) / (width - left);
        let (bands, marks) = lay_out(&order, traces.iter().chain(live), pixel, canvas.most_marks);
        Self { status, nodes, width, left, seconds, bands, marks }
    }

    /// Whether earlier attempts are left out.
    pub fn is_partial(&self) -> bool {
        self.seconds.start > 0.0
    }

    /// The tasks whose inputs `plot` needs, in order.
    pub fn tasks(&self) -> Vec<TaskId> {
        self.marks.iter().map(|mark| mark.trace.task).collect()
    }

    /// `link` says where a click on a task leads.
    pub fn plot(&self, inputs: &[Option<Input>], link: impl Fn(TaskId) -> Option<String>) -> Plot {
        let bottom = self.bands.last().map_or(0.0, |band| band.top + band.height);
        let (legend, legend_height) = self.legend(bottom + AXIS + 8.0);
        let content = html! {
            @for band in &self.bands { (self.band(band)) }
            (self.axis(bottom))
            g.marks {
                @for (mark, input) in self.marks.iter().zip(inputs) {
                    @let shape = self.mark(mark, input.as_ref());
                    @match link(mark.trace.task).filter(|_| input.is_some() && mark.trace.tasks > 0) {
                        Some(target) => a href=(target) tabindex="-1" { (shape) },
                        None => (shape),
                    }
                }
            }
            (legend)
        };
        let height = (bottom + AXIS + 8.0 + legend_height) as u32;
        Plot { width: self.width as u32, height, title: format!("Job {}: attempts by node", self.status.id), content }
    }

    pub fn to_file(&self, inputs: &[Option<Input>]) -> String {
        let JobStatus { label, files, elapsed, .. } = self.status;
        let (work, tasks) = (Printable(&label.title), counted(*files as u64, "task"));
        let part = if self.is_partial() { "; only the latest attempts were kept" } else { "" };
        self.plot(inputs, |_| None).to_file(&format!("{work}: {tasks} in {}{part}", brief(elapsed.as_secs_f64())))
    }

    fn x(&self, time: f32) -> f32 {
        let Range { start, end } = self.seconds;
        self.left + ((time - start) / (end - start)).clamp(0.0, 1.0) * (self.width - self.left - 5.0)
    }

    fn name_of(&self, node: usize) -> String {
        self.nodes.get(node).map(|node| Printable(&node.name).to_string()).unwrap_or_default()
    }

    fn band(&self, &Band { node, top, height }: &Band) -> Markup {
        let name = self.name_of(node);
        html! {
            rect.band x=(self.left) y=(top) width=(self.width - self.left) height=(px(height)) rx="3" { title { (name) } }
            // Where bands are thin, only some are named.
            @if height >= 10.0 || (top / (height + 1.0)).round() % 5.0 == 0.0 {
                text.end x=(self.left - 8.0) y=(px((top + height / 2.0).max(6.0) + 4.0)) {
                    (shortened(&name, ((self.left - 8.0) / EM).max(2.0) as usize))
                }
            }
        }
    }

    fn axis(&self, bottom: f32) -> Markup {
        let (start, end) = (f64::from(self.seconds.start), f64::from(self.seconds.end));
        let units = [(0.5, 1e-3, "ms"), (300.0, 1.0, "s"), (18_000.0, 60.0, "min")];
        let (_, unit, name) = units.into_iter().find(|&(below, ..)| end < below).unwrap_or((0.0, 3600.0, "h"));
        html! {
            @for (value, label) in ticks(start / unit..end / unit, ((self.width - self.left) / 70.0) as usize) {
                @let x = self.x((value * unit) as f32).round() + 0.5;
                line.rule x1=(x) x2=(x) y2=(bottom + 4.0) {}
                text.faint.middle x=(x.min(self.width - 4.0 * (label.len() + name.len()) as f32)) y=(bottom + 18.0) { (label) " " (name) }
            }
        }
    }

    fn mark(&self, mark: &Mark, input: Option<&Input>) -> Markup {
        let (left, gap) = (self.x(mark.trace.start), (mark.height / 8.0).min(2.0));
        let width = self.x(mark.trace.end) - left;
        let width = if width > 4.0 { width - 1.0 } else { width.max(1.5) };
        shape(mark.kind, [left, mark.top + gap / 2.0, width, mark.height - gap], &self.describe(mark, input))
    }

    fn describe(&self, Mark { kind, trace, attempts, .. }: &Mark, input: Option<&Input>) -> String {
        let mut text = match input {
            _ if trace.is_reduce => format!("The {}", self.word_for(Kind::Reduce)),
            Some(input) if trace.tasks > 0 => format!("Task {}: {}", trace.task.number(), arguments_in_a_line(input)),
            _ => "Some tasks".into(),
        };
        if trace.tasks > 1 {
            let _ = write!(text, ", and {} more", grouped(u64::from(trace.tasks) - 1));
        }
        let fate = Kind::of(&Trace { is_backup: false, is_reduce: false, ..*trace });
        let backup = if trace.is_backup { "backup " } else { "" };
        let _ = write!(text, "\n{backup}{} on {}", self.word_for(fate), self.name_of(trace.node));
        if *attempts > 1 {
            let _ = write!(text, ", in {}", counted(u64::from(*attempts), "attempt"));
        }
        if *kind != Kind::Rejected {
            let _ = write!(text, ", {}", brief(f64::from(trace.end - trace.start)));
        }
        text
    }

    fn word_for(&self, kind: Kind) -> &'static str {
        match kind {
            Kind::Dropped => "stopped",
            Kind::Reduce if self.status.label.ranks => "sort",
            _ => class(kind),
        }
    }

    /// It has only the kinds that are drawn. Also returns its height.
    fn legend(&self, top: f32) -> (Markup, f32) {
        let (mut x, mut y, mut entries) = (self.left, top, Vec::new());
        for kind in BTreeSet::from_iter(self.marks.iter().map(|mark| mark.kind)) {
            let width = 42.0 + self.word_for(kind).len() as f32 * (EM - 0.6);
            if x + width > self.width + 16.0 {
                (x, y) = (self.left, y + LEGEND_LINE);
            }
            entries.push((kind, x, y));
            x += width;
        }
        let legend = html! {
            g.legend {
                @for (kind, x, y) in entries {
                    (shape(kind, [if kind == Kind::Rejected { x + 11.0 } else { x }, y, 18.0, 12.0], self.word_for(kind)))
                    text.faint x=(px(x + 24.0)) y=(px(y + 10.0)) { (self.word_for(kind)) }
                }
            }
        };
        (legend, y - top + 14.0)
    }
}

fn class(kind: Kind) -> &'static str {
    match kind {
        Kind::Done => "done",
        Kind::Running => "running",
        Kind::Delayed => "delayed",
        Kind::Dropped => "dropped",
        Kind::Backup => "backup",
        Kind::Rejected => "rejected",
        Kind::Reduce => "reduce",
        Kind::Failed => "failed",
    }
}

/// A rejection takes no time, so it is a triangle. A failure that is too short for its texture to show is a cross.
fn shape(kind: Kind, [x, y, width, height]: [f32; 4], title: &str) -> Markup {
    let (size, middle) = (px(height.clamp(5.0, 9.0)), px(y + height / 2.0));
    let (left, top) = (px(x - size / 2.0), px(middle - size / 2.0));
    html! {
        @if kind == Kind::Rejected {
            path.rejected d=(format!("M{left} {top}h{size}l-{} {size}z", size / 2.0)) { title { (title) } }
        } @else if kind == Kind::Failed && width < 6.0 {
            path.cross d=(format!("M{left} {top}l{size} {size}m0 -{size}l-{size} {size}")) { title { (title) } }
        } @else {
            rect class=(class(kind)) x=(px(x)) y=(px(y)) width=(px(width)) height=(px(height)) rx=[(width > 6.0).then_some(2)] {
                title { (title) }
            }
        }
    }
}

/// A key by which `n2` comes before `n10`.
pub fn natural_order(name: &str) -> (&str, usize, &str) {
    (name.trim_end_matches(|character: char| character.is_ascii_digit()), name.len(), name)
}
