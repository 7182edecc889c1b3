//! The client's actor, and the blocking handle through which commands use it.

use std::io;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use actix::prelude::*;

use super::driver::{Happened, Role, now};
use super::link::{Call, Callee};
use super::mailbox::Post;
use super::runtime::Runtime;
use crate::files::upload::Ask;
use crate::mapreduce::client::{Client, ClientError, Effect, Event, Request};
use crate::messages::mapreduce::{
    Changes, ClientToServer, ClusterStatus, FileAnswer, Input, Interest, JobDetail, JobId, JobSpec, JobStatus, Listing,
    LogCursor, LogPage, Origin, Overview, PAGE, RetryId, ServerToClient, Sight, TaskId, TaskPage,
};
use crate::work::path::BytePath;

type Delivered = Result<ServerToClient, RequestError>;

struct ClientActor {
    machine: Client,
    server: Call<ClientToServer>,
    deliveries: mpsc::Sender<Delivered>,
    /// Hears of each offset from which the server wants inputs.
    feeder: Option<mpsc::Sender<usize>>,
    /// Whoever waits for an answer about files.
    file_asker: Option<mpsc::Sender<Result<FileAnswer, ClientError>>>,
}

#[derive(Message)]
#[rtype("()")]
struct AskOfFiles(ClientToServer, mpsc::Sender<Result<FileAnswer, ClientError>>);

#[derive(Message)]
#[rtype("()")]
struct NewFeeder(mpsc::Sender<usize>);

#[derive(Message)]
#[rtype("()")]
struct HangUp;

impl Handler<HangUp> for ClientActor {
    type Result = ();

    fn handle(&mut self, _: HangUp, context: &mut Context<Self>) {
        context.stop();
    }
}

impl Handler<NewFeeder> for ClientActor {
    type Result = ();

    fn handle(&mut self, NewFeeder(feeder): NewFeeder, _: &mut Context<Self>) {
        self.feeder = Some(feeder);
    }
}

impl ClientActor {
    fn answer_of_files(&mut self, answer: Result<FileAnswer, ClientError>) {
        if let Some(asker) = self.file_asker.take() {
            let _ = asker.send(answer);
        }
    }
}

impl Handler<AskOfFiles> for ClientActor {
    type Result = ();

    fn handle(&mut self, AskOfFiles(request, asker): AskOfFiles, _: &mut Context<Self>) {
        self.file_asker = Some(asker);
        self.step(Event::AskOfFiles(request));
    }
}

impl Actor for ClientActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        Self::drive(context);
    }
}

impl Role for ClientActor {
    type Machine = Client;

    fn machine(&mut self) -> &mut Client {
        &mut self.machine
    }

    fn carry_out(&mut self, effect: Effect, _: &mut Context<Self>) {
        match effect {
            Effect::Send(message) => self.server.send(message),
            Effect::Wanted(offset) => {
                if let Some(feeder) = &self.feeder {
                    let _ = feeder.send(offset);
                }
            }
            Effect::Deliver(Ok(ServerToClient::Files(answer))) => self.answer_of_files(Ok(answer)),
            Effect::Deliver(Ok(message)) => drop(self.deliveries.send(Ok(message))),
            Effect::Deliver(Err(error)) => {
                let _ = self.deliveries.send(Err(error.clone().into()));
                self.answer_of_files(Err(error));
            }
        }
    }
}

impl Handler<Post<ServerToClient>> for ClientActor {
    type Result = ();

    fn handle(&mut self, post: Post<ServerToClient>, _: &mut Context<Self>) {
        if let Some(event) = self.server.receive(post) {
            self.step(Event::Server(event));
        }
    }
}

impl Handler<Happened<Event>> for ClientActor {
    type Result = ();

    fn handle(&mut self, Happened(event): Happened<Event>, _: &mut Context<Self>) {
        self.step(event);
    }
}

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error("interrupted")]
    Interrupted,
    /// The rest of the job's inputs cannot be had.
    #[error("{0}")]
    Source(String),
}

