//! The end of a task's log, which is all that the page shows of it.

use crate::actors::client::{RequestError, ServerHandle};
use crate::messages::mapreduce::{Chunk, JobId, LogCursor, Stream, TaskId};

const TAIL_BYTES: u64 = 64 << 10;

#[derive(Default)]
pub struct Tail {
    pub bytes: Vec<u8>,
    /// Of the whole stream.
    pub length: u64,
}

#[derive(Default)]
pub struct Log {
    pub output: Tail,
    pub errors: Tail,
    /// The output went when the reduce had read it.
    pub lacks_output: bool,
}

impl Log {
    pub fn read(server: &ServerHandle, job: JobId, task: TaskId) -> Result<Self, RequestError> {
        let (mut log, mut cursor) = (Self::default(), LogCursor::default());
        for _ in cursor.0 {
            let page = server.log(job, task, cursor, TAIL_BYTES)?;
            (cursor, log.lacks_output) = (page.next, page.lacks_output);
            let Some(Chunk { stream, bytes }) = page.chunk else { break };
            let Some((_, had)) = cursor.0.get_mut(stream as usize) else { break };
            // However fast this stream grows, the other one is next.
            let tail = Tail { bytes, length: std::mem::replace(had, u64::MAX) };
            if stream == Stream::Output {
                log.output = tail;
            } else {
                log.errors = tail;
            }
        }
        Ok(log)
    }
}
