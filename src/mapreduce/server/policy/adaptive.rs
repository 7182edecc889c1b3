//! The default policy.
//!
//! - **Bind late.** A node gets an assignment for each idle thread, and a few more to queue if
//!   assignments are short. Everything else stays here, for whichever node frees up first.
//! - **But not too late for a node that fetches its files.** While there is plenty of work it gets the next
//!   tasks early, so that their files travel while its threads are busy.
//! - **Large files first,** so that the job does not end with one thread on a large file.
//! - **Size by cost.** Cheap tasks go many to an assignment, and fewer as the job nears its end.
//! - **Back up stragglers,** on the nodes that have been doing best. A task straggles if its node
//!   reports it held off the pool, or if it takes far longer than its size predicts.
//! - **Ration a node that stalls.** A stalled task holds no thread, so such a node always looks idle.
//!   It gets fresh tasks only in proportion to how many it starts promptly.
//! - **Keep the end of a job from a slow node,** once the others would finish all that is left before it finished one.
//! - **Hold a node** for a task that needs more than one thread, so that smaller ones do not starve it.
//!
//! It never learns a node's load probability, or how long a stalled task will stay so.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use foldhash::HashMap;

use super::cost::{Cost, weight};
use super::holds::{Filler, Holds};
use super::interface::{Measurement, News, Placement, Policy, Standing};
use super::records::{Capacity, Record, Records};
use crate::machine::LinkId;
use crate::mapreduce::server::attempts::Attempt;
use crate::mapreduce::server::cluster::Cluster;
use crate::mapreduce::server::job::{Job, Manner};
use crate::mapreduce::server::nodes::{Node, Requirement};
use crate::mapreduce::server::queue::{Demand, Reason};
use crate::mapreduce::server::stage::{Stage, StageKind};
use crate::messages::Time;
use crate::messages::mapreduce::{JobId, Repeats, Terms};

/// In seconds, as are those below. Long enough to dwarf an assignment's overhead, and short enough to
/// share out evenly.
const ASSIGNMENT: std::ops::RangeInclusive<f64> = 0.0005..=0.02;
/// For longer assignments, a round trip to the server is too small a loss to queue them at a node.
const SHORT: f64 = 0.1;
/// Tasks this quick that cannot share an assignment are queued deeper, to share packets instead.
const TINY: f64 = 0.005;
/// While this many of them are left for each thread, a deep queue cannot leave one node working alone.
const PLENTY: usize = 64;
/// How long an assignment waits at a node for a thread, unless it was sent early for the sake of its files.
const RETURN_AFTER: Duration = Duration::from_millis(200);
/// Fetching may take this long, and this long for each byte, before an attempt is overdue.
const FETCH: f64 = 1.0;
const FETCHED_BYTE: f64 = 100e-9;
/// An attempt is overdue after this many times its expected time, plus the slack.
const OVERDUE: f64 = 3.0;
const SLACK: f64 = 0.3;
/// Guesses for what has not been measured: any task, each byte of it, and the sort for each map task.
const UNKNOWN_TASK: f64 = 0.5;
const UNKNOWN_BYTE: f64 = 10e-9;
const SORT: f64 = 10e-6;
/// Below this many times a typical node's time, a node's slowness may be chance.
const SLOW: f64 = 2.0;
/// A backup on a node that hardly ever starts promptly is not worth its messages.
const HOPELESS: f64 = 0.03;

#[derive(Default)]
pub struct Adaptive {
    nodes: Records,
    jobs: BTreeMap<JobId, JobState>,
    holds: Holds,
    /// What needier jobs have gone without, in this round.
    wanted: Vec<Requirement>,
}

#[derive(Default)]
struct JobState {
    cost: Cost,
    fresh: usize,
    fresh_by_node: HashMap<LinkId, usize>,
    /// The nodes that lack its files.
    fetchers: BTreeSet<LinkId>,
    /// When it began, or a node that is not rationed last finished something of it.
    last_progress: Option<Time>,
}

