//! `/metrics`. No label's value comes from a user, so the number of series is the same for any cluster and any job.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge, Histogram};
use prometheus_client::registry::Registry;

use crate::messages::mapreduce::{AttemptTotals, DURATION_BOUNDS, Flow, JobState, NodeLoad, Overview, Totals};
use crate::ring::registry::Picture;
use crate::work::Resources;

/// A metric's name, type and help; its label, if it has one; and its value for each value of that.
type Metric = (&'static str, MetricType, &'static str, Option<&'static str>, Vec<(&'static str, u64)>);

/// Nothing for a server that did not answer.
#[derive(Debug)]
struct Scrape(Vec<Option<Overview>>, Option<Picture>);

pub fn encode(overviews: Vec<Option<Overview>>, ring: Option<Picture>) -> Result<String, fmt::Error> {
    let (mut registry, mut text) = (Registry::with_prefix("evenkeel"), String::new());
    registry.register_collector(Box::new(Scrape(overviews, ring)));
    prometheus_text::encode(&mut text, &registry).map(|()| text)
}

fn plain(name: &'static str, kind: MetricType, help: &'static str, value: u64) -> Metric {
    (name, kind, help, None, vec![("", value)])
}

fn of_cluster(Overview { nodes, jobs, queued, totals, .. }: &Overview) -> Vec<Metric> {
    let Totals { done, failed, attempts, bytes, .. } = *totals;
    let AttemptTotals { delayed, backups, rejected, dropped, .. } = attempts;
    let outcomes =
        vec![("done", attempts.done), ("failed", attempts.failed), ("rejected", rejected), ("stopped", dropped)];
    let flows = [
        ("from_clients", Flow::FromClients),
        ("to_nodes", Flow::ToNodes),
        ("from_nodes", Flow::FromNodes),
        ("to_clients", Flow::ToClients),
    ];
    let flows = flows.map(|(name, flow)| (name, bytes[flow as usize])).into();
    let running = || jobs.iter().filter(|job| job.state == JobState::Running);
    let hindered = running().filter(|job| job.hindrance.is_some()).count() as u64;
    let jobs = vec![("moving", running().count() as u64 - hindered), ("hindered", hindered)];
    let resource = |of: fn(Resources) -> u64| {
        let sum = |which: fn(&NodeLoad) -> Resources| nodes.iter().map(which).map(of).fold(0, u64::saturating_add);
        vec![("offered", sum(|node| node.offered)), ("reserved", sum(|node| node.reserved))]
    };
    vec![
        ("tasks", Counter, "Map tasks that have ended.", Some("outcome"), vec![("done", done), ("failed", failed)]),
        ("attempts", Counter, "Attempts at a task that have ended.", Some("outcome"), outcomes),
        plain("delayed_attempts", Counter, "Attempts that a node held off its threads.", delayed),
        plain("backup_attempts", Counter, "Attempts at a task that already had one.", backups),
        ("moved_bytes", Counter, "Tasks' inputs, outputs and files through the server.", Some("direction"), flows),
        plain("queued_tasks", Gauge, "Tasks that wait for a node.", *queued as u64),
        plain("running_tasks", Gauge, "Tasks that are with a node.", running().map(|job| job.running as u64).sum()),
        ("running_jobs", Gauge, "Jobs that have not ended.", Some("state"), jobs),
        plain("nodes", Gauge, "Compute nodes that are connected.", nodes.len() as u64),
        ("cpus", Gauge, "The nodes' threads.", Some("state"), resource(|it| it.cpus.into())),
        ("memory_bytes", Gauge, "The nodes' memory.", Some("state"), resource(|it| it.memory)),
        ("gpus", Gauge, "The nodes' GPUs.", Some("state"), resource(|it| it.gpus.into())),
    ]
}

fn of_ring(Picture { nodes, seen, .. }: &Picture) -> Vec<Metric> {
    let queued = seen.glimpses.values().map(|it| it.own.saturating_add(it.received)).fold(0, u64::saturating_add);
    vec![
        plain(
            "ring_nodes",
            Gauge,
            "Ring nodes that are connected.",
            nodes.iter().filter(|(_, row)| !row.lost).count() as u64,
        ),
        plain("ring_queued_tasks", Gauge, "Tasks in the ring nodes' queues.", queued),
        plain("ring_mined_tasks", Counter, "Tasks of the rounds that have been reported.", seen.total.mined),
        plain("ring_moved_tasks", Counter, "Those of them that changed owner.", seen.total.given),
    ]
}

/// Each source has the same metrics, in the same order. A cluster's are labelled with its policy.
fn write(encoder: &mut DescriptorEncoder, sources: &[(Option<&str>, Vec<Metric>)]) -> fmt::Result {
    let Some((_, first)) = sources.first() else { return Ok(()) };
    for (index, &(name, kind, help, label, _)) in first.iter().enumerate() {
        let mut family = encoder.encode_descriptor(name, help, None, kind)?;
        for (policy, metrics) in sources {
            for &(variant, value) in &metrics[index].4 {
                let labels = [policy.map(|policy| ("policy", policy)), label.map(|label| (label, variant))];
                let labels = Vec::from_iter(labels.into_iter().flatten());
                let mut series = family.encode_family(&labels)?;
                match kind {
                    Counter => series.encode_counter::<NoLabelSet, _, u64>(&value, None)?,
                    _ => series.encode_gauge(&i64::try_from(value).unwrap_or(i64::MAX))?,
                }
            }
        }
    }
    Ok(())
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let Self(overviews, ring) = self;
        let is_up = overviews.iter().all(Option::is_some);
        write(&mut encoder, &[(None, vec![plain("up", Gauge, "Whether the server answered.", is_up.into())])])?;
        write(&mut encoder, &Vec::from_iter(ring.iter().map(|ring| (None, of_ring(ring)))))?;
        let overviews = Vec::from_iter(overviews.iter().flatten());
        write(&mut encoder, &Vec::from_iter(overviews.iter().map(|it| (Some(&it.policy[..]), of_cluster(it)))))?;
        if overviews.is_empty() {
            return Ok(());
        }
        let mut family =
            encoder.encode_descriptor("task_duration_seconds", "Map tasks' time on a thread.", None, Histogram)?;
        for Overview { policy, totals: Totals { durations, seconds, .. }, .. } in overviews {
            let (labels, buckets) =
                ([("policy", &policy[..])], Vec::from_iter(DURATION_BOUNDS.into_iter().zip(*durations)));
            family.encode_family(&labels)?.encode_histogram::<NoLabelSet>(
                *seconds,
                durations.iter().sum(),
                &buckets,
                None,
            )?;
        }
        Ok(())
    }
}