pub struct Feeder {
    actor: Addr<ClientActor>,
    failures: mpsc::Sender<Delivered>,
    wanted: mpsc::Receiver<usize>,
}

impl Feeder {
    /// Waits until the server has this many inputs, and wants more. Returns false if the client has gone.
    pub fn await_demand(&self, given: usize) -> bool {
        self.wanted.iter().any(|offset| offset >= given)
    }

    pub fn add(&self, more: Vec<Input>, is_last: bool) {
        self.actor.do_send(Happened(Event::Inputs { more, is_last }));
    }

    /// Makes the handle's current or next call fail.
    pub fn fail(&self, why: String) {
        let _ = self.failures.send(Err(RequestError::Source(why)));
    }
}

/// Calls wait for the server through any number of reconnections.
pub struct ServerHandle {
    actor: Addr<ClientActor>,
    deliveries: mpsc::Receiver<Delivered>,
    interrupts: mpsc::Sender<Delivered>,
    /// Held by the thread that has a request about files open.
    file_turn: Arc<Mutex<()>>,
}

impl ServerHandle {
    pub fn connect(runtime: &Runtime, server: Callee<ClientToServer>, patience: Duration) -> Self {
        let (sender, deliveries) = mpsc::channel();
        let interrupts = sender.clone();
        let actor = runtime.enter(move || {
            ClientActor::create(|context| ClientActor {
                machine: Client::new(server.to_string(), patience, now()),
                server: Call::start(server, context.address().recipient()),
                deliveries: sender,
                feeder: None,
                file_asker: None,
            })
        });
        Self { actor, deliveries, interrupts, file_turn: Arc::default() }
    }

    /// A function that makes the current or the next call fail with `Interrupted`. It also cancels the
    /// job itself, since the caller may be stuck in writing to a pipe.
    pub fn interrupter(&self, job: JobId) -> impl Fn() + Send + use<> {
        let (actor, interrupts) = (self.actor.clone(), self.interrupts.clone());
        move || {
            let _ = interrupts.send(Err(RequestError::Interrupted));
            actor.do_send(Happened(Event::Ask(Request::Other(ClientToServer::Cancel(job)))));
        }
    }

    /// The next answer, or the next thing that the followed job gives. Taking it makes room for more.
    pub fn next(&self) -> Delivered {
        let message = self.deliveries.recv().unwrap_or(Err(RequestError::Interrupted))?;
        if message.cost() > 0 {
            self.actor.do_send(Happened(Event::Consumed(message.cost())));
        }
        Ok(message)
    }

    /// Does not wait for the answer.
    pub fn send(&self, request: ClientToServer) {
        self.actor.do_send(Happened(Event::Ask(Request::Other(request))));
    }

    /// Does not wait for the job to be accepted.
    pub fn submit(&self, job: JobId, spec: JobSpec, inputs: Vec<Input>, is_whole: bool) {
        self.actor.do_send(Happened(Event::Ask(Request::Submit { job, spec: Arc::new(spec), inputs, is_whole })));
    }

    /// For another thread to bring the rest of the inputs of the job that is submitted next.
    pub fn feeder(&self) -> Feeder {
        let (feeder, wanted) = mpsc::channel();
        self.actor.do_send(NewFeeder(feeder));
        Feeder { actor: self.actor.clone(), failures: self.interrupts.clone(), wanted }
    }

    fn file_line(&self) -> impl Fn(ClientToServer) -> io::Result<FileAnswer> + Send + use<> {
        let (actor, turn) = (self.actor.clone(), self.file_turn.clone());
        move |request| {
            let (_turn, (asker, answer)) = (turn.lock(), mpsc::channel());
            actor.do_send(AskOfFiles(request, asker));
            match answer.recv().map_err(io::Error::other)?.map_err(io::Error::other)? {
                FileAnswer::Failed(why) => Err(io::Error::other(format!("the server {why}"))),
                answer => Ok(answer),
            }
        }
    }

