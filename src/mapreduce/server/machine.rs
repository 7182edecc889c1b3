//! The server as a whole: gives each event to the part that it concerns, and each client what it is
//! waiting for.

use std::collections::BTreeMap;
use std::time::Duration;

use super::clients::{Awaited, ClientState, Clients};
use super::cluster::Cluster;
use super::effect::{Effect, Event, Reader};
use super::follower::{FollowError, Follower, Step, View};
use super::job::Job;
use super::jobs::{Jobs, Options, replay};
use super::refusal::Refusal;
use super::results::Results;
use super::status::ProgressLog;
use super::task_table::TaskTable;
use super::watch;
use crate::machine::{LinkEvent, LinkId, Machine};
use crate::messages::Time;
use crate::messages::mapreduce::{
    Changes, Chunk, ClientToServer, FileRequest, Flow, Interest, JobId, JobState, LogPage, RetryId, ServerToClient,
    ServerToCompute, Stream, Totals,
};
use crate::store::records::{EndedJob, Entry, FileName, Recovered, Reply, Request};

/// How often progress is reported and slow things are looked at, while there are jobs.
const TICK: Duration = Duration::from_millis(100);
const IDLE_TICK: Duration = Duration::from_secs(5);
const LOG_EVERY: Duration = Duration::from_secs(1);

pub struct Server {
    jobs: Jobs,
    /// The results of ended jobs, while they have clients. Nothing while they are being loaded.
    loaded: BTreeMap<JobId, Option<Results>>,
    clients: Clients,
    followers: u64,
    log: ProgressLog,
    totals: Totals,
    now: Time,
    ticked: Time,
    log_due: Time,
    effects: Vec<Effect>,
}

impl Server {
    pub fn new(options: Options, recovered: Vec<Recovered>, now: Time) -> Self {
        let (jobs, (loaded, clients, log, totals, effects)) = (Jobs::new(options, recovered, now), Default::default());
        Self { jobs, loaded, clients, followers: 0, log, totals, now, ticked: now, log_due: now + LOG_EVERY, effects }
    }

    fn tell(&mut self, client: LinkId, message: ServerToClient) {
        self.effects.push(Effect::ToClient(client, message));
    }

    // What clients ask.

    fn on_request(&mut self, client: LinkId, request: ClientToServer) -> Result<(), Refusal> {
        let (job, awaited) = match request {
            ClientToServer::Submit { job, spec, first } => {
                self.jobs.submit(job, spec, first)?;
                (job, Awaited::Acceptance(None))
            }
            ClientToServer::Retry { job, id, changes } => {
                self.retry(job, id, changes)?;
                (job, Awaited::Acceptance(None))
            }
            ClientToServer::Cancel(job) => {
                self.jobs.cancel(job);
                self.end_jobs();
                (job, Awaited::End)
            }
            ClientToServer::ListTasks { job, from, without_done } => (job, Awaited::Tasks { from, without_done }),
            ClientToServer::ReadLog { job, task, from, last } => (job, Awaited::Log { task, from, last }),
            ClientToServer::Watch(job, listing) => (job, Awaited::Detail(listing)),
            ClientToServer::Name(job, tasks) => (job, Awaited::Names(tasks)),
            ClientToServer::Overview => {
                self.tell(client, ServerToClient::Overview(watch::overview(&self.jobs, &self.totals).into()));
                return Ok(());
            }
            ClientToServer::Status => {
                let status = self.jobs.cluster_status();
                self.tell(client, ServerToClient::Status(status));
                return Ok(());
            }
            ClientToServer::Survey(directory, origin) => {
                self.effects.push(Effect::Survey(client, directory, origin));
                return Ok(());
            }
            ClientToServer::Files(job, _) if !self.jobs.knows(job) => return Err(Refusal::Unknown(job)),
            ClientToServer::Files(job, FileRequest::Piece { task, offset, bytes })
                if self.jobs.scheduler.job(job).is_some() =>
            {
                let (folder, file) = (self.jobs.folder(job).into(), FileName::Piece(task));
                self.jobs.move_effects(&mut self.effects);
                self.effects.push(Effect::StorePiece(client, Request::Write { job, folder, file, offset, bytes }));
                return Ok(());
            }
            ClientToServer::Files(job, request) => {
                let state = self.jobs.ended(job).map_or(JobState::Running, |it| it.summary.status.state);
                self.effects.push(Effect::Mirror {
                    client,
                    folder: self.jobs.folder(job),
                    request: request.into(),
                    state,
                });
                return Ok(());
            }
            ClientToServer::Inputs(page) => {
                if let Some(state) = self.clients.get_mut(client) {
                    self.jobs.scheduler.update(state.job, |job| job.add_inputs(page, self.now));
                }
                return Ok(());
            }
            ClientToServer::Follow { job, from, interest } => {
                self.followers += 1;
                self.attend(client, job).follower = Some((self.followers, Follower::new(from, interest)));
                self.report_progress(client);
                return self.serve(client);
            }
            ClientToServer::Credit(credit) => {
                if let Some((_, follower)) = self.clients.get_mut(client).and_then(|state| state.follower.as_mut()) {
                    follower.grant(credit);
                }
                return self.serve(client);
            }
        };
        self.attend(client, job).awaited = Some(awaited);
        self.serve(client)
    }

