//! One file's result as a line of text, and the order of such results.
//!
//! Intermediate files, the output file, `score` and `rank` all use these lines:
//!
//! ```text
//! path <TAB> score or "-" <TAB> positive <TAB> negative [<TAB> neutral=N] [<TAB> words=JSON] [<TAB> "undecodable"]
//! path <TAB> "failed" <TAB> reason
//! ```

use std::borrow::Cow;
use std::fmt;
use std::io::{self, BufRead, Read, Write};

use bstr::{ByteSlice, ByteVec};

use super::counts::Counts;
use super::figures::{Amount, Sentiment, balance, with_score_text};
use crate::work::path::{BytePath, Printable};
use crate::work::prefetch;

/// Far above a path of 4,096 bytes with every byte escaped, and 255 words that explain it.
const LONGEST_LINE: u64 = 1 << 17;

/// Where a file stands in a ranking, below every score.
const UNSCORED: f64 = -2.0;
const FAILED: f64 = -3.0;

/// Little enough to be parsed while it is in the cache, and while the next is on its way.
const READ_AT_ONCE: u64 = 128 << 10;
const LINES_FETCHED_AHEAD: usize = 16;

/// One file's result.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// The file, as the user named it.
    pub path: BytePath,
    /// Its counts, or why it could not be read. Under another method than counting, see [`Record::sentiment`].
    pub counts: Result<Counts, String>,
    /// Only where the counts do not say it all, since a ranking may have millions of records.
    details: Option<Box<Sentiment>>,
}

impl Eq for Record {}

/// A file and its sentiment, or why it has none, as they are written.
pub struct RecordLine<'a>(pub &'a BytePath, pub Result<&'a Sentiment, &'a str>);

impl RecordLine<'_> {
    pub fn with_newline(&self) -> String {
        let mut line = String::with_capacity(self.0.as_bytes().len() + 48);
        let _ = self.write(&mut line);
        line + "\n"
    }

    fn write(&self, to: &mut impl fmt::Write) -> fmt::Result {
        self.0.write(to)?;
        let sentiment = match self.1 {
            Ok(sentiment) => sentiment,
            Err(reason) => return write!(to, "\tfailed\t{}", Printable(reason)),
        };
        let mut add = |field: &str| to.write_char('\t').and_then(|()| to.write_str(field));
        match sentiment.score {
            Some(score) => with_score_text(score, &mut add)?,
            None => add("-")?,
        }
        for amount in [sentiment.positive, sentiment.negative] {
            Amount(amount).with_text(&mut add)?;
        }
        if let Some(neutral) = sentiment.neutral {
            write!(to, "\tneutral={neutral}")?;
        }
        if let Some(words) = &sentiment.words {
            write!(to, "\twords={}", serde_json::to_string(words).map_err(|_| fmt::Error)?)?;
        }
        if sentiment.undecodable { to.write_str("\tundecodable") } else { Ok(()) }
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.with_line(|line| line.write(f))
    }
}

impl Record {
    /// With the file's sentiment, or why it has none.
    pub fn new(path: BytePath, sentiment: Result<Sentiment, String>) -> Self {
        let sentiment = match sentiment {
            Ok(sentiment) => sentiment,
            Err(reason) => return Self { path, counts: Err(reason), details: None },
        };
        let Sentiment { positive, negative, undecodable, .. } = sentiment;
        let counts = Counts { positive: positive as u64, negative: negative as u64, undecodable };
        Self { path, counts: Ok(counts), details: (sentiment != counts.into()).then(|| sentiment.into()) }
    }

