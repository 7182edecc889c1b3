//! `demo`: both systems, as actors in this process, on built-in data. With `--dashboard` they go slowly enough to watch.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;

use super::common::seed;
use super::dashboard::{Opening, say_that_it_stays};
use super::registry::print_table;
use crate::dashboard::{Dashboard, Source, Subject};
use crate::local::{Experiment, Gathered, LocalCluster, LocalRing, POLICIES, RingRun, Scenario, write_samples};
use crate::mapreduce::server::PolicyName;
use crate::messages::Bounded;
use crate::report::{Format, ranking, status};
use crate::settings::Settings;
use crate::settings::keys::{self, Setting};
use crate::work::process::signals::{self, ENDINGS};
use crate::work::sentiment::Record;

pub const SETTINGS: &[&dyn Setting] = &[
    &keys::POLICY,
    &keys::DELAY,
    &keys::NODES,
    &keys::THREADS,
    &keys::ROUNDS,
    &keys::DIFFICULTY,
    &keys::BALANCE,
    &keys::DASHBOARD,
    &keys::DASHBOARD_LISTEN,
    &keys::METRICS_TOKEN,
];

/// The specification's cluster.
const PROBABILITIES: &str = "0.8, 0.6, 0.5, 0.2";

/// For a demo that is watched: its job, and what a task of each system takes.
const FILES: usize = 48;
const SLOTS: usize = 4;
const TASK_TIME: Duration = Duration::from_millis(450);
const MINING_TIME: Duration = Duration::from_millis(12);
/// The time to take in one system's end.
const INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum System {
    Sentiment,
    Ring,
}

#[derive(clap::Args)]
pub struct Demo {
    /// Which system to show [default: both]
    system: Option<System>,
}

impl Demo {
    pub fn run(&self, settings: &Settings) -> Result<ExitCode> {
        let (opening, folder) = (Opening::if_wanted(settings)?, tempfile::tempdir()?);
        let has_ring = self.system != Some(System::Sentiment);
        let clusters =
            (self.system != Some(System::Ring)).then(|| Clusters::start(settings, folder.path(), opening.is_some()));
        let clusters = clusters.transpose()?;
        let Some(opening) = opening else {
            return show(clusters.as_ref(), has_ring, settings, None).map(|_| ExitCode::SUCCESS);
        };

        let folder = folder.path().to_owned();
        signals::on(&ENDINGS, move |signal| {
            let _ = std::fs::remove_dir_all(&folder);
            signals::die_later_by(signal);
            signals::die_if_due();
        })?;
        let all = clusters.iter().flat_map(|it| &it.by_policy);
        let sources = all.map(|(_, cluster)| Source { server: cluster.callee.clone(), retries: false }).collect();
        let (replay, replays) = mpsc::sync_channel(0);
        let dashboard = opening.serve(Subject { sources, job: None, has_ring, replay: Some(replay) })?;
        loop {
            let _ring = show(clusters.as_ref(), has_ring, settings, Some(&dashboard))?;
            say_that_it_stays();
            replays.recv()?;
            dashboard.show_ring(None);
        }
    }
}

/// Returns the ring, which the dashboard can show for as long as it is kept.
fn show(
    clusters: Option<&Clusters>,
    has_ring: bool,
    settings: &Settings,
    dashboard: Option<&Dashboard>,
) -> Result<Option<LocalRing>> {
    if let Some(clusters) = clusters {
        clusters.compare()?;
        if has_ring {
            writeln!(io::stdout())?;
            std::thread::sleep(if dashboard.is_some() { INTERVAL } else { Duration::ZERO });
        }
    }
    has_ring.then(|| show_ring(settings, dashboard)).transpose()
}

struct Clusters {
    experiment: Experiment,
    delay: Duration,
    by_policy: Vec<(PolicyName, LocalCluster)>,
}

impl Clusters {
    fn start(settings: &Settings, folder: &Path, is_watched: bool) -> Result<Self> {
        let experiment =
            Experiment { directory: folder.into(), inputs: write_samples(folder, is_watched.then_some(FILES))? };
        let delay = settings.chosen(&keys::DELAY).unwrap_or(Duration::from_millis(if is_watched { 3000 } else { 500 }));
        let probabilities = keys::SCENARIOS.parse(PROBABILITIES).map_err(anyhow::Error::msg)?.concat();
        let mut scenario = Scenario::of_delays(&probabilities, delay, settings.value(&keys::SLOTS));
        if is_watched {
            scenario.slots = Bounded::clamped(SLOTS);
            for load in &mut scenario.loads {
                load.task_time = TASK_TIME;
            }
        }
        let (seed, mut by_policy) = (seed(settings), Vec::new());
        for policy in settings.chosen(&keys::POLICY).map_or(POLICIES.to_vec(), |policy| vec![policy]) {
            let mut setup = scenario.setup(policy, seed, folder);
            setup.server.retention.jobs = 1;
            by_policy.push((policy, LocalCluster::start(setup)?));
        }
        Ok(Self { experiment, delay, by_policy })
    }

    /// Runs the job under all the policies at once.
    fn compare(&self) -> Result<()> {
        let (texts, delay) = (self.experiment.inputs.len(), humantime::format_duration(self.delay));
        tracing::info!(
            "Ranking {texts} texts on four compute nodes, which delay tasks by {delay} with probabilities {PROBABILITIES}."
        );
        let jobs = Vec::from_iter(self.by_policy.iter().map(|(_, cluster)| self.experiment.submit_to(cluster)));
        let (mut out, mut runs) = (io::stdout(), Vec::new());
        for ((policy, cluster), job) in self.by_policy.iter().zip(jobs) {
            let Gathered { summary, output, .. } = cluster.gather(job)?;
            if runs.is_empty() {
                ranking::begin(&mut out, Format::Table, Record::read_all(&output[..]))?;
                writeln!(out)?;
            }
            runs.push((policy.to_string(), summary.status.elapsed.as_secs_f64(), summary.nodes));
        }
        Ok(status::write_comparison(&mut out, &runs)?)
    }
}

fn show_ring(settings: &Settings, dashboard: Option<&Dashboard>) -> Result<LocalRing> {
    let run = RingRun {
        nodes: settings.get(&keys::NODES).unwrap_or(Bounded::clamped(if dashboard.is_some() { 6 } else { 4 })),
        threads: settings.get(&keys::THREADS).unwrap_or(Bounded::clamped(2)),
        rounds: settings.get(&keys::ROUNDS).unwrap_or(Bounded::clamped(5)),
        difficulty: settings.chosen(&keys::DIFFICULTY).map_or_else(|| 14.try_into(), Ok).map_err(anyhow::Error::msg)?,
        balance: settings.value(&keys::BALANCE),
        seed: seed(settings),
        slowed_by: dashboard.map(|_| MINING_TIME),
    };
    let RingRun { nodes, threads, rounds, difficulty, .. } = run;
    tracing::info!(
        "Mining {rounds} rounds at difficulty {} on a ring of {nodes} nodes, each with {threads} threads.",
        difficulty.bits()
    );
    let ring = LocalRing::start(run)?;
    if let Some(dashboard) = dashboard {
        dashboard.show_ring(Some(ring.registry.clone()));
        // About half-way, since a node generates 500 tasks a round on average.
        ring.lose_a_node(MINING_TIME * 500 * rounds.get() as u32 / threads.get() as u32 / 2);
    }
    let (table, first) = ring.finish()?;
    print_table(&table)?;
    tracing::info!("every line was verified; the first is {first}");
    Ok(ring)
}
