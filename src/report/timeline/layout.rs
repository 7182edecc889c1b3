//! Where each attempt goes in a timeline: in its node's band, in the first lane that is free.
//!
//! When there are more attempts than marks to spare, neighbours of one kind share a mark. So the picture has a bounded
//! size for ten tasks and for a million, and a task that stands out keeps a mark of its own.

use std::ops::Range;

use crate::messages::mapreduce::{Fate, Trace};

/// The bands share about this height, unless that would make them too thin.
const ROOM: f32 = 320.0;
const BAND: Range<f32> = 5.0..60.0;
const THINNEST_LANE: f32 = 5.0;
const TALLEST_LANE: f32 = 26.0;

/// What a mark stands for. Those that are later here are drawn on top.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Done,
    Running,
    Delayed,
    Dropped,
    Backup,
    Rejected,
    Reduce,
    Failed,
}

impl Kind {
    const COUNT: usize = Self::Failed as usize + 1;

    pub fn of(trace: &Trace) -> Self {
        match trace.fate {
            Fate::Delayed => Self::Delayed,
            Fate::Failed => Self::Failed,
            Fate::Rejected => Self::Rejected,
            Fate::Dropped => Self::Dropped,
            _ if trace.is_reduce => Self::Reduce,
            _ if trace.is_backup => Self::Backup,
            Fate::Running => Self::Running,
            Fate::Done => Self::Done,
        }
    }

    /// A band has the lanes of the node's threads at the top, then those of its delays, and then one of rejections.
    fn strip(self) -> usize {
        match self {
            Self::Delayed => 1,
            Self::Rejected => 2,
            _ => 0,
        }
    }
}

/// How tall a lane of each strip is, beside the others.
const WEIGHTS: [f32; 3] = [3.0, 1.0, 1.6];

pub struct Mark {
    pub kind: Kind,
    /// The first attempt's, with the end and the tasks of them all.
    pub trace: Trace,
    pub attempts: u32,
    pub top: f32,
    pub height: f32,
}

pub struct Band {
    pub node: usize,
    pub top: f32,
    pub height: f32,
}

struct Lane<'a> {
    top: f32,
    height: f32,
    /// By their starts.
    traces: Vec<&'a Trace>,
}

/// `nodes` are in the order in which to draw them. `pixel` is the time that one stands for.
pub fn lay_out<'a>(
    nodes: &[usize],
    traces: impl Iterator<Item = &'a Trace>,
    pixel: f32,
    most_marks: usize,
) -> (Vec<Band>, Vec<Mark>) {
    let mut strips = vec![[const { Vec::new() }; 3]; nodes.len()];
    for trace in traces {
        if let Some(strips) = strips.get_mut(trace.node) {
            strips[Kind::of(trace).strip()].push(trace);
        }
    }
    let (mut bands, mut lanes, mut top) = (Vec::new(), Vec::new(), 0.0);
    for &node in nodes {
        let height = fill_band(std::mem::take(&mut strips[node]), top, ROOM / nodes.len() as f32, pixel, &mut lanes);
        bands.push(Band { node, top, height });
        top += height + (height / 8.0).clamp(1.0, 6.0).round();
    }
    let (mut grain, mut marks) = (0.0, merge(&lanes, 0.0, most_marks));
    while marks.is_none() {
        grain = f32::max(2.0 * grain, pixel);
        // At last each lane has one mark of each kind, however many that makes.
        marks = merge(&lanes, grain, if grain < 4096.0 * pixel { most_marks } else { usize::MAX });
    }
    let mut marks = marks.unwrap_or_default();
    marks.sort_by_key(|mark| mark.kind);
    (bands, marks)
}

/// Adds a node's lanes, and returns the height of its band. That hardly changes as a job goes on.
fn fill_band<'a>(strips: [Vec<&'a Trace>; 3], top: f32, room: f32, pixel: f32, lanes: &mut Vec<Lane<'a>>) -> f32 {
    let usual = room.clamp(BAND.start, BAND.end).round();
    let most = [room.max(usual) / THINNEST_LANE, usual / THINNEST_LANE, 1.0].map(|lanes| (lanes as usize).max(1));
    let strips = Vec::from_iter(strips.into_iter().zip(most).map(|(traces, most)| pack(traces, most, pixel)));
    let height = usual.max(strips[0].len() as f32 * THINNEST_LANE);
    // A node with nothing on its threads keeps a place for it.
    let counts = [strips[0].len().max(1), strips[1].len(), strips[2].len()];
    let weight: f32 = counts.iter().zip(WEIGHTS).map(|(&count, weight)| count as f32 * weight).sum();
    let unit = (height / weight).min(TALLEST_LANE / WEIGHTS[0]);
    let mut top = top + (height - unit * weight) / 2.0;
    for ((strip, count), weight) in strips.into_iter().zip(counts).zip(WEIGHTS) {
        let height = unit * weight;
        let lane = |(index, traces)| Lane { top: top + index as f32 * height, height, traces };
        lanes.extend(strip.into_iter().enumerate().map(lane));
        top += count as f32 * height;
    }
    height
}

