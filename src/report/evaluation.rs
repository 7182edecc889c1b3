//! The evaluation's files: CSV of every run, plots, and one page that holds them.

use std::fmt::Write;
use std::io;

use serde::Serialize;

use super::bars::{Bars, Spread, figure};

#[derive(Serialize)]
pub struct PolicyRun {
    pub probabilities: String,
    pub slots: usize,
    pub policy: String,
    pub repeat: usize,
    pub seconds: f64,
    pub attempts_per_task: f64,
    pub rejections: u64,
}

#[derive(Serialize)]
pub struct RingRun {
    pub threads: usize,
    pub balance: String,
    pub repeat: usize,
    pub tasks: u64,
    pub seconds: f64,
    pub tasks_per_second: f64,
    /// The furthest that a node ended from the mean.
    pub worst_gap_percent: f64,
}

pub struct Evaluation {
    /// A sentence on how each experiment was run.
    pub policy_method: String,
    pub ring_method: String,
    /// The slots with which delays overlap; other runs had few.
    pub plentiful_slots: usize,
    pub policies: Vec<PolicyRun>,
    pub ring: Vec<RingRun>,
}

/// Each value once, in the order in which they first come.
fn distinct(values: impl Iterator<Item = String>) -> Vec<String> {
    values.fold(Vec::new(), |mut seen, value| {
        if !seen.contains(&value) {
            seen.push(value);
        }
        seen
    })
}

/// Measurements are (group, series, value).
fn bars(title: String, [x_label, y_label]: [&'static str; 2], measurements: &[(String, String, f64)]) -> Bars {
    let groups = distinct(measurements.iter().map(|(group, ..)| group.clone()));
    let series = distinct(measurements.iter().map(|(_, series, _)| series.clone())).into_iter().map(|name| {
        let values =
            |group| Vec::from_iter(measurements.iter().filter(|it| (&it.0, &it.1) == (group, &name)).map(|it| it.2));
        let bars = groups.iter().map(|group| Spread::of(&values(group))).collect();
        (name, bars)
    });
    Bars { title, x_label, y_label, series: series.collect(), groups }
}

fn to_csv(runs: &[impl Serialize]) -> io::Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    runs.iter().try_for_each(|run| writer.serialize(run))?;
    String::from_utf8(writer.into_inner().map_err(|error| error.into_error())?).map_err(io::Error::other)
}

impl Evaluation {
    fn plots(&self) -> [(&'static str, Bars); 5] {
        let policy_plot = |title: &str, plentiful: bool, y_label, value: fn(&PolicyRun) -> f64| {
            let runs = self.policies.iter().filter(|run| (run.slots == self.plentiful_slots) == plentiful);
            let measurements =
                Vec::from_iter(runs.map(|run| (run.probabilities.clone(), run.policy.clone(), value(run))));
            bars(title.into(), ["load probabilities of the nodes", y_label], &measurements)
        };
        let ring_plot = |title: &str, y_label, value: fn(&RingRun) -> f64| {
            let measurements = Vec::from_iter(
                self.ring.iter().map(|run| (run.threads.to_string(), format!("balance {}", run.balance), value(run))),
            );
            bars(title.into(), ["threads in each node's pool", y_label], &measurements)
        };
        [
            ("overlapping.svg", policy_plot("Time for a job when delays overlap", true, "seconds", |run| run.seconds)),
            (
                "few-slots.svg",
                policy_plot("Time for a job when nodes have few slots", false, "seconds", |run| run.seconds),
            ),
            (
                "attempts.svg",
                policy_plot("Attempts when delays overlap", true, "attempts a task", |run| run.attempts_per_task),
            ),
            ("ring-throughput.svg", ring_plot("The ring's throughput", "tasks a second", |run| run.tasks_per_second)),
            (
                "ring-evenness.svg",
                ring_plot("The ring's evenness", "worst node's distance from the mean, %", |run| run.worst_gap_percent),
            ),
        ]
    }

    /// Each file's name and content. No text in them comes from a user: scenarios are numbers.
    pub fn files(&self) -> io::Result<Vec<(&'static str, String)>> {
        let mut files = vec![("policies.csv", to_csv(&self.policies)?), ("ring.csv", to_csv(&self.ring)?)];
        let mut page = String::from(PAGE_START);
        for (name, plot) in self.plots() {
            match name {
                "overlapping.svg" => page += &format!("<h2>Scheduling policies</h2>\n<p>{}</p>\n", self.policy_method),
                "ring-throughput.svg" => page += &format!("<h2>The ring</h2>\n<p>{}</p>\n", self.ring_method),
                _ => {}
            }
            let svg = plot.to_svg()?;
            write_figure(&mut page, &plot, &svg).map_err(io::Error::other)?;
            files.push((name, svg));
        }
        files.push(("index.html", page + "</html>\n"));
        Ok(files)
    }
}

const PAGE_START: &str = r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>Evenkeel evaluation</title>
<style>
body { font: 16px/1.5 sans-serif; max-width: 900px; margin: 2em auto; padding: 0 1em; background: white; color: black }
svg { max-width: 100%; height: auto }
table { border-collapse: collapse; margin: 0 auto 3em }
td, th { padding: 0.2em 0.9em; text-align: right; border-bottom: 1px solid #ddd }
</style>
<h1>Evenkeel evaluation</h1>
<p>Each bar is the mean of its repeats, and its whisker runs from the least to the most.</p>
"#;

fn write_figure(page: &mut String, plot: &Bars, svg: &str) -> std::fmt::Result {
    write!(page, "{svg}<table>\n<tr><th>{}", plot.x_label)?;
    plot.series.iter().try_for_each(|(name, _)| write!(page, "<th>{name}"))?;
    for (index, group) in plot.groups.iter().enumerate() {
        write!(page, "\n<tr><th>{group}")?;
        for Spread { least, mean, most } in plot.series.iter().map(|(_, bars)| bars[index]) {
            write!(page, "<td>{} ({} to {})", figure(mean), figure(least), figure(most))?;
        }
    }
    writeln!(page, "\n</table>")
}