    /// What the file scored by any method, or why it could not be read.
    pub fn sentiment(&self) -> Result<Cow<'_, Sentiment>, &str> {
        let counts = *self.counts.as_ref().map_err(String::as_str)?;
        Ok(self.details.as_deref().map_or_else(|| Cow::Owned(counts.into()), Cow::Borrowed))
    }

    /// Higher for a record that comes earlier in a ranking.
    fn standing(&self) -> f64 {
        match (&self.details, &self.counts) {
            (Some(details), _) => details.score.unwrap_or(UNSCORED),
            (None, Ok(counts)) => counts.score().unwrap_or(UNSCORED),
            (None, Err(_)) => FAILED,
        }
    }

    /// The record with its newline.
    pub fn to_line(&self) -> String {
        self.with_line(|line| line.with_newline())
    }

    fn with_line<T>(&self, take: impl FnOnce(RecordLine) -> T) -> T {
        take(RecordLine(&self.path, self.sentiment().as_deref().map_err(|reason| *reason)))
    }

    /// The records of a stream, one a line. Blank lines are skipped.
    pub fn read_all(mut lines: impl BufRead) -> impl Iterator<Item = io::Result<Self>> {
        let (mut line, mut number) = (Vec::new(), 0);
        std::iter::from_fn(move || {
            loop {
                line.clear();
                number += 1;
                match lines.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line) {
                    Ok(0) => return None,
                    Ok(_) if line.trim_ascii().is_empty() => {}
                    Ok(_) => {
                        let complaint = || {
                            format!(
                                "line {number} is not a record (path, score, positive, negative, with tabs between)"
                            )
                        };
                        return Some(
                            Self::parse(&line).ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, complaint())),
                        );
                    }
                    Err(error) => return Some(Err(error)),
                }
            }
        })
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let line = str::from_utf8(line).ok()?.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        // `str::split` is made for longer fields than these.
        let (tabs, mut start) = (memchr::memchr_iter(b'\t', line.as_bytes()), 0);
        let mut fields = tabs.chain([line.len()]).map(|end| &line[std::mem::replace(&mut start, end + 1)..end]);
        let path = BytePath::unescape(fields.next()?);
        let score = fields.next()?;
        if score == "failed" {
            return Some(Self::new(path, Err(fields.next()?.into())));
        }
        let number = |text: &str| text.parse().ok().filter(|number: &f64| number.is_finite());
        let mut amount = || fields.next().and_then(Amount::parse).map(|Amount(amount)| amount);
        let (positive, negative) = (amount()?, amount()?);
        let mut sentiment =
            Sentiment { positive, negative, score: number(score).map(|it| it + 0.0), ..Sentiment::default() };
        for field in fields {
            match field.split_once('=') {
                Some(("neutral", neutral)) => sentiment.neutral = Some(number(neutral)?),
                Some(("words", words)) => sentiment.words = Some(serde_json::from_str(words).ok()?),
                None if field == "undecodable" => sentiment.undecodable = true,
                // A spreadsheet pads every row to the longest.
                None if field.is_empty() => {}
                _ => return None,
            }
        }
        // A line that was cut short inside its last number no longer agrees with its score.
        let agrees = match sentiment.neutral {
            Some(_) => sentiment.score.is_none_or(|score| score.abs() <= 1.0),
            None => sentiment.score == balance(positive, negative),
        };
        agrees.then(|| Self::new(path, Ok(sentiment)))
    }
}

/// Sorts by score, highest first; then come files with no score, then failed ones. Ties go by path.
pub fn rank(records: &mut [Record]) {
    sort_by_standing(records, Record::standing);
    for ties in records.chunk_by_mut(|a, b| a.standing() == b.standing()) {
        ties.sort_by(|a, b| a.path.cmp(&b.path));
    }
}

/// Does the same to lines that we wrote ourselves, and reads no more of them than it must.
///
/// Most of its time goes to waiting for memory. So only a line's standing and start are sorted, and its text is asked
/// for well before its turn.
pub fn rank_lines(from: &mut dyn BufRead, to: &mut dyn Write) -> io::Result<()> {
    let damaged = || io::Error::other("an intermediate file has a line that is not a record");
    let (mut text, mut places, mut start) = (Vec::new(), Vec::new(), 0);
    while from.take(READ_AT_ONCE).read_to_end(&mut text)? > 0 {
        from.read_until(b'\n', &mut text)?;
        for line in text[start..].lines_with_terminator() {
            places.push((standing_of(line).ok_or_else(damaged)?, start));
            start += line.len();
        }
    }
    sort_by_standing(&mut places, |&(standing, _)| standing);

    let (mut lines, mut upcoming) = (Vec::new(), places.iter().skip(LINES_FETCHED_AHEAD));
    for ties in places.chunk_by(|(a, _), (b, _)| a == b) {
        for line in ties.iter().filter_map(|&(_, start)| text[start..].lines_with_terminator().next()) {
            if let Some(&(_, start)) = upcoming.next() {
                prefetch(&text[start..]);
                prefetch(&text[text.len().min(start + 64)..]);
            }
            lines.push((path_of(line).ok_or_else(damaged)?, line));
        }
        lines.sort_by(|(a, _), (b, _)| a.cmp(b));
        lines.drain(..).try_for_each(|(_, line)| to.write_all(line))?;
    }
    Ok(())
}

