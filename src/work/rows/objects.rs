//! Reads JSON Lines. Values stay as they are written, and only the text is decoded.

use std::borrow::Cow;
use std::fmt;

use bstr::ByteSlice;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer as _};
use serde_json::Deserializer;
use serde_json::value::RawValue;

use super::error::{Names, RowError};
use super::flat;
use super::job::{RowJob, Shape};
use super::lines::first_line;
use super::output::json_key;
use crate::work::cells::write_inert;
use crate::work::sentiment::Texts;

/// An object's keys, and its values as they are written.
#[derive(Default)]
pub struct Fields<'a>(Vec<(Cow<'a, [u8]>, &'a str)>);

impl<'a> Visitor<'a> for &mut Fields<'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some((Text(key), value)) = map.next_entry::<_, &RawValue>()? {
            self.0.push((key, value.get()));
        }
        Ok(())
    }
}

/// A string's text. Half of a surrogate pair, which ends many a shortened post, becomes bytes that are not UTF-8.
#[derive(Deserialize)]
#[serde(transparent)]
struct Text<'a>(#[serde(borrow, with = "serde_bytes")] Cow<'a, [u8]>);

/// Appends a string's text, or any other value as it is written.
#[inline]
fn write_text(value: &str, to: &mut Vec<u8>) {
    let (start, [b'"', inside @ .., b'"']) = (to.len(), value.as_bytes()) else { return to.extend(value.as_bytes()) };
    if !flat::decode(inside, to) {
        to.truncate(start);
        to.extend(serde_json::from_str(value).map_or(value.as_bytes().into(), |Text(text)| text).iter());
    }
}

impl<'a> Fields<'a> {
    pub fn read(&mut self, object: &'a str) -> Result<(), RowError> {
        self.read_start(object, object.len())
    }

    /// The object is the first `length` bytes of `text`.
    fn read_start(&mut self, text: &'a str, length: usize) -> Result<(), RowError> {
        self.0.clear();
        let bytes = text.as_bytes();
        if flat::read_object(bytes, length, |key, value| self.0.push((bytes[key].into(), &text[value]))) {
            return Ok(());
        }
        self.0.clear();
        let mut json = Deserializer::from_str(&text[..length]);
        json.deserialize_map(self).and_then(|()| json.end()).map_err(|error| {
            let place = format!(" at line {} column {}", error.line(), error.column());
            RowError::NotAnObject(format!(
                "{}, at column {}",
                error.to_string().trim_end_matches(&place),
                error.column()
            ))
        })
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(key, _)| key.to_str_lossy().into())
    }

    /// `a.b` is the key of that name or else, inside the object at `a`, whatever `b` is.
    pub fn find(&self, path: &str) -> Result<Option<&'a str>, RowError> {
        let mut values = self.0.iter().filter(|(key, _)| **key == *path.as_bytes());
        match (values.next(), values.next()) {
            (Some(&(_, value)), None) => return Ok(Some(value)),
            (Some(_), Some(_)) => return Err(RowError::Doubled(path.into(), Names(self.names().collect()))),
            (None, _) => {}
        }
        for (key, value) in self.0.iter().filter(|(_, value)| value.starts_with('{')) {
            if path.as_bytes().strip_prefix(&key[..]).is_some_and(|rest| rest.starts_with(b".")) {
                let mut inner = Fields::default();
                inner.read(value)?;
                return inner.find(&path[key.len() + 1..]);
            }
        }
        Ok(None)
    }
}

pub struct ObjectReader<'a> {
    job: &'a RowJob,
    added: Vec<&'static str>,
    keys: Vec<Vec<u8>>,
    fields: Fields<'a>,
    /// The piece, as far as it is UTF-8.
    text: &'a str,
}

impl<'a> ObjectReader<'a> {
    pub fn new(job: &'a RowJob, text: &'a str) -> Self {
        Self {
            job,
            added: job.added(),
            keys: job.keep.iter().map(|name| json_key(name)).collect(),
            fields: Fields::default(),
            text,
        }
    }

    /// Takes the line that `bytes` start with, unless it is blank. Returns its length. They are the end of the piece.
    pub fn read(&mut self, bytes: &'a [u8], passed: &mut Vec<u8>, texts: &mut Texts) -> Result<usize, RowError> {
        let (line, length) = first_line(bytes);
        let line @ [_, ..] = line.trim_ascii() else { return Ok(length) };
        let start = line.as_ptr().addr() - self.text.as_ptr().addr();
        let rest = self.text.get(start..).filter(|rest| rest.len() >= line.len()).ok_or(RowError::NotUtf8)?;
        self.fields.read_start(rest, line.len())?;
        let column = self.job.column.as_deref().unwrap_or_default();
        let text = match self.fields.find(column)? {
            None | Some("null") => "",
            Some(value) if value.starts_with(['{', '[', 't', 'f']) => return Err(RowError::NotText(column.into())),
            Some(value) => value,
        };
        match &self.job.shape {
            Shape::Table(table) => self.write_cells(passed, &table.names, table.delimiter),
            Shape::JsonLines | Shape::JsonArray => self.write_fields(passed, line),
        }?;
        texts.push_with(|to| write_text(text, to));
        Ok(length)
    }

    fn write_fields(&self, to: &mut Vec<u8>, object: &[u8]) -> Result<(), RowError> {
        if self.keys.is_empty() {
            if let Some(name) =
                self.added.iter().find(|name| self.fields.0.iter().any(|(key, _)| **key == *name.as_bytes()))
            {
                return Err(RowError::Taken((*name).into()));
            }
            to.extend(object[..object.len() - 1].trim_ascii_end());
            if !self.fields.0.is_empty() {
                to.push(b',');
            }
            return Ok(());
        }
        to.push(b'{');
        for (name, key) in self.job.keep.iter().zip(&self.keys) {
            to.extend(key);
            to.extend(self.fields.find(name)?.unwrap_or("null").as_bytes());
            to.push(b',');
        }
        Ok(())
    }

    fn write_cells(&self, to: &mut Vec<u8>, names: &[String], delimiter: u8) -> Result<(), RowError> {
        let (mut found, mut text) = (0, Vec::new());
        for name in names {
            let value = self.fields.find(name)?;
            found += usize::from(value.is_some());
            text.clear();
            write_text(value.filter(|&value| value != "null").unwrap_or_default(), &mut text);
            write_inert(to, text.to_str_lossy().as_bytes());
            to.push(delimiter);
        }
        if self.job.keep.is_empty() && found < self.fields.0.len() {
            return Err(RowError::OtherColumns(Names(self.fields.names().collect()), Names(names.into())));
        }
        Ok(())
    }
}
