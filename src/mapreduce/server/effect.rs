//! What goes into the server's machine, and what comes out.

use std::sync::Arc;

use crate::machine::{LinkEvent, LinkId};
use crate::messages::mapreduce::{
    AttemptId, ClientToServer, ComputeToServer, FileRequest, Flow, Input, JobId, JobSpec, JobState, LogPage, Origin,
    ServerToClient, ServerToCompute, Stream, TaskId,
};
use crate::store::records::{Extent, Reply, Request, Returned, Supply};
use crate::work::Fingerprint;
use crate::work::path::BytePath;

pub enum Event {
    Node(LinkId, LinkEvent<ComputeToServer>),
    Client(LinkId, LinkEvent<ClientToServer>),
    Store(Reply),
    Read(Reader, Result<Vec<u8>, String>),
    /// With the fingerprint of the task's arguments, if its files have changed that.
    Landed(JobId, TaskId, Result<Option<Fingerprint>, String>),
    /// So many bytes of files went out without passing through the machine.
    Sent(Flow, usize),
    Expect(Newcomers),
}

pub enum Effect {
    ToNode(LinkId, ServerToCompute),
    ToClient(LinkId, ServerToClient),
    HangUpOnNode(LinkId),
    Store(Request),
    /// A write of a client's. It is told when that is done.
    StorePiece(LinkId, Request),
    /// Answered by `Read`, with the extents joined. It need not wait for the store's other requests.
    Read {
        reader: Reader,
        folder: BytePath,
        extents: Vec<Extent>,
    },
    /// The next chunk of a piece of a file. Answered by `Read`.
    ReadPiece {
        attempt: AttemptId,
        spec: Arc<JobSpec>,
        folder: BytePath,
        input: Arc<Input>,
        from: u64,
    },
    /// For whatever sends this node its files.
    Supply(LinkId, Supply),
    /// Answered by `Landed`. It must wait for the store's earlier requests.
    Land(Box<Returned>),
    /// These two are answered to the client, and do not come back.
    Survey(LinkId, BytePath, Origin),
    Mirror {
        client: LinkId,
        folder: BytePath,
        request: Box<FileRequest>,
        state: JobState,
    },
}

/// Whether it is worth waiting for more nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Newcomers {
    /// Anyone may start one, at any time.
    #[default]
    Possible,
    /// Hosts are being called.
    Soon,
    Never,
}

/// Whom a read is for.
#[derive(Debug)]
pub enum Reader {
    Task(AttemptId),
    /// The number tells a client's follower from an earlier one.
    Follower(LinkId, u64),
    /// With the page that the bytes are for.
    Log(LinkId, Box<LogPage>, Stream),
}
