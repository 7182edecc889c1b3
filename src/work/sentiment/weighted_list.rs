//! `--lexicon`: words and phrases with weights, as they are published or as a spreadsheet saves them.

use std::collections::BTreeMap;
use std::io::Read;

use serde::{Deserialize, Serialize};

use super::lists::{ListError, Unusable, read_text};
use super::words::{LONGEST_ENTRY, WordRule, fold};
use crate::work::cells::{Cells, unquoted};
use crate::work::path::Printable;

/// Weights are whole numbers of this much, so that a sum does not depend on its order.
pub const ONE: f64 = 1e9;
const HEAVIEST: f64 = 1e6;
/// A header, and a title or so above it.
const MOST_LEADING: usize = 5;
const WEIGHT_NAMES: [&str; 7] = ["weight", "score", "value", "valence", "polarity", "rating", "mean"];

/// A user's lexicon, reduced to the entries that can match.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WeightedList(
    /// Each entry folded, with its weight in billionths.
    pub(crate) Vec<(String, i64)>,
);

/// Why a lexicon was refused.
#[derive(Debug, thiserror::Error)]
pub enum LexiconError {
    /// It could not be read, or is too large.
    #[error(transparent)]
    List(#[from] ListError),
    /// This line, which starts with this text, is not an entry and a weight.
    #[error("line {0} is not a word, then a tab, comma or semicolon, then a weight of up to a million: \"{text}\"", text = Printable(.1))]
    NoWeight(usize, String),
    /// The comma in this line may be a decimal one.
    #[error(
        "line {0} may have a weight with a decimal comma; divide the columns with tabs or semicolons, or name them all in a header"
    )]
    DecimalComma(usize),
    /// Its header has the weights in this column.
    #[error("its header has the weights in column {0}; put them in the second")]
    Misplaced(usize),
    /// It has no entry that could match.
    #[error("it has no word with a weight; write a word, then a tab, comma or semicolon, then a number")]
    Empty,
}

/// What was left out of a lexicon.
#[derive(Debug, Default, PartialEq)]
pub struct Omitted {
    /// Entries that have more than letters, spaces, hyphens and apostrophes.
    pub unusable: Option<Unusable>,
    /// Entries that come again with another weight. The last stands.
    pub overruled: Option<Unusable>,
    /// Lines above the first entry that have no weight, and are not plainly a header.
    pub skipped: Option<Unusable>,
}

impl WeightedList {
    /// Reads UTF-8, or what a byte order mark says.
    pub fn read(list: impl Read, rule: WordRule) -> Result<(Self, Omitted), LexiconError> {
        let text = read_text(list)?.replace("\r\n", "\n");
        let lines = (1..).zip(text.split(['\n', '\r']).map(|line| line.trim_start_matches('\u{feff}')));
        let is_blank = |line: &str| line.chars().all(|it| it.is_whitespace() || ",;\"".contains(it));
        let lines = Vec::from_iter(lines.filter(|(_, line)| !is_blank(line)));
        let sound_lines =
            |&delimiter: &u8| lines.iter().take(1000).filter(|it| entry(&cells(it.1, delimiter)).is_some()).count();
        // Of equals the last is taken, since a comma may also be a decimal one.
        let delimiter = b",;\t".iter().copied().max_by_key(sound_lines).unwrap_or(b',');

        let (mut weights, mut omitted, mut leading) = (BTreeMap::new(), Omitted::default(), Vec::<usize>::new());
        let mut has_begun = false;
        for (number, line) in lines {
            let cells = cells(line, delimiter);
            let Some((written, weight)) = entry(&cells) else {
                if line.trim_start().starts_with(['#', ';']) {
                    continue;
                } else if has_begun || leading.len() == MOST_LEADING || cells.get(1).is_some_and(|it| is_numeric(it)) {
                    return Err(LexiconError::NoWeight(number, line.chars().take(60).collect()));
                }
                let is_among = |names: &[&str], cell: &String| names.iter().any(|it| cell.eq_ignore_ascii_case(it));
                if cells.get(1).is_some_and(|second| is_among(&WEIGHT_NAMES, second)) {
                    (has_begun, omitted.skipped) = (true, None);
                } else if let Some(place @ 2..) = cells.iter().position(|cell| is_among(&WEIGHT_NAMES[..2], cell)) {
                    return Err(LexiconError::Misplaced(place + 1));
                } else {
                    Unusable::add(&mut omitted.skipped, &cells[0]);
                }
                leading.push(cells.iter().filter(|name| !name.is_empty()).count());
                continue;
            };
            has_begun = true;
            let is_whole =
                |cell: &String| !cell.is_empty() && cell.trim_start_matches('-').bytes().all(|it| it.is_ascii_digit());
            let is_unnamed = leading.last().is_none_or(|&names| names < cells.len());
            if delimiter == b',' && is_unnamed && cells.get(1..3).is_some_and(|pair| pair.iter().all(is_whole)) {
                return Err(LexiconError::DecimalComma(number));
            }
            match words_of(written, rule) {
                None => Unusable::add(&mut omitted.unusable, written),
                Some(words) => {
                    let before = weights.insert(words.join(" "), (fold(written), weight));
                    if before.is_some_and(|(_, before)| before != weight) {
                        Unusable::add(&mut omitted.overruled, written);
                    }
                }
            }
        }
        if weights.is_empty() { Err(LexiconError::Empty) } else { Ok((Self(weights.into_values().collect()), omitted)) }
    }
}

