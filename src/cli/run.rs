//! `run`: a job on a server, a compute node and a client that are all in this process, and on any `--hosts`.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use super::common::{exit_status, seed, usage, work_dir};
use super::dashboard::{Opening, is_attended, say_that_it_stays};
use super::delivery::{Delivered, Delivery, Owner};
use super::hints::{Hints, Keeping};
use super::job_options::{CheckedJob, JobOptions, Venue};
use super::role_options::{compute_options, storage, this_machine, threads};
use super::{hosts, start};
use crate::actors::client::ServerHandle;
use crate::actors::hosts::Plan;
use crate::dashboard::{Source, Subject};
use crate::local::{LocalCluster, Setup};
use crate::messages::mapreduce::{JobId, JobState};
use crate::net::Host;
use crate::settings::Settings;
use crate::settings::keys::{self, Setting};
use crate::store::host_name;
use crate::store::resume::{Adopter, EarlierRuns, Record};
use crate::store::runs::{self, RunFolder};
use crate::store::thread::Store;
use crate::work::Work;
use crate::work::path::shown;
use crate::work::process::signals::{self, ENDINGS};

pub const SETTINGS: &[&dyn Setting] = &[
    &keys::HOSTS,
    &keys::HOSTS_FILE,
    &keys::SSH,
    &keys::PATIENCE,
    &keys::CACHE_DIR,
    &keys::CACHE_SIZE,
    &keys::SORT_MEMORY,
    &keys::THREADS,
    &keys::TOTAL_MEMORY,
    &keys::GPU_IDS,
    &keys::WORK_DIR,
    &keys::POLICY,
    &keys::LOAD_PROBABILITY,
    &keys::DELAY,
    &keys::SLOTS,
    &keys::DASHBOARD,
    &keys::DASHBOARD_LISTEN,
    &keys::METRICS_TOKEN,
];

#[derive(clap::Args)]
pub struct Run {
    /// Skip the tasks that an earlier run of this command, in this directory, completed on the same input
    #[arg(long)]
    resume: bool,
    /// The same, even if the script or an option has changed since
    #[arg(long)]
    resume_failed: bool,
    #[command(flatten)]
    job: JobOptions,
}

impl Run {
    pub fn run(&self, lists: &[OsString], settings: &Settings) -> Result<ExitCode> {
        let hosts = hosts::read(settings)?;
        // Until they answer, hosts are taken to be like this machine.
        let size = |host: &Host| host.threads.unwrap_or_else(|| threads(settings)).get();
        let threads = || Ok(hosts.iter().map(size).reduce(|a, b| a + b).unwrap_or_else(|| threads(settings).get()));
        let venue = Venue { hints: Hints::for_run(settings), threads: &threads };
        let CheckedJob { mut spec, line, mut tasks, mut delivery, spool: _spool } =
            self.job.check(lists, settings, venue)?;
        let Some(first) = start::first_page(&mut tasks)? else { return Ok(ExitCode::SUCCESS) };
        let (runs_commands, wants_gpus) = (spec.work.runs_commands(), spec.needs.gpus > 0);
        let plan = hosts::plan(&hosts, settings, runs_commands, wants_gpus);
        let plan =
            Some(Plan { patience: Some(settings.value(&keys::PATIENCE)), ..plan }).filter(|it| !it.hosts.is_empty());
        if let Some(line) = line.as_ref().filter(|_| self.job.commands.dry_run) {
            return start::show(line, spec, plan.is_some(), first, tasks);
        }
        let node = match &hosts[..] {
            [] => Some(compute_options(settings, host_name(), true, wants_gpus)),
            hosts => this_machine(hosts, settings, true, wants_gpus),
        };
        if plan.is_some() {
            spec.origin = Some(self.job.source.origin(spec.directory.as_path())?);
        } else if let Some(shortfall) = node.as_ref().and_then(|node| spec.needs.shortfall(node.introduction.offer())) {
            return Err(usage(format!("this machine {shortfall}")));
        }
        let opening = Opening::if_wanted(settings)?;
        let unusable = |error| usage(format!("{error}; choose another --work-dir"));
        let (job, parent) = (JobId::random(), RunFolder::parent(&work_dir(settings)?).map_err(unusable)?);
        let mut setup = Setup::new(settings.value(&keys::POLICY), seed(settings), Vec::from_iter(node), &parent);
        (setup.hosts, setup.storage) = (plan, storage(settings));
        // Keeping every piece's output would take as much disk as the input.
        let is_fleeting = spec.work.is_split() && !(self.resumes() && runs_commands);
        spec.is_fleeting = is_fleeting;
        delivery.server_lands_files = true;
        delivery.hints.keeping = match (runs_commands, is_fleeting) {
            (false, _) => Keeping::Never,
            (true, true) => Keeping::WithResume,
            (true, false) => Keeping::Always,
        };

        // A ranking is quicker to redo than to journal.
        let (directory, mut adopter) = (spec.directory.as_path(), None);
        let record = match (&spec.work, &line) {
            (Work::Command(commands), Some(line)) => Some(Record::new(commands, line, directory)),
            _ => None,
        };
        let earlier = record.as_ref().map(|record| self.find_earlier(&parent, record)).transpose()?;
        let folder = RunFolder::create(&parent, job).map_err(unusable)?;
        if let (Some(record), Some(mut earlier), Some(line)) = (&record, earlier.filter(|_| !is_fleeting), line) {
            let (journal, mut resumption) = (record.begin(&folder).map_err(unusable)?, None);
            earlier.let_others_look();
            setup.server.notes_starts = !earlier.is_empty();
            if self.resumes() && !earlier.is_empty() {
                (adopter, resumption) = Some(Adopter::new(earlier, line, directory.into(), &folder)).unzip();
            } else {
                earlier.prune();
            }
            setup.store = Store::new(Some(journal), resumption);
        }

        let delivered = std::thread::scope(|scope| {
            let cluster = LocalCluster::start(setup)?;
            let source =
                Source { server: cluster.callee.clone(), retries: runs_commands && !is_fleeting && is_attended() };
            let subject = Subject { sources: vec![source], job: Some(job), ..Subject::default() };
            delivery.interrupt_on(&ENDINGS, &cluster.server, job, Owner::Run)?;
            signals::stop_commands_with_us()?;
            start::submit(&cluster.server, job, spec, first, tasks, adopter)?;
            let _ = std::thread::Builder::new().spawn_scoped(scope, || runs::prune(&parent, job));
            let dashboard = opening.map(|opening| opening.serve(subject)).transpose()?;
            let delivered = delivery.deliver(&cluster.server, job, Owner::Run)?;
            match dashboard.filter(|_| !signals::is_ending()) {
                Some(_) if is_attended() => return stay(&cluster.server, job, &delivery, delivered),
                Some(dashboard) => dashboard.await_a_last_look(),
                None => {}
            }
            Ok(delivered)
        });
        self.tidy(folder, &parent, record.as_ref(), is_fleeting, delivered.as_ref().ok().copied());
        Ok(exit_status(delivered? != Delivered::Failed))
    }