/// One queue of one job, looking for a node.
struct Search<'a> {
    job: &'a Job,
    state: &'a JobState,
    demand: &'a Demand,
    /// The first task's.
    weight: f64,
    expected_seconds: Option<f64>,
    /// The least room that it can use on a node that has its files.
    least_in_place: Capacity,
    /// The same on any node. One that fetches its files gets its tasks earlier.
    least: Capacity,
    claim: usize,
    cluster: Cluster<'a>,
}

impl Adaptive {
    fn choose_node<'a>(&'a self, search: &Search<'a>) -> Option<(LinkId, &'a Node, &'a Record)> {
        let takers = search.job.takers(search.cluster.nodes);
        let &Search { expected_seconds, least_in_place, least, state: JobState { fetchers, .. }, .. } = search;
        let filler =
            Filler { job: search.job.id(), needs: takers.requirement().needs, claim: search.claim, expected_seconds };
        self.nodes.with_room(takers.requirement(), least).find_map(|(id, capacity, record)| {
            let node = search.cluster.nodes.get(id)?;
            if !fetchers.contains(&id)
                && (capacity > least_in_place || !(takers.requirement().is_plain() || node.has_room_for(filler.needs)))
            {
                return None;
            }
            // Keeping all its threads fed would shut out a needier job that waits for an idle one.
            let is_wanted = node.busy() >= node.threads && self.wanted.iter().any(|&wanted| node.offer.meets(wanted));
            let has_room = !is_wanted
                && free_slots(search, node, record) > 0
                && self.holds.allow(id, node, &filler, search.cluster.now);
            let suits = has_room
                && search.demand.admits(id)
                && takers.takes(id, node)
                && self.deserves(search, id, node, record);
            suits.then_some((id, node, record))
        })
    }

    fn deserves(&self, search: &Search, id: LinkId, node: &Node, record: &Record) -> bool {
        let (promptness, mean) = (record.promptness(), self.nodes.mean_promptness());
        let has_had_its_share = || {
            let share = node.threads as f64 / search.cluster.nodes.threads() as f64 * promptness / mean;
            search.state.fresh_by_node.get(&id).copied().unwrap_or(0) as f64 > share * search.state.fresh as f64
        };
        let is_best_left_out = match search.demand.reason {
            Reason::Again | Reason::Overdue => false,
            Reason::Stalled if promptness < HOPELESS => return false,
            Reason::Stalled => promptness < 0.75 * mean,
            Reason::Fresh => (self.is_rationed(record) && has_had_its_share()) || would_end_last(search, node, record),
        };
        !is_best_left_out || is_last_resort(search)
    }

    fn is_rationed(&self, record: &Record) -> bool {
        let mean = self.nodes.mean_promptness();
        mean >= HOPELESS && record.promptness() < (0.9 * mean).min(0.5)
    }

    fn placement(&self, search: &Search) -> Option<Placement> {
        let (id, node, record) = self.choose_node(search)?;
        let (stage, cost) = (search.job.stage(), &search.state.cost);
        let most_tasks = match search.demand.reason {
            _ if !stage.rules.batches => 1,
            // One task of an overdue assignment may be what is holding up the rest.
            Reason::Overdue => 1,
            _ if self.is_rationed(record) => cost.most_tasks().div_ceil(4).min(free_slots(search, node, record)),
            _ => cost.most_tasks().min(free_slots(search, node, record)),
        };
        let work_left = cost.expect(search.weight * stage.undecided() as f64).unwrap_or(0.0);
        let share = work_left / (4 * search.cluster.nodes.threads()) as f64;
        let most_weight = cost.weight_in(share.clamp(*ASSIGNMENT.start(), *ASSIGNMENT.end()) / record.slowness);
        let mut wait = RETURN_AFTER;
        if search.state.fetchers.contains(&id) {
            let early_by = Duration::try_from_secs_f64(OVERDUE * search.expected_seconds.unwrap_or(UNKNOWN_TASK));
            wait = wait.saturating_add(early_by.unwrap_or(Duration::MAX));
        }
        let terms = Terms::Returnable(wait);
        // A job with other needs must go on to ask for holds.
        let requirement = search.job.nodes().requirement();
        let takes_last_room =
            requirement.is_plain() && node.busy() + 1 == node.threads && self.nodes.has_one_idle(requirement);
        Some(Placement { node: id, demand: search.demand.clone(), terms, most_tasks, most_weight, takes_last_room })
    }

    /// For the first of a job's queues that some node will serve.
    fn first_placement(&mut self, job: &mut Job, claim: usize, cluster: Cluster) -> Option<Placement> {
        let mut previous = None;
        while let Some(demand) = job.stage().queues().after(previous.as_ref()) {
            if let Some(first) = job.peek(&demand, cluster) {
                let (state, weight) = (self.jobs.get(&job.id())?, weight(job.size(first)));
                let expected_seconds = state.cost.expect(weight);
                let least = |fetches| least_capacity(job.stage(), &demand, expected_seconds, fetches, cluster);
                let least_in_place = least(false);
                let least = if state.fetchers.is_empty() { least_in_place } else { least(true) };
                self.nodes.watch(job.nodes().requirement(), least);
                let search = Search {
                    job,
                    state,
                    demand: &demand,
                    weight,
                    expected_seconds,
                    least_in_place,
                    least,
                    claim,
                    cluster,
                };
                if let Some(placement) = self.placement(&search) {
                    return Some(placement);
                }
            }
            previous = Some(demand);
        }
        None
    }

    fn want(&mut self, requirement: Requirement) {
        if !self.wanted.contains(&requirement) {
            self.wanted.push(requirement);
        }
    }

    fn on_finished(&mut self, job: JobId, node: LinkId, prompt: usize, measured: Option<Measurement>, now: Time) {
        let is_rationed = self.nodes.get(node).is_some_and(|record| self.is_rationed(record));
        let state = self.jobs.entry(job).or_default();
        if !is_rationed {
            state.last_progress = Some(now);
        }
        let expected = measured.and_then(|it| state.cost.expect(it.weight)).filter(|&seconds| seconds > 0.0);
        self.nodes.update(node, |record| {
            record.is_stuck = false;
            record.observe_tasks(prompt, true);
            if let Some((measured, expected)) = measured.zip(expected) {
                record.observe_slowness(measured.took.as_secs_f64() / expected);
            }
        });
        if let Some(Measurement { tasks, weight, took }) = measured {
            state.cost.observe(tasks, weight, took);
        }
    }
}