/// A line whose quotes make no sense, as an emoticon's may not, has none.
fn cells(line: &str, delimiter: u8) -> Vec<String> {
    let (bytes, mut cells) = (line.as_bytes(), Cells::new(Some(delimiter)));
    let text = |cell: &[u8]| String::from_utf8_lossy(cell).trim().to_owned();
    match cells.read(bytes) {
        Ok(_) => cells.iter(bytes).map(|cell| text(&unquoted(cell.trim_ascii()))).collect(),
        Err(_) => bytes.split(|&byte| byte == delimiter).map(text).collect(),
    }
}

/// Whether it was meant for a number, or is what a program writes when it has none.
fn is_numeric(cell: &str) -> bool {
    (cell.contains(char::is_numeric) && !cell.contains(char::is_alphabetic))
        || cell.parse::<f64>().is_ok()
        || cell.starts_with('#')
        || ["n/a", "na", "null", "none"].iter().any(|none| cell.eq_ignore_ascii_case(none))
}

fn entry(cells: &[String]) -> Option<(&str, i64)> {
    let [written, weight, ..] = cells else { return None };
    let weight: f64 = weight.replacen(',', ".", 1).replacen('−', "-", 1).parse().ok()?;
    (weight.abs() <= HEAVIEST && !written.is_empty()).then(|| (&written[..], (weight * ONE).round() as i64))
}

/// The folded words of an entry. Nothing unless it is all words, and what may come between those of a phrase.
pub(super) fn words_of(entry: &str, rule: WordRule) -> Option<Vec<String>> {
    let (mut rest, mut words) = (entry, Vec::new());
    while !rest.is_empty() {
        let word = rule.next_in_phrase(rest.as_bytes()).filter(|word| word.start == 0 || !words.is_empty())?;
        words.push(fold(&rest[word.clone()]));
        rest = &rest[word.end..];
    }
    Some(words).filter(|words| !words.is_empty() && fold(entry).len() <= LONGEST_ENTRY)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(list: &str) -> Result<(WeightedList, Omitted), LexiconError> {
        WeightedList::read(list.as_bytes(), WordRule::Letters)
    }

    #[test]
    fn a_lexicon_reads_the_same_however_it_was_saved() {
        let clean = WeightedList(vec![("good".into(), 2_500_000_000), ("not good".into(), -2_000_000_000)]);
        for saved in [
            "good\t2.5\nnot good\t-2",
            "good\t2.5\t0.9\t[2, 3; 2]\r\nnot good\t-2\t0.1\t[-2, -2]\r\n",
            "\u{feff}My words;\r\nWord;Weight\r\nGood;2,5\r\n;\r\n\"not good\";−2\r\n",
            "good;2,5\rnot good;-2,0\r",
            "# made by hand\nword,weight,votes\ngood,\"2,5\",3\n not good , -2,4\n",
            "good, +2.5,\nnot good, -2,\n",
        ] {
            assert_eq!(read(saved).unwrap(), (clean.clone(), Omitted::default()), "{saved}");
        }
    }

    #[test]
    fn what_is_left_out_is_counted() {
        let (list, omitted) = read("nice\t\n:)\t2\n\"\t1\ngr8\t3\nok\t1\nOK\t2\ncan't stand\t-3\n").unwrap();
        assert_eq!(Vec::from_iter(list.0.iter().map(|(entry, _)| entry)), ["can't stand", "ok"]);
        assert_eq!([omitted.unusable, omitted.overruled, omitted.skipped].map(|it| it.unwrap().count), [3, 1, 1]);
    }

    #[test]
    fn what_could_be_misread_is_refused_with_its_line() {
        for (list, cause) in [
            ("good,2,5\nbad,-3\n", "line 1 may have a weight with a decimal comma"),
            ("word,weight\nbad,-3\ngood,2,5\n", "line 3 may have"),
            ("good\t2\nbad\n", "line 2 is not a word"),
            ("good\t1,234.5\nbad\t1\n", "line 1 is not a word"),
            ("good\t2\nbad\tNaN\n", "line 2 is not a word"),
            ("good\tNaN\nbad\t-1\n", "line 1 is not a word"),
            ("good\t#DIV/0!\nbad\t-1\n", "line 1 is not a word"),
            ("good\t２\nbad\t-1\n", "line 1 is not a word"),
            ("word,weight\ngreat,\nbad,-1\n", "line 2 is not a word"),
            ("word,id,weight\ngood,1,2.5\n", "the weights in column 3"),
            ("good\nbad\n", "no word with a weight"),
        ] {
            assert!(read(list).unwrap_err().to_string().contains(cause), "{list}");
        }
    }
}
