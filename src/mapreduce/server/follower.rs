//! Sends one client all that one job gives: notices as they happen, output in order, and at last the summary.
//!
//! It holds only a place in the job's results, so a slow client costs no memory and holds up no task.
//! It always starts at the beginning, and passes over what the client says that it has.

use super::feed::{Feed, ReadError};
use super::map_record::MapResult;
use super::results::Results;
use crate::messages::mapreduce::{
    CHUNK, Checksum, Chunk, Failure, Interest, JobStatus, PAGE, Position, ServerToClient, Stream, Window,
};
use crate::store::records::{EndedJob, Extent};

/// What there is to follow. An ended job may have no results left, and a running one has no end.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub results: Option<&'a Results>,
    pub ended: Option<&'a EndedJob>,
}

pub enum Step {
    Send(ServerToClient),
    Read(Vec<Extent>),
}

#[derive(Debug, thiserror::Error)]
pub enum FollowError {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("its output has changed since the first part was sent")]
    Changed,
}

pub struct Follower {
    pub interest: Interest,
    window: Window,
    /// What the client has.
    sent: Position,
    told: Option<JobStatus>,
    place: Place,
    /// How many tasks' outputs it has sent whole.
    pub delivered: usize,
}

/// How far we have read, which is behind the client while we catch up with it.
struct Place {
    next_notice: usize,
    next_output: usize,
    /// Whether any of those before it was not empty.
    has_output: bool,
    /// The feed has one stream at a time, so that no task's bytes come between another's.
    output_feed: Feed,
    error_feed: Feed,
    stream: Stream,
    /// Comes when the feed has given the errors that go with it.
    failure: Option<Failure>,
    output: Checksum,
    errors: u64,
    failures: usize,
}

impl Place {
    fn start() -> Self {
        let (next_notice, next_output, has_output, output_feed, error_feed, failure, output, errors, failures) =
            Default::default();
        Self {
            next_notice,
            next_output,
            has_output,
            output_feed,
            error_feed,
            stream: Stream::Output,
            failure,
            output,
            errors,
            failures,
        }
    }

    fn feed(&mut self) -> &mut Feed {
        if self.stream == Stream::Errors { &mut self.error_feed } else { &mut self.output_feed }
    }
}

impl Follower {
    pub fn new(from: Position, interest: Interest) -> Self {
        Self { interest, window: Window::full(), sent: from, told: None, place: Place::start(), delivered: 0 }
    }

    pub fn grant(&mut self, credit: usize) {
        self.window.grant(credit);
    }

    /// To be used when results that we were about to send have been replaced.
    pub fn rewind(&mut self) {
        self.place = Place::start();
    }

    /// Nothing if the client knows it already, or is not keeping up.
    pub fn progress(&mut self, status: JobStatus) -> Option<ServerToClient> {
        let is_news = self.told.as_mut().is_none_or(|told| {
            (told.elapsed, told.rate) = (status.elapsed, status.rate);
            *told != status
        });
        if !is_news || !self.window.is_open() {
            return None;
        }
        self.told = Some(status.clone());
        Some(self.send(ServerToClient::Progress(status.into())))
    }

    /// Nothing while it waits for credit, a read or the job. `Ended` is the last step.
    pub fn next(&mut self, view: View) -> Result<Option<Step>, FollowError> {
        while self.window.is_open() {
            if !self.place.feed().is_empty() {
                return Ok(self.place.feed().next_read().map(Step::Read));
            }
            self.delivered = self.place.next_output;
            if let Some(failure) = self.place.failure.take() {
                self.place.failures += 1;
                if self.place.failures > self.sent.failures {
                    return Ok(Some(Step::Send(self.send(ServerToClient::Failed(failure)))));
                }
            } else if !self.queue_notices(view) && !self.queue_output(view) {
                return view.ended.map(|ended| self.conclude(view.results, ended).map(Step::Send)).transpose();
            }
        }
        Ok(None)
    }