/// The better nodes may all be hung, or not take this job.
fn is_last_resort(search: &Search) -> bool {
    let waited = search.state.last_progress.map_or(Duration::ZERO, |then| search.cluster.now - then);
    waited.as_secs_f64() > SHORT + 2.0 * search.expected_seconds.unwrap_or(UNKNOWN_TASK)
}

/// Times here are in tasks of a typical thread's.
fn would_end_last(search: &Search, node: &Node, record: &Record) -> bool {
    let (stage, slowness) = (search.job.stage(), record.least_slowness());
    let others_are_at_it = stage.running() > node.held;
    let all_that_is_left = stage.undecided() as f64 * search.job.nodes().requirement().needs.cpus as f64
        / search.cluster.nodes.threads() as f64;
    slowness > SLOW && others_are_at_it && (1 + node.busy() / node.threads) as f64 * slowness > all_that_is_left + 1.0
}

fn least_capacity(
    stage: &Stage,
    demand: &Demand,
    expected_seconds: Option<f64>,
    fetches: bool,
    cluster: Cluster,
) -> Capacity {
    if !stage.rules.queues || stage.kind == StageKind::Reduce || demand.reason == Reason::Overdue {
        return Capacity::IdleThread;
    }
    let rounds = (stage.undecided() - stage.running()) / cluster.nodes.threads().max(1);
    match expected_seconds {
        Some(seconds) if (fetches || rounds >= PLENTY) && seconds < TINY && !stage.rules.batches => Capacity::Pipeline,
        Some(seconds) if fetches && seconds < 2.0 * SHORT && rounds >= 2 => Capacity::LongQueue,
        Some(seconds) if seconds < TINY && !stage.rules.batches => Capacity::LongQueue,
        Some(seconds) if seconds < SHORT || (fetches && seconds < 2.0 * SHORT) => Capacity::ShortQueue,
        _ if fetches && rounds >= 1 => Capacity::ShortQueue,
        _ => Capacity::IdleThread,
    }
}

