//! What the dashboard shows, and how it gets each view's facts.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use actix::Addr;
use maud::Markup;
use tokio::sync::watch;

use super::access::Access;
use super::lines::{Line, Trouble, Watched};
use super::log::Log;
use super::route::{JobAt, Route};
use super::scores::Ranking;
use super::views::{self, Controls};
use crate::actors::Runtime;
use crate::actors::client::ServerHandle;
use crate::actors::link::Callee;
use crate::actors::mending::mend_inputs;
use crate::actors::registry::{Look, RegistryActor};
use crate::messages::mapreduce::{Changes, ClientToServer, JobDetail, JobId, Listing, Overview};
use crate::report::timeline::{Canvas, Timeline};
use crate::ring::registry::Picture;

/// Longer than a client takes to find that nobody is listening.
const ANSWER_WITHIN: Duration = Duration::from_secs(3);
/// After this the page says that the job is being loaded.
const DETAIL_WITHIN: Duration = Duration::from_millis(400);
/// A retry may have files to upload.
const ACTION_WITHIN: Duration = Duration::from_secs(3600);

/// A server to watch.
pub struct Source {
    pub server: Callee<ClientToServer>,
    /// Whether anyone would get a retried job's result.
    pub retries: bool,
}

#[derive(Default)]
pub struct Subject {
    /// With several, the page compares them.
    pub sources: Vec<Source>,
    /// The first source's one job, if that is all that it will ever have.
    pub job: Option<JobId>,
    pub has_ring: bool,
    /// Hears when the page asks for the demo to run again.
    pub replay: Option<mpsc::SyncSender<()>>,
}

struct Cluster {
    line: Line,
    retries: bool,
    jobs: Watched<(Line, Arc<Ranking>)>,
}

pub struct Site {
    pub access: Access,
    clusters: Vec<Cluster>,
    job: Option<JobId>,
    has_ring: bool,
    replay: Option<mpsc::SyncSender<()>>,
    pub ring: watch::Sender<Option<Addr<RegistryActor>>>,
    /// When the latest view that has been served was asked for.
    pub last_look: watch::Sender<Option<Instant>>,
}

impl Site {
    pub fn new(Subject { sources, job, has_ring, replay }: Subject, access: Access, runtime: &Arc<Runtime>) -> Self {
        let cluster = |Source { server, retries }| Cluster {
            line: Line::new(runtime.clone(), server),
            retries,
            jobs: Watched::new(),
        };
        let (clusters, (ring, last_look)) = (sources.into_iter().map(cluster).collect(), Default::default());
        Self { access, clusters, job, has_ring, replay, ring, last_look }
    }

    /// The views that the page always has links to.
    pub fn tabs(&self) -> Vec<(&'static str, Route)> {
        let job = self.job.map(|job| ("Job", JobAt { cluster: 0, job }.page()));
        let clusters = match self.clusters.len() {
            0 => None,
            1 => Some(("Cluster", Route::cluster(0))),
            _ => Some(("Policies", Route::Policies)),
        };
        job.into_iter().chain(clusters).chain(self.has_ring.then_some(("Ring", Route::Ring))).collect()
    }

    pub fn can_replay(&self) -> bool {
        self.replay.is_some()
    }

    pub fn drop_idle_lines(&self) {
        for cluster in &self.clusters {
            cluster.jobs.drop_idle();
        }
    }

    fn cluster(&self, cluster: usize) -> Result<&Cluster, Trouble> {
        self.clusters.get(cluster).ok_or_else(|| Trouble::Refused("there is no such cluster".into()))
    }

    /// The demo's front page follows the show.
    pub fn resolve(&self, route: Route) -> Route {
        match route {
            Route::Home if self.ring.borrow().is_some() => Route::Ring,
            Route::Home => self.tabs().first().map_or(Route::Ring, |&(_, first)| first),
            route => route,
        }
    }

    /// `width` is the room that the page has, in pixels.
    pub async fn view(&self, route: Route, width: u32) -> Result<Markup, Trouble> {
        match route {
            Route::Home | Route::Ring => Ok(views::ring(self.picture().await.as_ref(), width)),
            Route::Policies => self.policies(width).await,
            Route::Cluster { cluster, first_node } => {
                Ok(views::cluster(&self.overview(cluster).await?, cluster, first_node))
            }
            Route::Job(at, listing) => match self.job(at, listing, width).await {
                // An ended job is read from the journal, which takes a moment if it is large.
                Err(Trouble::Slow) => {
                    let status = self.overview(at.cluster).await?.jobs.into_iter().find(|job| job.id == at.job);
                    Ok(views::loading(at, status.as_ref()))
                }
                view => view,
            },
        }
    }

