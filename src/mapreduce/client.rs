//! A client has one request open at a time, and one more about files, and may also be following a job. When it
//! reconnects it makes the requests again, and follows on from where it was.

use std::sync::Arc;
use std::time::Duration;

use crate::machine::{LinkEvent, Machine};
use crate::messages::Time;
use crate::messages::mapreduce::{
    ClientToServer, Input, InputPage, Interest, JobId, JobSpec, Owed, Position, ServerToClient, page_length,
};

/// Long enough for a server that was started at the same moment as the client.
const FIRST_CONTACT: Duration = Duration::from_millis(1500);

pub enum Request {
    /// Unless the inputs are whole, `Event::Inputs` brings the rest.
    Submit {
        job: JobId,
        spec: Arc<JobSpec>,
        inputs: Vec<Input>,
        is_whole: bool,
    },
    Other(ClientToServer),
}

pub enum Event {
    Server(LinkEvent<ServerToClient>),
    /// Replaces the open request, if there is one.
    Ask(Request),
    /// The same, for a request that `Files` answers.
    AskOfFiles(ClientToServer),
    Inputs {
        more: Vec<Input>,
        is_last: bool,
    },
    Follow {
        job: JobId,
        interest: Interest,
    },
    /// A message of this cost has been dealt with.
    Consumed(usize),
}

pub enum Effect {
    Send(ClientToServer),
    /// The server is ready for the inputs from this offset on.
    Wanted(usize),
    /// An answer, or something of the followed job. An error ends both the request and the following.
    Deliver(Result<ServerToClient, ClientError>),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ClientError {
    #[error("cannot reach the server at {server} ({why}); is it running?")]
    Unreachable { server: String, why: String },
    #[error("cannot use the server at {server}: {why}")]
    TurnedAway { server: String, why: String },
    #[error("lost the server at {server}, and gave up waiting; when it is back, `jobs` and `wait` will find its jobs")]
    Lost { server: String },
    #[error("{0}")]
    Refused(String),
}

enum Contact {
    NotYet { since: Time },
    Connected,
    Lost { since: Time },
    Ended(ClientError),
}

struct Following {
    job: JobId,
    interest: Interest,
    position: Position,
    /// Once the server has been asked on the current link.
    owed: Option<Owed>,
}

pub struct Client {
    server: String,
    patience: Duration,
    contact: Contact,
    request: Option<Request>,
    file_request: Option<ClientToServer>,
    /// The offset of the inputs that the server is waiting for.
    wanted: Option<usize>,
    following: Option<Following>,
    /// The cost of what has been delivered and not yet dealt with.
    unconsumed: usize,
    effects: Vec<Effect>,
}

impl Client {
    /// `patience` is how long to wait for a server that was there and has gone.
    pub fn new(server: String, patience: Duration, now: Time) -> Self {
        let contact = Contact::NotYet { since: now };
        Self {
            server,
            patience,
            contact,
            request: None,
            file_request: None,
            wanted: None,
            following: None,
            unconsumed: 0,
            effects: Vec::new(),
        }
    }

    fn send_request(&mut self) {
        self.wanted = None;
        match (&self.contact, &self.request) {
            (Contact::Connected, Some(Request::Other(message))) => self.effects.push(Effect::Send(message.clone())),
            (Contact::Connected, Some(Request::Submit { job, spec, inputs, is_whole })) => {
                self.effects.push(Effect::Send(ClientToServer::Submit {
                    job: *job,
                    spec: spec.clone(),
                    first: page(inputs, 0, *is_whole),
                }));
            }
            _ => {}
        }
    }

    fn send_file_request(&mut self) {
        if let (Contact::Connected, Some(request)) = (&self.contact, &self.file_request) {
            self.effects.push(Effect::Send(request.clone()));
        }
    }

    fn send_inputs_if_due(&mut self) {
        if let (Contact::Connected, Some(Request::Submit { inputs, is_whole, .. })) = (&self.contact, &self.request)
            && let Some(offset) = self.wanted.take_if(|offset| *offset < inputs.len() || *is_whole)
        {
            self.effects.push(Effect::Send(ClientToServer::Inputs(page(inputs, offset, *is_whole))));
        }
    }

    /// A new link brings new credit, so what the last one brought must have been dealt with.
    fn follow_if_due(&mut self) {
        if let (Contact::Connected, 0, Some(following @ Following { owed: None, .. })) =
            (&self.contact, self.unconsumed, &mut self.following)
        {
            following.owed = Some(Owed::default());
            let Following { job, interest, position: from, .. } = *following;
            self.effects.push(Effect::Send(ClientToServer::Follow { job, from, interest }));
        }
    }

