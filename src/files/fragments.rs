//! Turns files into fragments, and fragments into bytes for the store.

use std::fs::{File, Metadata, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::SystemTime;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest as _, Sha256};

use crate::messages::cbor;
use crate::messages::mapreduce::{CHUNK, Digest, Fragment, Header, Replaces, Version};
use crate::work::process::limits::patiently;
use crate::work::{Cancel, InputFile};

/// No file travels with its set-user-id bit, or the like.
const PERMISSIONS: u32 = 0o777;

/// Takes fragments. An error means that no more are wanted.
pub type Sink<'a> = dyn FnMut(Fragment) -> io::Result<()> + 'a;

pub fn version(file: &Metadata) -> Version {
    let modified = file.modified().ok().and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    Version { size: file.len(), modified: modified.unwrap_or_default() }
}

/// A regular file that is about to travel.
pub struct Outgoing {
    pub file: File,
    pub metadata: Metadata,
}

impl Outgoing {
    pub fn open(path: &Path) -> io::Result<Self> {
        let InputFile { file, .. } = patiently(&Cancel::default(), || InputFile::open(path))?;
        Ok(Self { metadata: file.metadata()?, file })
    }

    pub fn header(&self, name: &Path, replaces: Replaces) -> Header {
        Header {
            name: name.into(),
            mode: self.metadata.mode() & PERMISSIONS,
            version: version(&self.metadata),
            replaces,
        }
    }

    /// `Bytes`, `End` or `Failed`. A file that grows meanwhile goes as it was.
    pub fn fragment_at(&self, offset: u64) -> Fragment {
        let mut bytes = vec![0; self.metadata.len().saturating_sub(offset).min(CHUNK as u64) as usize];
        match self.file.read_exact_at(&mut bytes, offset) {
            Ok(()) if bytes.is_empty() => Fragment::End,
            Ok(()) => Fragment::Bytes(bytes),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Fragment::Failed("a file was cut short while it was being sent".into())
            }
            Err(error) => Fragment::Failed(error.to_string()),
        }
    }

    /// Gives `first`, and then all that follows it.
    pub fn pour(&self, first: Fragment, to: &mut Sink) -> io::Result<()> {
        to(first)?;
        let mut offset = 0;
        loop {
            match self.fragment_at(offset) {
                fragment @ Fragment::Bytes(_) => to(fragment)?,
                last => return to(last),
            }
            offset += CHUNK as u64;
        }
    }

    pub fn digest(&self) -> io::Result<Digest> {
        let mut hasher = Sha256::new();
        self.pour(Fragment::End, &mut |fragment| {
            match fragment {
                Fragment::Bytes(bytes) => hasher.update(bytes),
                Fragment::Failed(why) => return Err(io::Error::other(why)),
                _ => {}
            }
            Ok(())
        })?;
        Ok(Digest(hasher.finalize().into()))
    }
}

/// Gives a file that has been written its mode and its time.
pub fn stamp(file: &File, header: &Header) -> io::Result<()> {
    let modified = SystemTime::UNIX_EPOCH.checked_add(header.version.modified).ok_or(io::ErrorKind::InvalidData)?;
    file.set_modified(modified)?;
    // Some file systems have no modes.
    match file.set_permissions(Permissions::from_mode(header.mode & PERMISSIONS)) {
        Err(error) if matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::Unsupported) => Ok(()),
        result => result,
    }
}

/// One write: a length, and that much CBOR.
pub fn write_framed(value: &impl Serialize, to: &mut dyn Write) -> io::Result<()> {
    let mut frame = vec![0; 4];
    cbor::write(value, &mut frame)?;
    let length = frame.len() as u32 - 4;
    frame[..4].copy_from_slice(&length.to_le_bytes());
    to.write_all(&frame)
}

/// Nothing at the end.
pub fn read_framed<T: DeserializeOwned>(from: &mut impl Read) -> io::Result<Option<T>> {
    let (mut length, mut frame) = ([0; 4], Vec::new());
    if from.read(&mut length[..1])? == 0 {
        return Ok(None);
    }
    from.read_exact(&mut length[1..])?;
    let length = (u32::from_le_bytes(length) as usize).min(2 * CHUNK);
    frame.resize(length, 0);
    from.read_exact(&mut frame)?;
    cbor::read(&frame).map(Some)
}