    /// Forgets what the client wanted of any other job.
    fn attend(&mut self, client: LinkId, job: JobId) -> &mut ClientState {
        if self.clients.get_mut(client).is_some_and(|state| state.job != job) {
            self.drop_client(client);
        }
        self.clients.attend(client, job)
    }

    fn retry(&mut self, job: JobId, id: RetryId, changes: Changes) -> Result<(), Refusal> {
        if self.jobs.retry(job, id, changes)? {
            self.loaded.remove(&job);
            for client in self.clients.of_job(job) {
                if self.clients.get_mut(client).is_some_and(|state| state.follower.is_some()) {
                    self.refuse(client, &Refusal::RunningAgain(job));
                }
            }
        }
        Ok(())
    }

    // What clients are told.

    fn serve_job(&mut self, job: JobId) {
        for client in self.clients.of_job(job) {
            self.or_refuse(client, |server| server.serve(client));
        }
    }

    fn or_refuse(&mut self, client: LinkId, serve: impl FnOnce(&mut Self) -> Result<(), Refusal>) {
        if let Err(refusal) = serve(self) {
            self.refuse(client, &refusal);
        }
    }

    /// Gives a client whatever it is waiting for that can now be given.
    fn serve(&mut self, client: LinkId) -> Result<(), Refusal> {
        self.end_jobs();
        let Some(state) = self.clients.get_mut(client) else { return Ok(()) };
        let (job, awaited) = (state.job, &state.awaited);
        let follower = state.follower.as_ref().map(|(_, follower)| follower);
        let needs_results = |ended: &EndedJob| {
            // Once a ranking is whole, its output is all that there is to say of it.
            let is_plain = ended.summary.status.state == JobState::Done && ended.summary.status.label.ranks;
            !matches!(awaited, None | Some(Awaited::Acceptance(_) | Awaited::End))
                || follower.is_some_and(|it| !is_plain || it.interest == Interest::ResultAndTimeline)
        };
        if !self.jobs.knows(job) {
            return Err(Refusal::Unknown(job));
        }
        if self.jobs.ended(job).is_some_and(needs_results) && !self.loaded.contains_key(&job) {
            self.loaded.insert(job, None);
            self.jobs.ask(Request::Load(job));
        }
        self.answer_if_due(client)?;
        self.advance_follower(client, job).or_else(|error| self.on_undeliverable(job, error))?;
        self.drop_delivered(client, job)
    }

    /// What a fleeting job has delivered makes room for more of its input.
    fn drop_delivered(&mut self, client: LinkId, job: JobId) -> Result<(), Refusal> {
        if self.jobs.scheduler.job(job).is_some_and(|job| job.results().spec.is_fleeting)
            && let Some((_, follower)) = &self.clients.attend(client, job).follower
        {
            self.jobs.scheduler.update(job, |job| job.on_delivered(follower.delivered));
            self.answer_if_due(client)?;
        }
        Ok(())
    }

    fn answer_if_due(&mut self, client: LinkId) -> Result<(), Refusal> {
        if let Some(&ClientState { job, awaited: Some(ref awaited), .. }) = self.clients.get(client)
            && let Some(answer) = self.answer(client, job, awaited)?
        {
            self.clients.attend(client, job).awaited = match answer {
                Effect::ToClient(_, ServerToClient::More(offset)) => Some(Awaited::Acceptance(Some(offset))),
                _ => None,
            };
            self.effects.push(answer);
        }
        Ok(())
    }

