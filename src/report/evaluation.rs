//! The evaluation's files: CSV of every run, plots, and one page that holds them and says what they show.

use std::io;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde::Serialize;

use super::bars::{Bars, Spread};
use super::plot::{PAGE_STYLE, PLOT_STYLE, head};
use super::units::figure;

const BARS: &str = "Each bar is the mean of its repeats, and its whisker runs from the least to the most.";

#[derive(Serialize)]
pub struct StragglerRun {
    pub policy: String,
    pub repeat: usize,
    pub seconds: f64,
    /// If every node were busy from the start to the end.
    pub ideal_seconds: f64,
}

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

/// An experiment's runs, and a sentence on how they were made.
pub struct Measured<Run> {
    pub runs: Vec<Run>,
    pub method: String,
}

pub struct Evaluation {
    pub stragglers: Measured<StragglerRun>,
    pub policies: Measured<PolicyRun>,
    /// The slots with which delays overlap; other runs had few.
    pub plentiful_slots: usize,
    pub ring: Measured<RingRun>,
}

#[derive(Clone, Copy)]
enum Better {
    Lower,
    Higher,
}

struct Figure {
    file: &'static str,
    bars: Bars,
    better: Better,
    /// What to look for.
    guide: &'static str,
}

impl Evaluation {
    fn straggler_figures(&self) -> Vec<Figure> {
        let measure = |run: &StragglerRun| {
            ("One of four nodes is ten times slower".into(), run.policy.clone(), run.seconds / run.ideal_seconds)
        };
        let measurements = Vec::from_iter(self.stragglers.runs.iter().map(measure));
        vec![Figure {
            file: "straggler.svg",
            bars: Bars::of("Time for a job beside a silent straggler", "times the ideal time", &measurements),
            better: Better::Lower,
            guide: "The slow node neither rejects nor reports anything. A policy that deals out all the tasks at the \
                    start waits for that node's share; one that gives each task to the next free thread does not. At 1, \
                    every node is busy until the end.",
        }]
    }

    fn policy_figures(&self) -> Vec<Figure> {
        let bars = |title, unit, plentiful: bool, value: fn(&PolicyRun) -> f64| {
            let runs = self.policies.runs.iter().filter(|run| (run.slots == self.plentiful_slots) == plentiful);
            let measure = |run: &PolicyRun| (format!("Loads {}", run.probabilities), run.policy.clone(), value(run));
            Bars::of(title, unit, &Vec::from_iter(runs.map(measure)))
        };
        vec![
            Figure {
                file: "overlapping.svg",
                bars: bars("Time for a job when delays overlap", "seconds", true, |run| run.seconds),
                better: Better::Lower,
                guide: "All delays run side by side, so a policy that waits for them takes one delay, or two if the sort \
                        is delayed too. Nodes report an injected delay as it begins, and adaptive acts on that at once.",
            },
            Figure {
                file: "few-slots.svg",
                bars: bars("Time for a job when nodes have few slots", "seconds", false, |run| run.seconds),
                better: Better::Lower,
                guide: "Delays now queue, and the job ends when the most delayed node does. Rejecting tasks can help only \
                        where the nodes' loads differ.",
            },
            Figure {
                file: "attempts.svg",
                bars: bars("Attempts when delays overlap", "attempts a task", true, |run| run.attempts_per_task),
                better: Better::Lower,
                guide: "This is the price of not waiting: each backup is one more attempt. A rejection is not counted.",
            },
        ]
    }

    fn ring_figures(&self) -> Vec<Figure> {
        let bars = |title, unit, value: fn(&RingRun) -> f64| {
            let measure =
                |run: &RingRun| (format!("Pools of {}", run.threads), format!("balance {}", run.balance), value(run));
            Bars::of(title, unit, &Vec::from_iter(self.ring.runs.iter().map(measure)))
        };
        vec![
            Figure {
                file: "ring-throughput.svg",
                bars: bars("The ring's throughput", "tasks a second", |run| run.tasks_per_second),
                better: Better::Higher,
                guide: "Balancing can raise it only where a node cannot use another's idle core. On one machine, that is \
                        with small pools.",
            },
            Figure {
                file: "ring-evenness.svg",
                bars: bars("The ring's evenness", "worst node's distance from the mean, %", |run| {
                    run.worst_gap_percent
                }),
                better: Better::Lower,
                guide: "Each node generates 1 to 1,000 tasks a round. At 0, all have mined the same number.",
            },
        ]
    }