/// Results mostly come in the order of their paths, and ties keep that, so few paths need comparing.
fn sort_by_standing<T>(items: &mut [T], standing: impl Fn(&T) -> f64) {
    items.sort_by(|a, b| standing(b).total_cmp(&standing(a)));
}

fn standing_of(line: &[u8]) -> Option<f64> {
    let mut tabs = memchr::memchr_iter(b'\t', line);
    Some(match &line[tabs.next()? + 1..tabs.next()?] {
        b"-" => UNSCORED,
        b"failed" => FAILED,
        score => str::from_utf8(score).ok()?.parse::<f64>().ok()? + 0.0,
    })
}

fn path_of(line: &[u8]) -> Option<Cow<'_, [u8]>> {
    let end = memchr::memchr2(b'\t', b'\\', line)?;
    if line[end] == b'\t' {
        return Some(line[..end].into());
    }
    Some(Vec::unescape_bytes(str::from_utf8(&line[..memchr::memchr(b'\t', line)?]).ok()?).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(path: &[u8], positive: u64, negative: u64) -> Record {
        Record::new(path.to_vec().into(), Ok(Counts { positive, negative, undecodable: positive == 2 }.into()))
    }

    fn in_order() -> Vec<Record> {
        let failed = Record::new(b"a.pdf".to_vec().into(), Err("not text".into()));
        let scored =
            [(&b"z"[..], 9, 0), (b"B\t\xff", 2, 1), (b"a", 4, 2), (b"even", 1, 1), (b"low", 0, 3), (b"blank", 0, 0)];
        scored.map(|(path, positive, negative)| record(path, positive, negative)).into_iter().chain([failed]).collect()
    }

    #[test]
    fn ranking_goes_by_score_then_path_with_no_score_last() {
        let mut records: Vec<_> = in_order().into_iter().rev().collect();
        rank(&mut records);
        assert_eq!(records, in_order());

        // As it is written, `\x80` would come before `a`.
        let ordered = [vec![record(b"a", 9, 0), record(b"z", 9, 0), record(b"\x80", 9, 0)], in_order()[1..].into()];
        let (lines, mut ranked) = (Vec::from_iter(ordered.concat().iter().map(Record::to_line)), Vec::new());
        rank_lines(&mut String::from_iter(lines.iter().rev().cloned()).as_bytes(), &mut ranked).unwrap();
        assert_eq!(ranked, lines.concat().as_bytes());
    }

    #[test]
    fn lines_rank_as_their_records_do_however_many_reads_they_take() {
        let numbered = |n: u64| record(format!("{}\\{n}", n * 7919 % 101).as_bytes(), n % 13, n % 7);
        let mut records = Vec::from_iter((0..20_000).map(numbered));
        let (text, mut ranked) = (String::from_iter(records.iter().map(Record::to_line)), Vec::new());
        assert!(text.len() as u64 > 3 * READ_AT_ONCE);
        rank_lines(&mut text.as_bytes(), &mut ranked).unwrap();
        rank(&mut records);
        assert!(ranked == String::from_iter(records.iter().map(Record::to_line)).as_bytes());
    }

    #[test]
    fn records_read_back() {
        let text: String = in_order().iter().map(|record| format!("{record}\r\n\n")).collect();
        assert_eq!(Record::read_all(text.as_bytes()).collect::<io::Result<Vec<_>>>().unwrap(), in_order());
    }

    #[test]
    fn a_line_that_was_cut_short_is_refused_by_number() {
        let error = Record::read_all(&b"a\t1\t1\t0\nb\t0\t12\t1"[..]).find_map(Result::err).unwrap();
        assert!(error.to_string().starts_with("line 2 "));
    }
}