    /// Nothing if it is too soon.
    fn answer(&self, client: LinkId, id: JobId, awaited: &Awaited) -> Result<Option<Effect>, Refusal> {
        let (running, ended) = (self.jobs.scheduler.job(id), self.jobs.ended(id));
        let message = match *awaited {
            Awaited::Acceptance(_) if ended.is_some() || running.is_some_and(Job::is_accepted) => {
                Some(ServerToClient::Accepted)
            }
            Awaited::Acceptance(asked) => {
                let wanted = running.and_then(|job| job.wants_inputs(self.jobs.scheduler.nodes()));
                wanted.filter(|&offset| Some(offset) != asked).map(ServerToClient::More)
            }
            Awaited::End => ended.map(|ended| ServerToClient::Stopped(ended.summary.status.clone().into())),
            Awaited::Tasks { from, without_done } => {
                self.task_table(id).map(|table| ServerToClient::Tasks(table.page(from, without_done)))
            }
            Awaited::Detail(listing) => self.task_table(id).zip(self.jobs.status(id)).map(|(table, status)| {
                ServerToClient::Detail(watch::detail(&self.jobs, status, table, listing, self.now).into())
            }),
            Awaited::Names(ref tasks) => self.task_table(id).map(|table| ServerToClient::Names(table.names(tasks))),
            Awaited::Log { task, from, last } => {
                let Some(table) = self.task_table(id) else { return Ok(None) };
                match table.log(task, from, last).ok_or(Refusal::NoSuchTask(id, task.number()))? {
                    (page, None) => Some(ServerToClient::Log(page)),
                    (page, Some((stream, extent))) => {
                        let (reader, folder) = (Reader::Log(client, page.into(), stream), table.results.folder.clone());
                        return Ok(Some(Effect::Read { reader, folder, extents: vec![extent] }));
                    }
                }
            }
        };
        Ok(message.map(|message| Effect::ToClient(client, message)))
    }

