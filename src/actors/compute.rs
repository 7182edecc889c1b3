//! A compute node's actor.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use actix::prelude::*;

use super::driver::{Happened, Role};
use super::link::{Call, Callee};
use super::mailbox::Post;
use super::task::{Control, Slots, tether};
use super::worker::{Pool, contain_panic};
use crate::execute::receiver::{self, Mail, News, Storage};
use crate::execute::{Copies, Means, PreparedJob};
use crate::machine::LinkEvent;
use crate::mapreduce::compute::{Compute, Effect, Event, Options, Reservation, Ticket};
use crate::messages::mapreduce::{Assignment, ComputeToServer, JobId, Order, Report, ServerToCompute};
use crate::work::command::Seat;
use crate::work::{Divisible, Surroundings, TaskError, lock};

pub struct ComputeActor {
    machine: Compute,
    server: Call<ComputeToServer>,
    pool: Pool,
    threads: usize,
    task_time: Duration,
    jobs: HashMap<JobId, Arc<PreparedJob>>,
    /// The runs that the pool has, with their threads. One that is being stopped has no control.
    running: HashMap<Ticket, (Option<Control>, usize)>,
    /// The sum of those.
    reserved: usize,
    slots: Arc<Slots>,
    /// Large tasks that idle threads can help with, and how many threads are at it.
    wanting_help: VecDeque<Help>,
    helping: usize,
    storage: Storage,
    /// Its thread starts when files are first needed.
    receiver: Option<mpsc::Sender<Mail>>,
    /// The files of the runs that no thread has yet.
    copies: HashMap<Ticket, Arc<Mutex<Option<Copies>>>>,
    exit: mpsc::Sender<Result<(), String>>,
}

#[derive(Message)]
#[rtype("()")]
struct Received(News);

#[derive(Clone, Message)]
#[rtype("()")]
struct Help {
    task: Arc<dyn Divisible>,
    /// The helpers' time, which is part of what the task cost.
    given: Arc<Mutex<Duration>>,
}

#[derive(Message)]
#[rtype("()")]
struct Helped {
    finished: Option<Arc<dyn Divisible>>,
}

impl ComputeActor {
    /// `exit` hears when the node has left, and whether that was asked for.
    pub fn start(
        options: Options,
        storage: Storage,
        server: Callee<ComputeToServer>,
        exit: mpsc::Sender<Result<(), String>>,
    ) -> std::io::Result<Addr<Self>> {
        let (threads, task_time) = (options.introduction.threads, options.load.task_time);
        let pool = Pool::start(threads)?;
        Ok(Self::create(|context| Self {
            machine: Compute::new(options, server.to_string()),
            server: Call::start(server, context.address().recipient()),
            pool,
            threads: threads.get(),
            task_time,
            jobs: HashMap::new(),
            running: HashMap::new(),
            reserved: 0,
            slots: Arc::default(),
            wanting_help: VecDeque::new(),
            helping: 0,
            storage,
            receiver: None,
            copies: HashMap::new(),
            exit,
        }))
    }

    fn run(&mut self, ticket: Ticket, assignment: Assignment, reservation: Reservation, node: Addr<Self>) {
        let (job, (control, tether)) =
            (self.jobs.get(&assignment.job).cloned(), tether(ticket, node.clone().recipient()));
        let (threads, slots, task_time) = (reservation.needs.cpus as usize, self.slots.clone(), self.task_time);
        self.running.insert(ticket, (Some(control), threads));
        self.reserved += threads;
        let (copies, sort_memory) =
            (self.copies.get(&ticket).cloned(), threads * self.storage.sort_memory_a_thread(self.threads));
        self.pool.run(move |_| {
            if !tether.claim() {
                return;
            }
            let copies = copies.and_then(|copies| lock(&copies).take());
            if let Some(lack) = job.as_ref().filter(|_| copies.is_none()).and_then(|job| job.lack(&assignment)) {
                return node.do_send(Happened(Event::Lacks(ticket, assignment, lack)));
            }
            let seat = Seat { slot: slots.take(), gpus: reservation.gpus, sort_memory };
            let given = Arc::new(Mutex::new(Duration::ZERO));
            let ask_for_help = |task| node.do_send(Help { task, given: given.clone() });
            let surroundings = Surroundings { cancel: &tether.cancel, ask_for_help: &ask_for_help };
            let means = Means { seat: &seat, uplink: &tether, surroundings: &surroundings, task_time };
            let mut report =
                job.and_then(|job| contain_panic(|| job.run(&assignment, copies, &means))).unwrap_or_else(|| {
                    let bug = TaskError::Failed("a bug in Evenkeel; the node's log has the details".into());
                    Report::of_error(assignment.task_ids(), &bug)
                });
            slots.free(seat.slot);
            report.took += *lock(&given);
            node.do_send(Happened(Event::Finished(ticket, report)));
        });
    }

    fn tell_receiver(&self, mail: Mail) {
        if let Some(receiver) = &self.receiver {
            let _ = receiver.send(mail);
        }
    }

    fn fetch(&mut self, job: JobId, order: Order, node: Addr<Self>) {
        if self.receiver.is_none() {
            let started = receiver::start(self.storage.clone(), move |news| node.do_send(Received(news)));
            self.receiver = started.inspect_err(|error| tracing::warn!("cannot start a thread: {error}")).ok();
        }
        match self.jobs.get(&job).filter(|_| self.receiver.is_some()) {
            Some(job) => self.tell_receiver(Mail::Expect(order, job.clone())),
            None => {
                let copies = Copies::failed(&order, &TaskError::Unable("the node cannot start a thread".into()));
                self.on_fetched(Ticket(order.number), copies);
            }
        }
    }