    /// How much of a directory the server sees.
    pub fn survey(&self, directory: BytePath, origin: Origin) -> io::Result<Sight> {
        match self.file_line()(ClientToServer::Survey(directory, origin))? {
            FileAnswer::Sees(sight) => Ok(sight),
            _ => Ok(Sight::Nothing),
        }
    }

    /// For any thread to ask about a job's files.
    pub fn files(&self, job: JobId) -> Ask {
        let line = self.file_line();
        Box::new(move |request| line(ClientToServer::Files(job, request)))
    }

    pub fn follow(&self, job: JobId, interest: Interest) {
        self.actor.do_send(Happened(Event::Follow { job, interest }));
    }

    /// Passes over all that `pick` does not take.
    fn wait_for<T>(&self, pick: impl Fn(ServerToClient) -> Option<T>) -> Result<T, RequestError> {
        loop {
            if let Some(picked) = pick(self.next()?) {
                return Ok(picked);
            }
        }
    }

    pub fn accepted(&self) -> Result<(), RequestError> {
        self.wait_for(|message| matches!(message, ServerToClient::Accepted).then_some(()))
    }

    pub fn retry(&self, job: JobId, changes: Changes) -> Result<(), RequestError> {
        self.send(ClientToServer::Retry { job, id: RetryId(rand::random()), changes });
        self.accepted()
    }

    /// Calls `take` with each page of a job's tasks. The last is empty.
    pub fn tasks<E: From<RequestError>>(
        &self,
        job: JobId,
        without_done: bool,
        mut take: impl FnMut(TaskPage) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut from = TaskId(0);
        loop {
            self.send(ClientToServer::ListTasks { job, from, without_done });
            let page =
                self.wait_for(|message| if let ServerToClient::Tasks(page) = message { Some(page) } else { None })?;
            let next = page.rows.last().map(|last| TaskId(last.task.number()));
            take(page)?;
            let Some(next) = next else { return Ok(()) };
            from = next;
        }
    }

    pub fn log(&self, job: JobId, task: TaskId, from: LogCursor, last: u64) -> Result<LogPage, RequestError> {
        self.send(ClientToServer::ReadLog { job, task, from, last });
        self.wait_for(|message| if let ServerToClient::Log(page) = message { Some(page) } else { None })
    }

    /// Returns how the job ended, which it may have done by itself.
    pub fn cancel(&self, job: JobId) -> Result<JobStatus, RequestError> {
        self.send(ClientToServer::Cancel(job));
        loop {
            match self.next() {
                Ok(ServerToClient::Stopped(status)) => return Ok(*status),
                // A wrapper such as `timeout` repeats the terminal's interrupt.
                Ok(_) | Err(RequestError::Interrupted | RequestError::Source(_)) => {}
                Err(error) => return Err(error),
            }
        }
    }

    pub fn status(&self) -> Result<ClusterStatus, RequestError> {
        self.send(ClientToServer::Status);
        self.wait_for(|message| if let ServerToClient::Status(status) = message { Some(status) } else { None })
    }

    pub fn overview(&self) -> Result<Overview, RequestError> {
        self.send(ClientToServer::Overview);
        self.wait_for(|message| if let ServerToClient::Overview(overview) = message { Some(*overview) } else { None })
    }

    pub fn watch(&self, job: JobId, listing: Listing) -> Result<JobDetail, RequestError> {
        self.send(ClientToServer::Watch(job, listing));
        self.wait_for(|message| if let ServerToClient::Detail(detail) = message { Some(*detail) } else { None })
    }

    /// The start of each task's input.
    pub fn names(&self, job: JobId, tasks: &[TaskId]) -> Result<Vec<Option<Input>>, RequestError> {
        let mut names = Vec::new();
        for page in tasks.chunks(PAGE) {
            self.send(ClientToServer::Name(job, page.into()));
            names.extend(self.wait_for(|it| if let ServerToClient::Names(names) = it { Some(names) } else { None })?);
        }
        Ok(names)
    }
}

impl Drop for ServerHandle {
    fn drop(&mut self) {
        self.actor.do_send(HangUp);
    }
}