    /// Returns whether there were any.
    fn queue_notices(&mut self, view: View) -> bool {
        let notices = view.results.map_or(&[][..], |results| &results.notices[self.place.next_notice..]);
        for notice in notices.iter().take(PAGE) {
            self.place.next_notice += 1;
            self.place.error_feed.push(notice.errors, false);
            self.place.failure = notice.failure.clone();
            if notice.failure.is_some() {
                break;
            }
        }
        self.place.stream = Stream::Errors;
        !notices.is_empty()
    }

    /// Returns whether there was any. It takes about a chunk, so that a new notice does not wait long.
    fn queue_output(&mut self, view: View) -> bool {
        let (place, mut bytes) = (&mut self.place, 0);
        let first = place.next_output;
        place.stream = Stream::Output;
        let result = view.ended.and_then(|ended| ended.result);
        if let Some(results) = view.results.filter(|results| result.is_none() && results.spec.reduce().is_none()) {
            while let Some(result) = results.in_delivery_order(place.next_output).filter(|_| bytes < CHUNK as u64) {
                match result {
                    MapResult::Open if view.ended.is_none() => break,
                    MapResult::Open | MapResult::Failed => {}
                    MapResult::Done { output } => {
                        bytes += output.checksum.length;
                        place.output_feed.push(output, results.spec.has_output_header && place.has_output);
                        place.has_output |= !output.is_empty();
                    }
                }
                place.next_output += 1;
            }
        } else if let Some(result) = result.filter(|_| first == 0) {
            place.output_feed.push(result, false);
            place.next_output = 1;
        }
        place.next_output > first
    }

    fn conclude(&mut self, results: Option<&Results>, ended: &EndedJob) -> Result<ServerToClient, FollowError> {
        if self.place.output != self.sent.output {
            return Err(FollowError::Changed);
        }
        let timeline = results.filter(|_| self.interest == Interest::ResultAndTimeline).map(|it| &it.timeline);
        let page =
            Vec::from_iter(timeline.into_iter().flat_map(|it| it.iter().skip(self.sent.traces).take(PAGE)).copied());
        if page.is_empty() {
            return Ok(ServerToClient::Ended(ended.summary.clone().into()));
        }
        Ok(self.send(ServerToClient::Timeline(page)))
    }

    /// Nothing if the client has these bytes already.
    pub fn on_read(&mut self, read: Result<Vec<u8>, String>) -> Result<Option<ServerToClient>, FollowError> {
        let stream = self.place.stream;
        let mut bytes = match self.place.feed().on_read(read) {
            Ok(bytes) => bytes,
            // Standard error is not worth the result.
            Err(error) if stream == Stream::Errors => {
                self.place.error_feed = Feed::default();
                format!("(some standard error is lost: {error})\n").into_bytes()
            }
            Err(error) => return Err(error.into()),
        };
        let known = self.catch_up(&bytes)?;
        if known == bytes.len() {
            return Ok(None);
        }
        bytes.drain(..known);
        let message = self.send(ServerToClient::Chunk(Chunk { stream, bytes }));
        if stream == Stream::Output {
            self.place.output = self.sent.output;
        }
        Ok(Some(message))
    }

    /// Returns how many of these bytes the client has.
    fn catch_up(&mut self, bytes: &[u8]) -> Result<usize, FollowError> {
        let (place, sent) = (&mut self.place, &self.sent);
        let known = |had: u64, passed: u64| had.saturating_sub(passed).min(bytes.len() as u64) as usize;
        if place.stream == Stream::Errors {
            let known = known(sent.errors, place.errors);
            place.errors += bytes.len() as u64;
            return Ok(known);
        }
        let known = known(sent.output.length, place.output.length);
        place.output.add(&bytes[..known]);
        let differs = place.output.length == sent.output.length && place.output != sent.output;
        if differs { Err(FollowError::Changed) } else { Ok(known) }
    }

    fn send(&mut self, message: ServerToClient) -> ServerToClient {
        self.window.spend(message.cost());
        self.sent.pass(&message);
        message
    }
}
