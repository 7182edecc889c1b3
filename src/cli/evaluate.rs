//! `evaluate`: the specifications' performance evaluation, on real actors in this process.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use indicatif::ProgressBar;

use super::common::{seed, usage};
use super::log;
use crate::local::{Experiment, Gathered, LocalRing, POLICIES, RingRun, Scenario, write_samples};
use crate::mapreduce::server::PolicyName;
use crate::messages::mapreduce::Summary;
use crate::messages::ring::Balance;
use crate::messages::{Bounded, Slots};
use crate::report::evaluation::{self, Evaluation, Measured, PolicyRun, StragglerRun};
use crate::settings::Settings;
use crate::settings::keys::{self, Setting};
use crate::sources::paths;
use crate::store::cannot;
use crate::store::destination::Destination;
use crate::work::path::shown;
use crate::work::{cores, mining::Difficulty};

pub const SETTINGS: &[&dyn Setting] = &[
    &keys::TASK_TIME,
    &keys::SCENARIOS,
    &keys::DELAY,
    &keys::FEW_SLOTS,
    &keys::FILES,
    &keys::REPEATS,
    &keys::POOLS,
    &keys::NODES,
    &keys::ROUNDS,
    &keys::DIFFICULTY,
];

/// How many times longer each node takes for a task, beside the silent straggler.
const SLOWNESS: [u32; 4] = [10, 1, 1, 1];
const BALANCES: [(Balance, &str); 2] = [(Balance::None, "none"), (Balance::Count, "count")];

#[derive(clap::Args)]
pub struct Evaluate {
    /// The texts to rank [default: built-in ones]
    #[arg(value_name = "PATH")]
    corpus: Vec<PathBuf>,
    /// Where to write the CSV files, the plots and index.html
    #[arg(long, value_name = "DIR", default_value = "evaluation")]
    out: PathBuf,
}

struct Progress(ProgressBar);

impl Progress {
    /// Without a terminal to draw the bar on, each step is a line.
    fn begin(&self, step: String) {
        if self.0.is_hidden() {
            tracing::info!("[{}/{}] {step}", self.0.position() + 1, self.0.length().unwrap_or(0));
        }
        self.0.set_message(step);
    }
}

impl Evaluate {
    pub fn run(&self, settings: &Settings) -> Result<ExitCode> {
        let samples = tempfile::tempdir()?;
        let (directory, inputs) = match &self.corpus[..] {
            [] => (samples.path().into(), write_samples(samples.path(), Some(settings.value(&keys::FILES).get()))?),
            paths => (std::env::current_dir()?, paths::list(paths, &[&self.out]).map_err(usage)?),
        };
        let experiment = Experiment { directory, inputs };
        std::fs::create_dir_all(&self.out).map_err(cannot("create", &self.out)).map_err(usage)?;
        let page = self.out.join("index.html");
        Destination::new(Some(&page)).map_err(usage)?;

        let steps = POLICIES.len() * (1 + 2 * settings.value(&keys::SCENARIOS).len())
            + BALANCES.len() * settings.value(&keys::POOLS).len();
        let progress = Progress(log::progress_bar(steps));
        let trial = Trial { expected: experiment.expected_output(), experiment, settings, progress: &progress };
        let evaluation = Evaluation {
            stragglers: trial.beside_a_straggler()?,
            policies: trial.under_injected_load()?,
            plentiful_slots: Slots::MAX,
            ring: measure_ring(settings, &progress)?,
        };
        drop(progress);
        for (name, content) in evaluation.files()? {
            Destination::new(Some(&self.out.join(name)))?.write(|to| to.write_all(content.as_bytes()))?;
        }
        writeln!(io::stdout(), "{}", shown(page))?;
        Ok(ExitCode::SUCCESS)
    }
}

/// The policies' experiments.
struct Trial<'a> {
    experiment: Experiment,
    expected: Vec<u8>,
    settings: &'a Settings,
    progress: &'a Progress,
}

