//! Writes rows in the result's shape. What passes is written first, with a delimiter after each part of it.

use super::error::RowError;
use super::job::{RowJob, Shape, TableShape};
use crate::work::cells::write_inert;
use crate::work::sentiment::{Method, Sentiment, in_a_line};

/// A column's name as a JSON key, with its colon.
pub fn json_key(name: &str) -> Vec<u8> {
    format!("{}:", serde_json::Value::from(name)).into_bytes()
}

pub fn write_json_text(to: &mut Vec<u8>, text: &[u8]) -> Result<(), RowError> {
    serde_json::to_writer(to, simdutf8::basic::from_utf8(text).or(Err(RowError::NotUtf8))?).or(Err(RowError::NotUtf8))
}

/// A few bytes that are written for every row. Copying a fixed number, and taking some back, needs no call.
#[derive(Clone, Copy)]
struct Snippet([u8; 32], usize);

impl Snippet {
    fn new(bytes: &[u8]) -> Self {
        Self(std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)), bytes.len())
    }

    #[inline]
    fn write(&self, to: &mut Vec<u8>) {
        let end = to.len() + self.1;
        to.extend_from_slice(&self.0);
        to.truncate(end);
    }
}

/// What is added to each row.
pub struct Ending {
    is_json: bool,
    has_whole_amounts: bool,
    /// Whether every number has four decimals or fewer.
    is_rounded: bool,
    /// What comes before each added value.
    leads: Vec<Snippet>,
    end: Snippet,
    /// Nothing but for a table.
    pub header: Vec<u8>,
}

impl Ending {
    pub fn new(job: &RowJob) -> Self {
        let (names, has_whole_amounts) = (job.added(), job.analysis.method == Method::Count);
        let (mut leads, end, header): (Vec<Vec<u8>>, &[u8], _) = match &job.shape {
            Shape::Table(TableShape { header, delimiter, has_crlf, .. }) => {
                let (end, added) =
                    (if *has_crlf { "\r\n" } else { "\n" }, names.join(&char::from(*delimiter).to_string()));
                (
                    vec![vec![*delimiter]; names.len()],
                    end.as_bytes(),
                    [header.as_bytes(), (added + end).as_bytes()].concat(),
                )
            }
            _ => (names.iter().map(|name| [b",", &json_key(name)[..]].concat()).collect(), b"}\n", Vec::new()),
        };
        leads[0].remove(0);
        let (leads, end) = (leads.iter().map(|lead| Snippet::new(lead)).collect(), Snippet::new(end));
        Self {
            is_json: header.is_empty(),
            has_whole_amounts,
            is_rounded: job.analysis.method == Method::Vader,
            leads,
            end,
            header,
        }
    }

    pub fn write(&self, to: &mut Vec<u8>, sentiment: Option<&Sentiment>) {
        let nothing: &[u8] = if self.is_json { b"null" } else { b"" };
        let mut leads = self.leads.iter();
        if let Some(&Sentiment { positive, negative, score, neutral, ref words, .. }) = sentiment {
            let numbers = [Some(positive), Some(negative), score].into_iter().chain(neutral.map(Some));
            for ((place, number), lead) in numbers.enumerate().zip(&mut leads) {
                lead.write(to);
                match number {
                    Some(count) if self.has_whole_amounts && place < 2 => write_whole(to, count as u64),
                    Some(number) => write_fraction(to, number, self.is_rounded),
                    None => to.extend(nothing),
                }
            }
            if let Some((words, lead)) = words.as_ref().and_then(|words| Some((words, leads.next()?))) {
                lead.write(to);
                match self.is_json {
                    true => serde_json::to_writer(&mut *to, words).expect("words can be written, and to memory"),
                    false => write_inert(to, in_a_line(words).as_bytes()),
                }
            }
        }
        for lead in leads {
            lead.write(to);
            to.extend(nothing);
        }
        self.end.write(to);
    }
}

#[inline]
fn write_whole(to: &mut Vec<u8>, number: u64) {
    match number {
        ..10 => to.push(b'0' + number as u8),
        _ => to.extend(itoa::Buffer::new().format(number).as_bytes()),
    }
}

/// Always with a point, since some readers take a column's type from its first rows. Most have four decimals or fewer.
#[inline]
fn write_fraction(to: &mut Vec<u8>, number: f64, is_rounded: bool) {
    let scaled = (number.abs() * 1e4 + 0.5) as u32;
    if !is_rounded && f64::from(scaled) / 1e4 != number.abs() {
        return serde_json::to_writer(to, &number).expect("a number can be written, and to memory");
    }
    to.push(b'-');
    to.truncate(to.len() - usize::from(number >= 0.0));
    write_whole(to, (scaled / 10_000).into());
    let digits = [1000, 100, 10, 1].map(|unit| (scaled / unit % 10) as u8);
    let zeros = (u32::from_be_bytes(digits).trailing_zeros() / 8).min(3) as usize;
    let [a, b, c, d] = digits.map(|digit| b'0' + digit);
    to.extend_from_slice(&[b'.', a, b, c, d]);
    to.truncate(to.len() - zeros);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_written_as_short_as_reads_back() {
        for number in (-30_000..30_000).map(|n| f64::from(n) / 1e4).chain([1.0 / 3.0, 1e12, -2.00005]) {
            let mut written = Vec::new();
            write_fraction(&mut written, number, false);
            assert_eq!(String::from_utf8(written).unwrap(), format!("{number:?}"));
        }
    }
}