/// On a node that stalls tasks, the last slot is kept for backups: stalled tasks in every slot would
/// leave no way to get any of them moving.
fn free_slots(search: &Search, node: &Node, record: &Record) -> usize {
    let has_backups = search.job.stage().rules.repeats != Repeats::Avoided;
    let keeps_one = has_backups && (HOPELESS..1.0).contains(&record.promptness()) && node.slots > 1;
    node.slots.saturating_sub(node.held + usize::from(keeps_one && !search.demand.is_backup()))
}

impl Policy for Adaptive {
    fn manner(&self) -> Manner {
        Manner { backups: true, largest_first: true, file_for_each_task: false, notes_starts: false }
    }

    fn on_node(&mut self, id: LinkId, node: Option<&Node>) {
        match node {
            Some(node) => self.nodes.set_load(id, node),
            None => {
                self.nodes.remove(id);
                self.holds.release(id);
            }
        }
    }

    fn on_news(&mut self, job: JobId, node: LinkId, news: News, now: Time) {
        match news {
            News::Assigned { tasks, are_fresh: true } => {
                let state = self.jobs.entry(job).or_default();
                state.fresh += tasks;
                *state.fresh_by_node.entry(node).or_default() += tasks;
            }
            News::Assigned { .. } | News::Rejected => {}
            News::Fetches => drop(self.jobs.entry(job).or_default().fetchers.insert(node)),
            News::Returned => self.nodes.update(node, |record| record.is_stuck = true),
            News::Stalled { tasks } => self.nodes.update(node, |record| record.observe_tasks(tasks, false)),
            News::Finished { prompt, measured } => self.on_finished(job, node, prompt, measured, now),
        }
    }

    fn on_job_ended(&mut self, job: JobId) {
        self.jobs.remove(&job);
        self.holds.on_job_ended(job);
    }

    fn on_requirement_gone(&mut self, requirement: Requirement) {
        self.nodes.forget(requirement);
    }

    fn begin_round(&mut self) {
        self.wanted.clear();
    }

    fn place(&mut self, job: &mut Job, Standing { claim, .. }: Standing, cluster: Cluster) -> Option<Placement> {
        let requirement = job.nodes().requirement();
        self.jobs.entry(job.id()).or_default().last_progress.get_or_insert(cluster.now);
        let (placement, waiting) =
            (self.first_placement(job, claim, cluster), job.stage().undecided() - job.stage().running());
        match &placement {
            Some(placement) => {
                self.holds.on_placed(job.id(), claim, placement.node, waiting.saturating_sub(1), cluster.now);
                if placement.takes_last_room && waiting > 1 {
                    self.want(requirement);
                }
            }
            None if waiting == 0 => {}
            None => {
                self.want(requirement);
                if !requirement.is_plain() {
                    self.holds.ask(job, claim, cluster);
                }
            }
        }
        placement
    }

    /// Fresh tasks are a better use of a thread.
    fn looks_for_overdue(&self, job: &Job) -> bool {
        job.stage().rules.repeats != Repeats::Avoided && !job.stage().queues().has_fresh()
    }

    /// Each further backup of a task gets four times as long, since the task may simply be a long one.
    fn patience(&self, job: &Job, attempt: &Attempt) -> Duration {
        let expected = if attempt.is_reduce {
            SLACK + SORT * job.results().inputs.len() as f64
        } else {
            let weight = attempt.prompt.iter().map(|&task| weight(job.size(task))).sum();
            let measured = self.jobs.get(&job.id()).and_then(|state| state.cost.expect(weight));
            measured.unwrap_or(UNKNOWN_TASK + UNKNOWN_BYTE * weight)
                + if attempt.fetches { FETCH + FETCHED_BYTE * weight } else { 0.0 }
        };
        Duration::try_from_secs_f64((OVERDUE * expected + SLACK) * 4f64.powi(attempt.rivals.min(16) as i32))
            .unwrap_or(Duration::MAX)
    }
}