/// Where more than `most` are alive at once, they are drawn over each other.
fn pack(mut traces: Vec<&Trace>, most: usize, pixel: f32) -> Vec<Vec<&Trace>> {
    traces.sort_by(|a, b| a.start.total_cmp(&b.start));
    let mut lanes: Vec<(f32, Vec<&Trace>)> = Vec::new();
    for trace in traces {
        // The times are the server's, so one task may seem to start just before its thread's last one ended.
        let start = trace.start + pixel.max((trace.end - trace.start) / 20.0).min(0.05);
        let free = lanes.iter().position(|&(end, _)| end <= start);
        let soonest = || (0..lanes.len()).min_by(|&a, &b| lanes[a].0.total_cmp(&lanes[b].0));
        match free.or_else(|| soonest().filter(|_| lanes.len() == most)) {
            Some(lane) => {
                lanes[lane].0 = lanes[lane].0.max(trace.end);
                lanes[lane].1.push(trace);
            }
            None => lanes.push((trace.end, vec![trace])),
        }
    }
    lanes.into_iter().map(|(_, traces)| traces).collect()
}

/// Attempts share a mark if they start within `grain` of each other, and end so. Nothing if that leaves too many.
fn merge(lanes: &[Lane], grain: f32, most: usize) -> Option<Vec<Mark>> {
    let mut marks: Vec<Mark> = Vec::new();
    for &Lane { top, height, ref traces } in lanes {
        let mut latest = [None; Kind::COUNT];
        for &&trace in traces {
            let kind = Kind::of(&trace);
            let is_near =
                |mark: &&mut Mark| trace.start - mark.trace.start < grain && (trace.end - mark.trace.end).abs() < grain;
            if let Some(mark) = latest[kind as usize].and_then(|index: usize| marks.get_mut(index)).filter(is_near) {
                mark.trace.end = mark.trace.end.max(trace.end);
                mark.trace.tasks = mark.trace.tasks.saturating_add(trace.tasks);
                mark.attempts += 1;
            } else if marks.len() == most {
                return None;
            } else {
                latest[kind as usize] = Some(marks.len());
                marks.push(Mark { kind, trace, attempts: 1, top, height });
            }
        }
    }
    Some(marks)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::messages::mapreduce::TaskId;

    fn trace(task: u32, time: Range<f32>, fate: Fate) -> Trace {
        let (start, end, task) = (time.start, time.end, TaskId(task));
        Trace { node: 0, start, end, task, tasks: 1, fate, is_backup: false, is_reduce: false }
    }

    #[test]
    fn attempts_that_overlap_get_lanes_of_their_own() {
        let traces = [trace(0, 0.0..2.0, Fate::Done), trace(1, 1.0..3.0, Fate::Done), trace(2, 2.0..4.0, Fate::Done)];
        let (_, marks) = lay_out(&[0], traces.iter(), 0.01, 100);
        let top = |task| marks.iter().find(|mark| mark.trace.task == TaskId(task)).unwrap().top;
        assert!(top(0) == top(2) && top(0) < top(1));
    }

    #[test]
    fn among_many_attempts_a_failure_and_a_straggler_keep_their_marks() {
        let mut traces =
            Vec::from_iter((0..50_000).map(|n| trace(n, n as f32 / 500.0..(n + 1) as f32 / 500.0, Fate::Done)));
        traces[777].fate = Fate::Failed;
        traces[9000].end = 60.0;
        let (_, marks) = lay_out(&[0], traces.iter(), 0.1, 300);
        assert!(marks.len() <= 300 && marks.iter().map(|mark| mark.trace.tasks).sum::<u32>() == 50_000);
        for task in [777, 9000] {
            assert!(marks.iter().any(|mark| mark.trace.task == TaskId(task) && mark.attempts == 1), "{task}");
        }
    }
}