    fn on_fetched(&mut self, ticket: Ticket, copies: Copies) {
        self.copies.insert(ticket, Arc::new(Mutex::new(Some(copies))));
        self.step(Event::Fetched(ticket));
    }

    fn discard(&mut self, ticket: Ticket) {
        match self.copies.remove(&ticket) {
            Some(copies) if copies.lock().is_ok_and(|it| it.is_none()) => {}
            Some(copies) => self.tell_receiver(Mail::Dispose(Box::new(copies))),
            None => self.tell_receiver(Mail::Cancel(ticket.0)),
        }
    }

    fn control(&self, ticket: Ticket) -> Option<&Control> {
        self.running.get(&ticket)?.0.as_ref()
    }

    fn forget(&mut self, ticket: Ticket) {
        self.reserved -= self.running.remove(&ticket).map_or(0, |(_, threads)| threads);
    }

    fn recall(&mut self, ticket: Ticket) {
        if self.control(ticket).is_some_and(Control::claim) {
            self.forget(ticket);
            self.step(Event::Recalled(ticket));
        }
    }

    /// A helper does one short piece and reports back, so an assignment never waits long behind it.
    fn lend_idle_threads(&mut self, context: &Context<Self>) {
        while self.reserved + self.helping < self.threads
            && let Some(Help { task, given }) = self.wanting_help.front().cloned()
        {
            self.wanting_help.rotate_left(1);
            self.helping += 1;
            let node = context.address();
            self.pool.run(move |_| {
                let began = Instant::now();
                let more = task.help();
                *lock(&given) += began.elapsed();
                node.do_send(Helped { finished: (!more).then_some(task) });
            });
        }
    }
}

impl Actor for ComputeActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        Self::drive(context);
    }
}

impl Role for ComputeActor {
    type Machine = Compute;

    fn machine(&mut self) -> &mut Compute {
        &mut self.machine
    }

    fn carry_out(&mut self, effect: Effect, context: &mut Context<Self>) {
        match effect {
            Effect::Send(message) => self.server.send(message),
            Effect::Describe(job, spec) => drop(self.jobs.insert(job, PreparedJob::new(spec).into())),
            Effect::Release(job) => {
                let job = self.jobs.remove(&job);
                self.tell_receiver(Mail::Dispose(Box::new(job)));
            }
            Effect::Fetch(job, order) => self.fetch(job, order, context.address()),
            Effect::Unpack(fragments) => self.tell_receiver(Mail::Parcel(fragments)),
            Effect::Discard(ticket) => self.discard(ticket),
            Effect::Run(ticket, assignment, reservation) => {
                self.run(ticket, assignment, reservation, context.address())
            }
            Effect::Input(ticket, bytes) => {
                if let Some(control) = self.control(ticket) {
                    control.feed(bytes);
                }
            }
            Effect::Proceed(ticket) => {
                if let Some(control) = self.control(ticket) {
                    control.proceed();
                }
            }
            Effect::Recall(ticket) => self.recall(ticket),
            Effect::Abort(ticket) => {
                self.recall(ticket);
                if let Some(control) = self.running.get_mut(&ticket).and_then(|(control, _)| control.take()) {
                    control.abort();
                }
            }
            Effect::Exit(result) => {
                let exit = self.exit.clone();
                let leave = move || _ = exit.send(result);
                match &self.receiver {
                    Some(receiver) => drop(receiver.send(Mail::Close(Box::new(leave)))),
                    None => leave(),
                }
                context.stop();
            }
        }
    }

    fn settled(&mut self, context: &mut Context<Self>) {
        self.lend_idle_threads(context);
    }
}

impl Handler<Post<ServerToCompute>> for ComputeActor {
    type Result = ();

    fn handle(&mut self, post: Post<ServerToCompute>, _: &mut Context<Self>) {
        if let Some(event) = self.server.receive(post) {
            if let LinkEvent::Closed(_) = event {
                self.tell_receiver(Mail::Reset);
            }
            self.step(Event::Server(event));
        }
    }
}

impl Handler<Happened<Event>> for ComputeActor {
    type Result = ();

    fn handle(&mut self, Happened(event): Happened<Event>, _: &mut Context<Self>) {
        if let Event::Finished(ticket, _) | Event::Lacks(ticket, ..) = &event {
            self.forget(*ticket);
        }
        self.step(event);
    }
}

impl Handler<Received> for ComputeActor {
    type Result = ();

    fn handle(&mut self, Received(news): Received, _: &mut Context<Self>) {
        match news {
            News::Say(fetching) => self.step(Event::Fetching(fetching)),
            News::Ready(number, copies) => self.on_fetched(Ticket(number), *copies),
        }
    }
}

impl Handler<Help> for ComputeActor {
    type Result = ();

    fn handle(&mut self, help: Help, _: &mut Context<Self>) {
        // On a busy node nobody gets round to helping, and each finished task would keep its file open.
        self.wanting_help.retain(|help| Arc::strong_count(&help.task) > 1);
        self.wanting_help.push_back(help);
    }
}

impl Handler<Helped> for ComputeActor {
    type Result = ();

    fn handle(&mut self, Helped { finished }: Helped, _: &mut Context<Self>) {
        self.helping -= 1;
        self.wanting_help.retain(|help| finished.as_ref().is_none_or(|finished| !Arc::ptr_eq(finished, &help.task)));
    }
}