    fn task_table(&self, id: JobId) -> Option<TaskTable<'_>> {
        if let Some(job) = self.jobs.scheduler.job(id) {
            let cluster = Cluster { now: self.now, nodes: self.jobs.scheduler.nodes() };
            return Some(TaskTable { results: job.results(), running: Some((job, cluster)), is_reduced: false });
        }
        let ended = self.jobs.ended(id)?;
        let is_reduced = ended.summary.status.state == JobState::Done && ended.result.is_some();
        Some(TaskTable { results: self.loaded.get(&id)?.as_ref()?, running: None, is_reduced })
    }

    /// What a running task has sent may not have been written yet, or may have gone with its attempt.
    fn on_log_read(&mut self, client: LinkId, mut page: LogPage, stream: Stream, read: Result<Vec<u8>, String>) {
        match read {
            Ok(bytes) if !bytes.is_empty() => {
                page.next.0[stream as usize].1 += bytes.len() as u64;
                page.chunk = Some(Chunk { stream, bytes });
            }
            _ if page.is_open => {}
            read => {
                return self.refuse(
                    client,
                    &Refusal::LostLog(read.err().unwrap_or_else(|| "its file has been cut short".into())),
                );
            }
        }
        self.tell(client, ServerToClient::Log(page));
    }

    fn advance_follower(&mut self, client: LinkId, job: JobId) -> Result<(), FollowError> {
        let (view, folder) = match (self.jobs.scheduler.job(job), self.jobs.ended(job), self.loaded.get(&job)) {
            (Some(running), ..) if !running.is_verifying() => {
                (View { results: Some(running.results()), ended: None }, &running.results().folder)
            }
            (_, Some(ended), results @ (None | Some(Some(_)))) => {
                (View { results: results.and_then(Option::as_ref), ended: Some(ended) }, &ended.folder)
            }
            _ => return Ok(()),
        };
        let Some(state) = self.clients.get_mut(client) else { return Ok(()) };
        while let Some((number, follower)) = &mut state.follower
            && let Some(step) = follower.next(view)?
        {
            match step {
                Step::Read(extents) => self.effects.push(Effect::Read {
                    reader: Reader::Follower(client, *number),
                    folder: folder.clone(),
                    extents,
                }),
                Step::Send(end @ ServerToClient::Ended(_)) => {
                    if follower.interest != Interest::Look {
                        self.jobs.amend(job, |ended| (ended.is_collected, ended.is_unreadable) = (true, false));
                    }
                    state.follower = None;
                    self.effects.push(Effect::ToClient(client, end));
                    break;
                }
                Step::Send(message) => self.effects.push(Effect::ToClient(client, message)),
            }
        }
        Ok(())
    }

    fn on_read(&mut self, client: LinkId, number: u64, read: Result<Vec<u8>, String>) -> Result<(), Refusal> {
        let Some(state) = self.clients.get_mut(client) else { return Ok(()) };
        let (job, Some((_, follower))) = (state.job, state.follower.as_mut().filter(|(current, _)| *current == number))
        else {
            return Ok(());
        };
        match follower.on_read(read) {
            Ok(message) => self.effects.extend(message.map(|message| Effect::ToClient(client, message))),
            Err(error) => {
                follower.rewind();
                self.on_undeliverable(job, error)?;
            }
        }
        self.serve(client)
    }

    /// A running job mends itself. An ended one may be retried, until its result does read back.
    fn on_undeliverable(&mut self, id: JobId, error: FollowError) -> Result<(), Refusal> {
        let FollowError::Read(error) = error else {
            return Err(Refusal::Undeliverable(id, error.to_string(), "`wait` prints it afresh"));
        };
        let Some(ended) = self.jobs.ended(id) else {
            self.jobs.scheduler.update(id, |job| job.on_damage(&error, self.now));
            return Ok(());
        };
        let advice =
            if ended.summary.status.is_whole { "if that lasts, `retry` makes it again" } else { "submit it again" };
        self.jobs.amend(id, |ended| ended.is_unreadable = true);
        Err(Refusal::Undeliverable(id, error.to_string(), advice))
    }

    fn report_progress(&mut self, client: LinkId) {
        let Some(job) = self.clients.get_mut(client).filter(|state| state.follower.is_some()).map(|state| state.job)
        else {
            return;
        };
        if let Some(status) = self.jobs.status(job)
            && let Some((_, follower)) = &mut self.clients.attend(client, job).follower
            && let Some(progress) = follower.progress(status)
        {
            self.tell(client, progress);
        }
    }

    fn refuse(&mut self, client: LinkId, refusal: &Refusal) {
        self.drop_client(client);
        self.tell(client, ServerToClient::Refused(refusal.to_string()));
    }

    fn refuse_all(&mut self, job: JobId, refusal: &Refusal) {
        tracing::warn!("job {job}: {refusal}");
        for client in self.clients.of_job(job) {
            self.refuse(client, refusal);
        }
    }

    fn drop_client(&mut self, client: LinkId) {
        if let Some(job) = self.clients.remove(client).filter(|&job| !self.clients.attends(job)) {
            self.loaded.remove(&job);
            self.jobs.forget_expired(|job| self.clients.attends(job));
        }
    }

    // What the store says.

    fn on_reply(&mut self, reply: Reply) {
        let Some(job) = reply.job() else {
            if let Reply::Credit { link, credit } = reply {
                self.jobs.scheduler.send(LinkId(link), ServerToCompute::Credit(credit));
            }
            return;
        };
        // Until the reduce, its maps' outputs are nothing to its clients. Its progress goes out at each tick.
        let is_quiet = matches!(&reply, Reply::Noted(_, entries) if entries.iter().all(Entry::is_quiet_success))
            && self
                .jobs
                .scheduler
                .job(job)
                .is_some_and(|job| job.is_accepted() && job.results().spec.reduce().is_some());
        match self.apply_reply(job, reply) {
            Ok(()) if is_quiet => {}
            Ok(()) => self.serve_job(job),
            Err(refusal) => self.refuse_all(job, &refusal),
        }
    }

    fn apply_reply(&mut self, id: JobId, reply: Reply) -> Result<(), Refusal> {
        match reply {
            Reply::Credit { .. } => {}
            Reply::Unwritable(_, why) => self.jobs.scheduler.update(id, |job| job.on_unwritable(why)),
            Reply::Noted(_, entries) => {
                watch::count_results(&entries, &mut self.totals);
                self.jobs.scheduler.update(id, |job| job.on_noted(entries));
            }
            Reply::Flushed(_) => self.jobs.scheduler.update(id, |job| job.store().on_flushed()),
            Reply::Verified(_, damaged) => {
                self.rewind_followers(id);
                self.jobs.scheduler.update(id, |job| job.on_verified(damaged));
            }
            Reply::Divided(_, portions) => self.jobs.scheduler.update(id, |job| job.on_divided(portions, self.now)),
            Reply::Joined(_, file, joined) => self.jobs.scheduler.update(id, |job| job.on_joined(file, joined)),
            Reply::Accepted(_, accepted) => self.jobs.on_accepted(id, accepted)?,
            Reply::Ended(ended) => self.jobs.on_ended(ended),
            Reply::Loaded(_, entries) => self.on_loaded(id, entries)?,
            Reply::Reopened(_, entries) => self.jobs.on_reopened(id, entries)?,
        }
        Ok(())
    }

    /// They may have been about to send what is now replaced.
    fn rewind_followers(&mut self, id: JobId) {
        for client in self.clients.of_job(id) {
            if let Some((number, follower)) = &mut self.clients.attend(client, id).follower {
                self.followers += 1;
                *number = self.followers;
                follower.rewind();
            }
        }
    }

    fn on_loaded(&mut self, id: JobId, entries: Result<Vec<Entry>, String>) -> Result<(), Refusal> {
        if let Some(loading @ None) = self.loaded.get_mut(&id) {
            *loading = Some(replay(entries).map_err(|why| Refusal::Undeliverable(id, why, "try again"))?);
        }
        Ok(())
    }

    fn end_jobs(&mut self) {
        while let Some((id, results)) = self.jobs.end_next_stopped() {
            self.log.forget(id);
            if self.clients.attends(id) {
                self.loaded.insert(id, Some(results));
            }
        }
    }

    // Time.

    fn tick(&mut self) {
        self.ticked = self.now;
        self.jobs.scheduler.tick();
        self.jobs.scheduler.dispatch();
        for client in self.clients.all() {
            self.report_progress(client);
            // A node that has joined makes room for more of a paced job's input.
            self.or_refuse(client, |server| server.answer_if_due(client));
        }
        self.jobs.forget_expired(|job| self.clients.attends(job));
        if self.log_due <= self.now {
            self.log_due = self.now + LOG_EVERY;
            self.log.show(&self.jobs.scheduler, self.now);
            self.jobs.end_abandoned(|job| self.clients.is_submitting(job));
        }
    }

    /// Panics if the scheduler's books do not add up.
    pub fn check_invariants(&self) {
        self.jobs.scheduler.check_invariants();
    }
}

