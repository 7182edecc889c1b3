//! Before a retry: the inputs of the tasks that have no result may have been mended meanwhile.

use std::io;

use super::client::{RequestError, ServerHandle};
use crate::files::upload::{CollectError, Uploader, collect, is_at_home};
use crate::messages::mapreduce::{Home, JobId, TaskId, TaskPage, TaskRow};
use crate::work::Fingerprint;
use crate::work::path::path_of;

#[derive(Debug, thiserror::Error)]
pub enum MendError {
    #[error(transparent)]
    Request(#[from] RequestError),
    #[error("job {0}: {1}")]
    Collect(JobId, CollectError),
    #[error(transparent)]
    Upload(#[from] io::Error),
}

/// Gives the server those files as they are now, if we are where the job was submitted. Returns the inputs that have
/// changed.
pub fn mend_inputs(server: &ServerHandle, job: JobId) -> Result<Vec<(TaskId, u64, Fingerprint)>, MendError> {
    let (mut mended, mut at_home, mut uploader) = (Vec::new(), None, None);
    server.tasks::<MendError>(job, true, |TaskPage { spec, mut rows }| {
        if let Some(spec) = spec.filter(|spec| is_at_home(&Home::of(spec))) {
            uploader = Uploader::new(at_home.insert(spec).clone(), server.files(job));
            if let Some(uploader) = &mut uploader {
                collect(&server.files(job)).map_err(|error| MendError::Collect(job, error))?;
                uploader.clear().and_then(|()| uploader.begin())?;
            }
        }
        let Some(spec) = &at_home else { return Ok(()) };
        for TaskRow { task, input, .. } in &mut rows {
            let files =
                spec.files_of(input).filter_map(|file| spec.directory.as_path().join(path_of(file)).metadata().ok());
            let (size, fingerprint) = files.fold(Default::default(), |(size, sum): (u64, Fingerprint), file| {
                (size.saturating_add(file.len()), sum + Fingerprint::of_file(&file))
            });
            if ![Fingerprint::default(), input.fingerprint].contains(&fingerprint) {
                input.fingerprint = fingerprint;
                mended.push((*task, size, fingerprint));
            }
        }
        if let Some(uploader) = &mut uploader {
            uploader.upload(&Vec::from_iter(rows.iter().map(|row| (row.task, &row.input))), &mut drop)?;
        }
        Ok(())
    })?;
    uploader.map_or(Ok(()), |uploader| uploader.finish())?;
    Ok(mended)
}