    pub async fn overviews(&self) -> Vec<Result<Overview, Trouble>> {
        futures_util::future::join_all((0..self.clusters.len()).map(|cluster| self.overview(cluster))).await
    }

    async fn overview(&self, cluster: usize) -> Result<Overview, Trouble> {
        self.cluster(cluster)?.line.ask(ANSWER_WITHIN, |server| Ok(server.overview()?)).await
    }

    pub async fn picture(&self) -> Option<Picture> {
        let registry = self.ring.borrow().clone()?;
        registry.send(Look).await.ok()
    }

    fn line_of(&self, at: JobAt) -> Result<(Line, Arc<Ranking>), Trouble> {
        let cluster = self.cluster(at.cluster)?;
        Ok(cluster.jobs.get(at.job, || (cluster.line.another(), Arc::default())))
    }

    async fn job(&self, at: JobAt, listing: Listing, width: u32) -> Result<Markup, Trouble> {
        let ((line, ranking), retries) = (self.line_of(at)?, self.cluster(at.cluster)?.retries);
        if let Listing::One(task) = listing {
            let view = move |server: &ServerHandle| {
                let log = Log::read(server, at.job, task)?;
                Ok(views::task(at, &server.watch(at.job, listing)?, &log))
            };
            return line.ask(DETAIL_WITHIN, view).await;
        }
        let draw = move |server: &ServerHandle| {
            let detail = server.watch(at.job, listing)?;
            let timeline = draw_timeline(server, at, &detail, views::canvas(width, 1))?;
            Ok((detail, timeline))
        };
        let (detail, timeline) = line.ask(DETAIL_WITHIN, draw).await?;
        let scores = ranking.scores(&detail.status, &line);
        let scores = scores.as_ref().map(|scores| views::ranking(scores.get(), width));
        Ok(views::job(at, &detail, listing, Controls { retries }, timeline, scores))
    }

    async fn policies(&self, width: u32) -> Result<Markup, Trouble> {
        let overviews = self.overviews().await.into_iter().collect::<Result<Vec<_>, _>>()?;
        let longest = overviews.iter().filter_map(|overview| overview.jobs.first()).map(|job| job.elapsed).max();
        let canvas =
            Canvas { until: longest.unwrap_or_default().as_secs_f32(), ..views::canvas(width, overviews.len()) };
        let mut columns = Vec::new();
        for (cluster, overview) in overviews.into_iter().enumerate() {
            let Some(job) = overview.jobs.first().map(|job| job.id) else { continue };
            let at = JobAt { cluster, job };
            let column = move |server: &ServerHandle| {
                let detail = server.watch(job, Listing::Notable)?;
                Ok(views::policy(at, &overview.policy, &detail, draw_timeline(server, at, &detail, canvas)?))
            };
            columns.push(self.line_of(at)?.0.ask(ANSWER_WITHIN, column).await?);
        }
        Ok(views::policies(&columns))
    }

    pub async fn cancel(&self, at: JobAt) -> Result<(), Trouble> {
        let cancel = move |server: &ServerHandle| Ok(server.cancel(at.job).map(drop)?);
        self.cluster(at.cluster)?.line.another().ask(ACTION_WITHIN, cancel).await
    }

    /// As `retry --detach` does, with no change to what the job runs.
    pub async fn retry(&self, at: JobAt) -> Result<(), Trouble> {
        let cluster = self.cluster(at.cluster)?;
        if !cluster.retries {
            return Err(Trouble::Refused("this job cannot be retried from the page; run it again".into()));
        }
        let retry = move |server: &ServerHandle| {
            let mended = mend_inputs(server, at.job)?;
            Ok(server.retry(at.job, Changes { mended, ..Changes::default() })?)
        };
        cluster.line.another().ask(ACTION_WITHIN, retry).await
    }

    pub fn replay(&self) -> Result<(), Trouble> {
        let asked = self.replay.as_ref().and_then(|replay| replay.try_send(()).ok());
        asked.ok_or_else(|| Trouble::Refused("the demo can run again once it has finished".into()))
    }
}

fn draw_timeline(server: &ServerHandle, at: JobAt, detail: &JobDetail, canvas: Canvas) -> Result<Markup, Trouble> {
    let timeline = Timeline::new(&detail.status, &detail.nodes, [&detail.traces, &detail.live], canvas);
    Ok(views::timeline(at, &timeline, &server.names(at.job, &timeline.tasks())?))
}