impl Machine for Server {
    type Event = Event;
    type Effect = Effect;

    fn step(&mut self, now: Time, event: Event) {
        self.now = now;
        self.jobs.set_time(now);
        match event {
            Event::Node(node, LinkEvent::Received(message)) => {
                self.totals.count_bytes(Flow::FromNodes, message.data());
                self.jobs.scheduler.on_message(node, message);
            }
            Event::Node(node, LinkEvent::Closed(why)) => self.jobs.scheduler.on_lost(node, &why),
            Event::Node(node, LinkEvent::Opened(_)) => self.jobs.scheduler.on_opened(node),
            Event::Client(client, LinkEvent::Received(request)) => {
                self.totals.count_bytes(Flow::FromClients, request.data());
                self.or_refuse(client, |it| it.on_request(client, request))
            }
            Event::Client(client, LinkEvent::Closed(_)) => self.drop_client(client),
            Event::Node(..) | Event::Client(..) => {}
            Event::Read(Reader::Follower(client, number), read) => {
                self.or_refuse(client, |it| it.on_read(client, number, read))
            }
            Event::Read(Reader::Log(client, page, stream), read) => self.on_log_read(client, *page, stream, read),
            Event::Read(Reader::Task(attempt), read) => self.jobs.scheduler.on_read(attempt, read),
            Event::Store(reply) => self.on_reply(reply),
            Event::Landed(job, task, landed) => self.jobs.scheduler.update(job, |job| job.on_landed(task, landed)),
            Event::Sent(flow, bytes) => self.totals.count_bytes(flow, bytes),
            Event::Expect(newcomers) => self.jobs.scheduler.expect(newcomers),
        }
        self.end_jobs();
    }

    fn settle(&mut self, now: Time) -> Vec<Effect> {
        self.now = now;
        self.jobs.set_time(now);
        if self.deadline().is_some_and(|deadline| deadline <= now) {
            self.tick();
        }
        self.jobs.scheduler.dispatch();
        self.end_jobs();
        self.jobs.move_effects(&mut self.effects);
        for effect in &self.effects {
            match effect {
                Effect::ToNode(_, message) => self.totals.count_bytes(Flow::ToNodes, message.data()),
                Effect::ToClient(_, message) => self.totals.count_bytes(Flow::ToClients, message.data()),
                _ => {}
            }
        }
        std::mem::take(&mut self.effects)
    }

    fn deadline(&self) -> Option<Time> {
        Some(self.ticked + if self.jobs.scheduler.jobs().len() == 0 { IDLE_TICK } else { TICK })
    }
}
