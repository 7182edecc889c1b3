//! Lands the files that a winning attempt has left in the store. One thread does it for all jobs, so two tasks
//! never race for a name.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::Path;
use std::sync::Arc;

use super::fragments::read_framed;
use super::landing::{Landing, LandingError};
use super::mirror::Mirror;
use super::needs::Needs;
use super::view::View;
use crate::messages::mapreduce::{Fragment, Header, Home, Replaces, Sight};
use crate::store::blobs::BlobReader;
use crate::store::cannot;
use crate::store::records::Returned;
use crate::work::Fingerprint;
use crate::work::command::{Redirection, values_of};
use crate::work::path::path_of;

#[derive(Debug, thiserror::Error)]
pub enum ReturnError {
    #[error(transparent)]
    Landing(#[from] LandingError),
    #[error("cannot bring back its files: they were not stored whole")]
    Damaged,
    #[error("cannot bring back its files: {0}")]
    Io(#[from] io::Error),
}

#[derive(Default)]
pub struct Returns {
    /// Those of the latest job.
    needs: Option<Needs>,
}

impl Returns {
    /// Returns the fingerprint of the task's arguments, if it has changed that.
    pub fn land(&mut self, returned: &Returned) -> Result<Option<Fingerprint>, ReturnError> {
        let result = self.land_all(returned);
        let _ = fs::remove_file(returned.files.file.path(&returned.folder));
        result
    }

    fn land_all(&mut self, returned: &Returned) -> Result<Option<Fingerprint>, ReturnError> {
        let Returned { spec, folder, task, input, files, .. } = returned;
        if !BlobReader::new(folder).is_sound(files)? {
            return Err(ReturnError::Damaged);
        }
        let needs = self.needs.take().filter(|needs| Arc::ptr_eq(&needs.spec, spec));
        let needs = self.needs.insert(needs.unwrap_or_else(|| Needs::new(spec.clone(), View::of_server(spec, folder))));
        let declared = foldhash::HashSet::from_iter(input.iter().flat_map(|input| needs.declared(*task, input)));
        let appended =
            needs.mentions(*task, input.as_ref()).into_iter().filter(|it| it.redirection == Some(Redirection::Append));
        let appended = Vec::from_iter(appended.map(|mention| needs.normal(path_of(&mention.text))));
        let (directory, mut list) = (needs.view.find(Path::new("")), None);
        if spec.server_sees == Sight::Nothing {
            list = Some(Mirror::of(folder).list_returns(&Home::of(spec))?);
            fs::create_dir_all(&directory)?;
        }

        let (values, mut changes_arguments) = (input.iter().flat_map(|input| values_of(&input.arguments)), false);
        let arguments = foldhash::HashSet::from_iter(values.clone().map(|value| needs.normal(path_of(value))));
        // If any of the files cannot land, none should.
        for is_trial in [true, false] {
            let mut landing = Landing::new(&directory, is_trial).map_err(cannot("use", &directory))?;
            landing.appended.clone_from(&appended);
            let mut stored = BufReader::new(File::open(files.file.path(folder))?);
            while let Some(mut fragment) = read_framed(&mut stored)? {
                if let Fragment::File(Header { name, replaces, .. }) | Fragment::Link { name, replaces, .. } =
                    &mut fragment
                {
                    if declared.contains(name.as_path()) {
                        *replaces = Replaces::Anything;
                    } else if *replaces == Replaces::Anything {
                        *replaces = Replaces::Nothing;
                    }
                    changes_arguments |= arguments.contains(name.as_path());
                }
                if let Some(list) = list.as_mut().filter(|_| !is_trial) {
                    list.note(&fragment)?;
                }
                landing.take(fragment)?;
            }
            landing.finish()?;
        }
        Ok(changes_arguments.then(|| Fingerprint::of(&directory, values)))
    }
}