    fn on_consumed(&mut self, cost: usize) {
        self.unconsumed -= cost;
        if let Some(credit) = self.following.as_mut().and_then(|following| following.owed.as_mut()?.add(cost)) {
            self.effects.push(Effect::Send(ClientToServer::Credit(credit)));
        }
    }

    fn on_message(&mut self, message: ServerToClient) {
        match (&message, &self.request) {
            (&ServerToClient::More(offset), _) => {
                self.wanted = Some(offset);
                return self.effects.push(Effect::Wanted(offset));
            }
            (ServerToClient::Refused(why), _) => return self.fail(ClientError::Refused(why.clone())),
            // The answer to a request that a cancel has replaced.
            (ServerToClient::Accepted, Some(Request::Other(ClientToServer::Cancel(_)))) => {}
            (
                ServerToClient::Accepted
                | ServerToClient::Tasks(_)
                | ServerToClient::Log(_)
                | ServerToClient::Stopped(_)
                | ServerToClient::Status(_)
                | ServerToClient::Overview(_)
                | ServerToClient::Detail(_)
                | ServerToClient::Names(_),
                _,
            ) => self.request = None,
            (ServerToClient::Files(_), _) => self.file_request = None,
            (ServerToClient::Ended(_), _) => self.following = None,
            (followed, _) => {
                self.unconsumed += followed.cost();
                if let Some(following) = &mut self.following {
                    following.position.pass(followed);
                }
            }
        }
        self.effects.push(Effect::Deliver(Ok(message)));
    }

    fn fail(&mut self, error: ClientError) {
        if self.request.take().is_some() | self.file_request.take().is_some() | self.following.take().is_some() {
            self.effects.push(Effect::Deliver(Err(error)));
        }
    }

    fn on_link(&mut self, now: Time, event: LinkEvent<ServerToClient>) {
        let server = self.server.clone();
        match (event, &self.contact) {
            (_, Contact::Ended(_)) => {}
            (LinkEvent::Opened(_), contact) => {
                if matches!(contact, Contact::Lost { .. }) && !self.patience.is_zero() {
                    tracing::info!("the server is back");
                }
                self.contact = Contact::Connected;
                self.send_request();
                self.send_file_request();
            }
            (LinkEvent::Closed(why), _) => {
                if !self.patience.is_zero() {
                    let patience = humantime::format_duration(self.patience);
                    tracing::warn!("lost the server ({why}); waiting up to {patience} for it");
                }
                self.contact = Contact::Lost { since: now };
                if let Some(following) = &mut self.following {
                    following.owed = None;
                }
            }
            (LinkEvent::Refused(why), _) => self.contact = Contact::Ended(ClientError::TurnedAway { server, why }),
            (LinkEvent::Unreachable(why), &Contact::NotYet { since }) if now - since >= FIRST_CONTACT => {
                self.contact = Contact::Ended(ClientError::Unreachable { server, why });
            }
            (LinkEvent::Unreachable(_), &Contact::Lost { since }) if now - since >= self.patience => {
                self.contact = Contact::Ended(ClientError::Lost { server });
            }
            (LinkEvent::Unreachable(_), _) => {}
            (LinkEvent::Received(message), _) => self.on_message(message),
        }
    }
}

fn page(inputs: &[Input], offset: usize, is_whole: bool) -> InputPage {
    let rest = inputs.get(offset..).unwrap_or_default();
    let length = page_length(rest.iter());
    InputPage { offset, inputs: rest[..length].into(), is_last: is_whole && length == rest.len() }
}

impl Machine for Client {
    type Event = Event;
    type Effect = Effect;

    fn step(&mut self, now: Time, event: Event) {
        match event {
            Event::Server(event) => self.on_link(now, event),
            Event::Ask(request) => {
                self.request = Some(request);
                self.send_request();
            }
            Event::AskOfFiles(request) => {
                self.file_request = Some(request);
                self.send_file_request();
            }
            Event::Inputs { more, is_last } => {
                if let Some(Request::Submit { inputs, is_whole, .. }) = &mut self.request {
                    inputs.extend(more);
                    *is_whole = is_last;
                }
            }
            Event::Follow { job, interest } => {
                self.following = Some(Following { job, interest, position: Position::default(), owed: None });
            }
            Event::Consumed(cost) => self.on_consumed(cost),
        }
    }

    fn settle(&mut self, _: Time) -> Vec<Effect> {
        if let Contact::Ended(error) = &self.contact {
            self.fail(error.clone());
        }
        self.send_inputs_if_due();
        self.follow_if_due();
        std::mem::take(&mut self.effects)
    }
}
