//! `:::` and its kin: lists, paired and combined.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use super::error::SourceError;
use super::lines::LineEnd;
use super::rows::{Items, Rows, text_of};
use crate::messages::mapreduce::{Input, MOST_ARGUMENT_BYTES, MOST_TASKS};
use crate::store::cannot;
use crate::work::path::shown;

const SEPARATORS: [&str; 4] = [":::", ":::+", "::::", "::::+"];
/// What an item takes in memory, besides its bytes.
const ITEM: usize = 48;

pub fn is_separator(word: &OsStr) -> bool {
    SEPARATORS.iter().any(|separator| word == *separator)
}

enum List {
    Values(Vec<OsString>),
    File(OsString),
}

/// The end of a command line, from its first separator on.
pub struct Lists {
    /// Each with whether it is paired with the one before.
    lists: Vec<(List, bool)>,
}

impl Lists {
    pub fn parse(words: &[OsString]) -> Result<Self, SourceError> {
        let mut lists = Vec::new();
        for part in words.chunk_by(|_, next| !is_separator(next)) {
            let (separator, words) = (part[0].as_encoded_bytes(), &part[1..]);
            let is_paired = separator.ends_with(b"+");
            if is_paired && lists.is_empty() {
                return Err(SourceError::NothingToPair);
            } else if !separator.starts_with(b"::::") {
                lists.push((List::Values(words.into()), is_paired));
            } else if words.is_empty() {
                return Err(SourceError::NoFile);
            } else {
                lists.extend(words.iter().map(|file| (List::File(file.clone()), is_paired)));
            }
        }
        Ok(Self { lists })
    }

    pub fn count(&self) -> usize {
        self.lists.len()
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.lists.iter().filter_map(|(list, _)| if let List::File(file) = list { Some(Path::new(file)) } else { None })
    }

    /// A task takes up to `rows_a_task` of them. Too many are refused before any is made.
    pub fn rows(self, end: LineEnd, rows_a_task: usize) -> Result<Rows, SourceError> {
        if let [(List::File(path), _)] = &self.lists[..]
            && (path == "-" || !Path::new(path).is_file())
        {
            let (stream, name) = open(path.as_ref())?;
            return Ok(Rows::arriving(stream, name, end)?);
        }
        let mut groups: Vec<Vec<Vec<u8>>> = Vec::new();
        for (list, is_paired) in self.lists {
            let values = read(list, end)?;
            match groups.last_mut().filter(|_| is_paired) {
                Some(group) if group.len() != values.len() => {
                    return Err(SourceError::Unequal(values.len(), group.len()));
                }
                Some(group) => {
                    for (row, value) in group.iter_mut().zip(values) {
                        row.push(0);
                        row.extend(value);
                    }
                }
                None => groups.push(values),
            }
        }
        let rows: f64 = groups.iter().map(|group| group.len() as f64).product();
        let mean_length = |group: &Vec<Vec<u8>>| {
            group.iter().map(|row| row.len() + 1).sum::<usize>() as f64 / group.len().max(1) as f64
        };
        if rows / rows_a_task as f64 > MOST_TASKS as f64 {
            return Err(SourceError::TooMany);
        } else if rows * groups.iter().map(mean_length).sum::<f64>() > MOST_ARGUMENT_BYTES as f64 {
            return Err(SourceError::TooLarge);
        }
        Ok(Rows::known((0..rows as usize).map(move |number| combination(&groups, number))))
    }
}

/// The last group varies fastest.
fn combination(groups: &[Vec<Vec<u8>>], mut number: usize) -> Input {
    let mut chosen = smallvec::SmallVec::<[&[u8]; 8]>::new();
    for group in groups.iter().rev() {
        chosen.push(&group[number % group.len()]);
        number /= group.len();
    }
    chosen.reverse();
    Input::of_values(chosen.join(&0))
}

fn open(path: &Path) -> io::Result<(Box<dyn Read + Send>, String)> {
    if path == Path::new("-") {
        return Ok((Box::new(io::stdin()), "standard input".into()));
    }
    Ok((Box::new(File::open(path).map_err(cannot("read", path))?), shown(path).to_string()))
}

fn read(list: List, end: LineEnd) -> Result<Vec<Vec<u8>>, SourceError> {
    let (stream, name) = match list {
        List::Values(values) => return Ok(values.into_iter().map(OsString::into_vec).collect()),
        List::File(path) => open(path.as_ref())?,
    };
    let (mut values, mut bytes) = (Vec::new(), 0);
    for item in Items::new(text_of(stream, end), name, end) {
        let item = item?;
        bytes += item.len() + ITEM;
        values.push(item);
        if bytes > MOST_ARGUMENT_BYTES {
            return Err(SourceError::TooLarge);
        }
    }
    Ok(values)
}
