//! The one place that names the CBOR library, which is archived and may have to be replaced.

use std::io::{self, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

pub fn write(value: &impl Serialize, to: impl Write) -> io::Result<()> {
    serde_cbor::to_writer(to, value).map_err(io::Error::other)
}

pub fn read<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    serde_cbor::from_slice(bytes).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}

/// Reads values that were written one after another.
pub fn read_sequence<T: DeserializeOwned>(from: impl Read) -> io::Result<Vec<T>> {
    serde_cbor::Deserializer::from_reader(from).into_iter().collect::<Result<_, _>>().map_err(io::Error::other)
}