    /// Each file's name and content.
    pub fn files(&self) -> io::Result<Vec<(&'static str, String)>> {
        let sections = [
            ("A node that is slow and says nothing", &self.stragglers.method, self.straggler_figures()),
            ("The specification's injected load", &self.policies.method, self.policy_figures()),
            ("The ring", &self.ring.method, self.ring_figures()),
        ];
        let mut files = vec![
            ("straggler.csv", to_csv(&self.stragglers.runs)?),
            ("policies.csv", to_csv(&self.policies.runs)?),
            ("ring.csv", to_csv(&self.ring.runs)?),
            ("index.html", page(&sections).into_string() + "\n"),
        ];
        let figures = sections.iter().flat_map(|(_, _, figures)| figures);
        files.extend(figures.map(|figure| (figure.file, figure.bars.plot().to_file(BARS))));
        Ok(files)
    }
}

fn page(sections: &[(&str, &String, Vec<Figure>)]) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            (head("Evenkeel evaluation"))
            style { (PreEscaped(PAGE_STYLE)) (PreEscaped(PLOT_STYLE)) }
            main.prose {
                h1 { "Evenkeel evaluation" }
                p.faint { (BARS) }
                @for (heading, method, figures) in sections {
                    h2.section { (heading) }
                    p.faint { (method) }
                    @for figure in figures {
                        section.card {
                            h3 { (figure.bars.title) }
                            p { (figure.guide) }
                            p.finding { (finding(&figure.bars, figure.better)) }
                            .scrolls tabindex="0" { (figure.bars.plot().in_page()) }
                            details { summary { "The numbers" } .scrolls { (figure.bars.table()) } }
                        }
                    }
                }
            }
        }
    }
}

/// Which series won, in how many groups, and by how much. One wins only if all its repeats beat all the others'.
fn finding(bars: &Bars, better: Better) -> String {
    let beats = |a: &Spread, b: &Spread| match better {
        Better::Lower => a.most < b.least,
        Better::Higher => a.least > b.most,
    };
    let (mut sentences, mut undecided, cases) = (Vec::new(), bars.groups.len(), bars.groups.len());
    for (index, series) in bars.series.iter().enumerate() {
        let margin = |(_, spreads): &(String, Vec<Spread>)| {
            let (ours, others) = (&spreads[index], [&spreads[..index], &spreads[index + 1..]].concat());
            let nearest =
                others.iter().map(|it| it.mean).min_by(|a, b| (a - ours.mean).abs().total_cmp(&(b - ours.mean).abs()));
            nearest.filter(|_| others.iter().all(|other| beats(ours, other))).map(|nearest| (ours.mean, nearest))
        };
        let (ours, theirs): (Vec<_>, Vec<_>) = bars.groups.iter().filter_map(margin).unzip();
        if !ours.is_empty() {
            undecided -= ours.len();
            let which = if cases == 1 { String::new() } else { format!(" in {} of {cases} cases", ours.len()) };
            sentences.push(format!(
                "{series} is best{which}, with {} where the next has {}.",
                span(&ours),
                span(&theirs)
            ));
        }
    }
    if undecided == cases {
        sentences.push("None is best by more than the spread of its repeats.".into());
    } else if undecided > 0 {
        sentences.push("Elsewhere none is best by more than the spread of its repeats.".into());
    }
    format!("Measured here: {}", sentences.join(" "))
}

fn span(values: &[f64]) -> String {
    let Spread { least, most, .. } = Spread::of(values);
    if figure(least) == figure(most) { figure(least) } else { format!("{} to {}", figure(least), figure(most)) }
}

fn to_csv(runs: &[impl Serialize]) -> io::Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for run in runs {
        writer.serialize(run)?;
    }
    String::from_utf8(writer.into_inner().map_err(|error| error.into_error())?).map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_finding_claims_no_more_than_the_repeats_show() {
        let runs =
            [("x", "a", 1.0), ("x", "a", 2.0), ("x", "b", 6.0), ("y", "a", 1.0), ("y", "a", 5.0), ("y", "b", 4.0)];
        let bars = Bars::of("", "", &runs.map(|(group, series, value)| (group.into(), series.into(), value)));
        let elsewhere = "Elsewhere none is best by more than the spread of its repeats.";
        let lower = format!("Measured here: a is best in 1 of 2 cases, with 1.50 where the next has 6.00. {elsewhere}");
        assert_eq!(finding(&bars, Better::Lower), lower);
        assert!(finding(&bars, Better::Higher).starts_with("Measured here: b is best in 1 of 2 cases, with 6.00"));
    }
}