    fn resumes(&self) -> bool {
        self.resume || self.resume_failed
    }

    /// Says if this run could have resumed, and refuses if it should not.
    fn find_earlier(&self, parent: &Path, record: &Record) -> Result<EarlierRuns> {
        let on_wait = |job| tracing::warn!("waiting for job {job}, which is another run of this command, to end");
        let earlier = EarlierRuns::find(parent, record, self.resumes().then_some(&on_wait));
        let (done, changed) = earlier.survey(record);
        if self.resume && !self.resume_failed && !changed.is_empty() {
            return Err(usage(format!(
                "{} changed since an earlier run completed {done} tasks; give --resume-failed to keep their \
                 results and run the others, or neither option to run them all",
                changed.join(" and ")
            )));
        }
        if !self.resumes() && done > 0 {
            let option = if changed.is_empty() { "--resume" } else { "--resume-failed" };
            tracing::info!(
                "an earlier run of this command completed {done} tasks; {option} would have skipped any that are the same"
            );
        }
        Ok(earlier)
    }

    /// Keeps only what the user, or a later `--resume`, may want.
    fn tidy(
        &self,
        folder: RunFolder,
        parent: &Path,
        record: Option<&Record>,
        is_fleeting: bool,
        delivered: Option<Delivered>,
    ) {
        match (record, delivered) {
            (None, None) if folder.has_output() => {
                tracing::info!("the result could not be delivered, and is kept in {}", shown(folder.path()));
                folder.keep_output();
            }
            (None, _) if folder.has_output() => folder.keep_output(),
            (None, _) => folder.remove(),
            (Some(record), Some(Delivered::Whole)) if !self.resumes() => {
                EarlierRuns::find(parent, record, None).remove();
                folder.remove();
            }
            (Some(record), Some(Delivered::Whole)) => {
                drop(folder);
                EarlierRuns::find(parent, record, None).prune();
            }
            (Some(_), _) if is_fleeting => folder.remove(),
            (Some(_), None) => tracing::info!("what was finished is kept, for --resume"),
            (Some(_), Some(_)) => {}
        }
    }
}

/// Keeps the dashboard up until an interrupt, and delivers the job again whenever the page has retried it.
fn stay(server: &ServerHandle, job: JobId, delivery: &Delivery, mut delivered: Delivered) -> Result<Delivered> {
    let submitted = || server.status().ok()?.jobs.iter().find(|it| it.id == job).map(|it| (it.submitted, it.state));
    say_that_it_stays();
    let mut seen = submitted();
    while let Some(current @ (_, state)) = submitted().filter(|_| !signals::is_ending()) {
        if Some(current) == seen && state != JobState::Running {
            std::thread::sleep(Duration::from_millis(100));
        } else {
            delivered = delivery.deliver(server, job, Owner::Run)?;
            seen = submitted();
        }
    }
    Ok(delivered)
}
