//! What several views have.

use std::fmt::Display;

use maud::{Markup, html};

use crate::messages::mapreduce::{JobState, JobStatus, TaskState};
use crate::report::plot::px;
use crate::report::timeline::Canvas;
use crate::report::units::{brief, figure, grouped, roughly};
use crate::work::path::Printable;
use crate::work::{Resources, Size};

/// These follow the style sheets: below this width cards have less padding, and from that one they stand side by side.
const NARROW: u32 = 616;
const WIDE: u32 = 1000;
const GAP: u32 = 16;
/// More would cost the browser more than they show.
const MOST_MARKS: usize = 700;

/// The room in one of so many cards, on a page of this width.
pub fn canvas(width: u32, columns: usize) -> Canvas {
    let across = if width >= WIDE { columns.max(1) as u32 } else { 1 };
    let card = (width - (across - 1) * GAP) / across;
    Canvas { width: card - if width <= NARROW { 26 } else { 42 }, most_marks: MOST_MARKS / columns.max(1), until: 0.0 }
}

/// A user's or a peer's text, with nothing in it that steers the display.
pub fn text(text: &str) -> String {
    Printable(text).to_string()
}

/// One of our messages, with a capital and a stop.
pub fn sentence(message: &str) -> String {
    let mut sentence = text(message);
    if let Some(first) = sentence.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    if sentence.ends_with(['.', '?']) { sentence } else { sentence + "." }
}

pub fn count(count: usize) -> String {
    grouped(count as u64)
}

pub fn badge(state: impl Display, class: &str) -> Markup {
    html! { span.badge.(class) { (state.to_string()) } }
}

pub fn job_badge(status: &JobStatus) -> Markup {
    match status.state {
        JobState::Running if status.hindrance.is_some() => badge("waiting", "waiting"),
        state => badge(state, &state.to_string()),
    }
}

pub fn task_badge(state: TaskState) -> Markup {
    badge(state, &if state == TaskState::Waiting { "idle".into() } else { state.to_string() })
}

/// A row of figures, each under its name.
pub fn figures<'a>(figures: impl IntoIterator<Item = (&'a str, String)>) -> Markup {
    html! { dl.figures { @for (name, value) in figures { div { dt { (name) } dd { (value) } } } } }
}

/// A bar with parts of these classes and sizes. A part that is there at all can be seen.
pub fn meter(parts: &[(&str, u64)], whole: u64) -> Markup {
    let (mut left, mut rectangles) = (0.0_f32, Vec::new());
    for &(class, size) in parts {
        let width = if size == 0 { 0.0 } else { (100.0 * size as f32 / whole.max(1) as f32).clamp(0.8, 100.0) };
        rectangles.push((class, px(left.min(100.0 - width)), px(width)));
        left += width;
    }
    html! {
        svg.meter aria-hidden="true" {
            @for (class, x, width) in rectangles { rect class=(class) x={ (x) "%" } width={ (width) "%" } height="100%" {} }
        }
    }
}

pub fn progress(status: &JobStatus) -> Markup {
    let parts = [("done", status.completed), ("failed", status.failed), ("running", status.running)];
    meter(&parts.map(|(class, tasks)| (class, tasks as u64)), status.files as u64)
}

/// "12 of 40", or "12 of 40 so far".
pub fn done_of(status: &JobStatus) -> String {
    let is_growing = !status.is_whole && status.state == JobState::Running;
    format!("{} of {}{}", count(status.completed), count(status.files), if is_growing { " so far" } else { "" })
}

pub fn rate(status: &JobStatus) -> Option<String> {
    let (rate, unit) = match status.rate? {
        rate if rate >= 1.0 => (rate, "s"),
        rate if rate * 60.0 >= 1.0 => (rate * 60.0, "min"),
        rate => (rate * 3600.0, "h"),
    };
    Some(format!("{} /{unit}", figure(rate)))
}

pub fn time_left(status: &JobStatus) -> Option<String> {
    let left = status.time_left().filter(|_| status.hindrance.is_none())?;
    Some(if left.as_secs() < 99 { format!("{} s", left.as_secs() + 1) } else { roughly(left) })
}

pub fn elapsed(status: &JobStatus) -> String {
    if status.elapsed.as_secs() < 100 { brief(status.elapsed.as_secs_f64()) } else { roughly(status.elapsed) }
}

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "–".into(), |value| value.to_string())
}

/// The memory and the GPUs, where there are any.
pub fn beyond_threads(Resources { memory, gpus, .. }: Resources, of: Option<Resources>) -> Vec<String> {
    let of = |whole: fn(Resources) -> String| of.map(|all| format!(" of {}", whole(all))).unwrap_or_default();
    let memory = (memory > 0).then(|| format!("{}{} memory", Size(memory), of(|all| Size(all.memory).to_string())));
    let gpus = (gpus > 0).then(|| format!("{gpus}{} GPU", of(|all| all.gpus.to_string())));
    memory.into_iter().chain(gpus).collect()
}