impl Trial<'_> {
    /// Runs the job as often as it is to be repeated. `before` counts the runs before these, for their seeds.
    fn repeat(&self, step: &str, policy: PolicyName, scenario: &Scenario, before: usize) -> Result<Vec<Summary>> {
        self.progress.begin(format!("{policy} {step}"));
        let (seed, mut summaries) = (seed(self.settings), Vec::new());
        for run in before..before + self.settings.value(&keys::REPEATS).get() {
            let Gathered { summary, output, .. } =
                self.experiment.run(policy, scenario, seed.wrapping_add(1000 * run as u64))?;
            ensure!(output == self.expected, "{policy} {step} gave a wrong ranking; did the texts change meanwhile?");
            summaries.push(*summary);
        }
        self.progress.0.inc(1);
        Ok(summaries)
    }

    fn method(&self, load: &str) -> String {
        let (files, repeats) = (self.experiment.inputs.len(), self.settings.value(&keys::REPEATS));
        format!(
            "{files} files, one thread a node, {repeats} repeats, on {} cores. {load} Every run's ranking was checked \
             against a direct count.",
            cores()
        )
    }

    fn beside_a_straggler(&self) -> Result<Measured<StragglerRun>> {
        let (quick, mut runs) = (self.settings.value(&keys::TASK_TIME), Vec::new());
        let times = SLOWNESS.map(|slowness| quick * slowness);
        let tasks_a_second: f64 = times.iter().map(|time| 1.0 / time.as_secs_f64()).sum();
        // The sort comes after all the maps.
        let ideal_seconds = self.experiment.inputs.len() as f64 / tasks_a_second + quick.as_secs_f64();
        for policy in POLICIES {
            let summaries =
                self.repeat("beside a silent straggler", policy, &Scenario::of_task_times(&times), runs.len())?;
            for (repeat, summary) in (1..).zip(summaries) {
                let seconds = summary.status.elapsed.as_secs_f64();
                runs.push(StragglerRun { policy: policy.to_string(), repeat, seconds, ideal_seconds });
            }
        }
        let [slow, quick, ..] = times.map(humantime::format_duration);
        Ok(Measured {
            runs,
            method: self.method(&format!("A task holds its thread for {quick}, and on one node for {slow}.")),
        })
    }

    fn under_injected_load(&self) -> Result<Measured<PolicyRun>> {
        let delay = self.settings.chosen(&keys::DELAY).unwrap_or(Duration::from_millis(100));
        let (few, mut runs) = (self.settings.value(&keys::FEW_SLOTS).get(), Vec::new());
        for (slots, mode) in [(Slots::MAX, "delays overlap"), (few, "few slots")] {
            for loads in self.settings.value(&keys::SCENARIOS) {
                let probabilities = Vec::from_iter(loads.iter().map(ToString::to_string)).join(" ");
                let scenario = Scenario::of_delays(&loads, delay, Slots::clamped(slots));
                for policy in POLICIES {
                    let summaries =
                        self.repeat(&format!("on {probabilities}, {mode}"), policy, &scenario, runs.len())?;
                    runs.extend((1..).zip(summaries).map(|(repeat, Summary { status, nodes, .. })| PolicyRun {
                        probabilities: probabilities.clone(),
                        slots,
                        policy: policy.to_string(),
                        repeat,
                        seconds: status.elapsed.as_secs_f64(),
                        attempts_per_task: nodes.iter().map(|node| node.attempts).sum::<u64>() as f64
                            / (status.files + 1) as f64,
                        rejections: nodes.iter().map(|node| node.rejected).sum(),
                    }));
                }
            }
        }
        let delay = humantime::format_duration(delay);
        let load = format!(
            "Each node delays a task by {delay}, with the probability that is its load. Few slots means {few} a node."
        );
        Ok(Measured { runs, method: self.method(&load) })
    }
}

fn measure_ring(settings: &Settings, progress: &Progress) -> Result<Measured<evaluation::RingRun>> {
    let (repeats, seed) = (settings.value(&keys::REPEATS).get(), seed(settings));
    let nodes = settings.get(&keys::NODES).unwrap_or(Bounded::clamped(2));
    let rounds = settings.get(&keys::ROUNDS).unwrap_or(Bounded::clamped(4));
    let difficulty =
        settings.chosen(&keys::DIFFICULTY).map_or_else(|| Difficulty::try_from(15), Ok).map_err(|why| anyhow!(why))?;
    let mut runs = Vec::new();
    for (threads, (balance, name)) in
        settings.value(&keys::POOLS).into_iter().flat_map(|threads| BALANCES.map(|balance| (threads, balance)))
    {
        progress.begin(format!("the ring with pools of {threads}, balance {name}"));
        for repeat in 1..=repeats {
            // Every pool and balance meets the same tasks.
            let seed = seed.wrapping_add(1000 * repeat as u64);
            let (table, _) =
                LocalRing::start(RingRun { nodes, threads, rounds, difficulty, balance, seed, slowed_by: None })?
                    .finish()?;
            let (tasks, seconds) = (table.completed(), table.elapsed.as_secs_f64());
            let mean = tasks as f64 / nodes.get() as f64;
            let worst_gap_percent = table
                .rows
                .iter()
                .map(|(_, row)| 100.0 * (row.completed as f64 - mean).abs() / mean)
                .fold(0.0, f64::max);
            let tasks_per_second = tasks as f64 / seconds;
            runs.push(evaluation::RingRun {
                threads: threads.get(),
                balance: name.into(),
                repeat,
                tasks,
                seconds,
                tasks_per_second,
                worst_gap_percent,
            });
        }
        progress.0.inc(1);
    }
    let method = format!(
        "{nodes} nodes, {rounds} rounds, difficulty {}, {repeats} repeats. All nodes share this machine's {} cores, so more threads \
         than that cannot help. Every mined line was verified.",
        difficulty.bits(),
        cores()
    );
    Ok(Measured { runs, method })
}
