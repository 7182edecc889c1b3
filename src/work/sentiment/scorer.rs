//! Scores a stream, a file, or many short texts.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use fearless_simd::Level;
use rustix::fs::CWD;
use serde::{Deserialize, Serialize};

use super::counter::drop_invisible;
use super::counts::Counts;
use super::encoding::TextEncoding;
use super::figures::Sentiment;
use super::lists::{self, WordList};
use super::matcher::Matcher;
use super::tally::Tally;
use super::vader::{self, Vader};
use super::weighted_list::WeightedList;
use super::weights::Weights;
use super::words::{INVISIBLE, WordRule};
use super::{ranges, text};
use crate::work::cancel::Cancel;
use crate::work::fault::Fault;
use crate::work::input::{Content, InputFile};
use crate::work::packing;
use crate::work::parallel::{Divisible, Surroundings};

/// How to score texts. The default is to count the words of the Opinion Lexicon, under the `letters` rule, in UTF-8.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Analysis {
    /// What a word is. VADER has a rule of its own.
    pub rule: WordRule,
    /// The encoding of texts that have no byte order mark.
    pub encoding: TextEncoding,
    /// Replaces the built-in positive words, for a count.
    pub positive: Option<WordList>,
    /// Replaces the built-in negative words, for a count.
    pub negative: Option<WordList>,
    /// What makes the score.
    pub method: Method,
    /// How many of the entries that weighed most to name.
    pub explain: u8,
}

/// What makes a score.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Method {
    /// The numbers of positive and of negative words.
    #[default]
    Count,
    /// The sums of the positive and of the negative weights.
    Weights(WeightedList),
    /// The rules and the lexicon of VADER.
    Vader,
}

/// An [`Analysis`] with its lookup tables built. Clones share them, across threads too.
///
/// ```
/// use evenkeel::{Analysis, Method, Scorer};
///
/// let counts = Scorer::new(&Analysis::default()).count("Good food, GREAT view, awful chairs.".as_bytes())?;
/// assert_eq!((counts.positive, counts.negative), (2, 1));
///
/// let vader = Scorer::new(&Analysis { method: Method::Vader, ..Analysis::default() });
/// assert_eq!(vader.score("Not good!".as_bytes())?.score, Some(-0.4015));
/// # Ok::<(), evenkeel::Fault>(())
/// ```
#[derive(Clone)]
pub struct Scorer {
    pub(super) matcher: Matcher,
    is_vader: bool,
}

/// Short texts, to be scored together.
#[derive(Default)]
pub struct Texts {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Texts {
    /// Its bytes are UTF-8, unless they are broken.
    pub fn push(&mut self, text: &[u8]) {
        self.push_with(|to| to.extend(text));
    }

    /// The same, for a text that `write` appends.
    #[inline]
    pub fn push_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.bytes);
        self.ends.push(self.bytes.len());
        self.bytes.push(0);
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    fn drop_invisible(&mut self) {
        let has = |it: &char| memchr::memmem::find(&self.bytes, it.encode_utf8(&mut [0; 4]).as_bytes()).is_some();
        let may_have_any = INVISIBLE.iter().any(has);
        let (mut start, mut kept) = (0, 0);
        for end in self.ends.iter_mut().filter(|_| may_have_any) {
            let length = drop_invisible(&mut self.bytes[start..=*end]);
            self.bytes.copy_within(start..start + length, kept);
            (start, kept) = (*end + 1, kept + length);
            *end = kept - 1;
        }
        self.bytes.truncate(self.ends.last().map_or(0, |end| end + 1));
    }
}

impl Scorer {
    /// Builds the tables, and picks the widest vectors that this CPU has.
    pub fn new(analysis: &Analysis) -> Self {
        let Analysis { rule, encoding, ref positive, ref negative, ref method, explain } = *analysis;
        let (lexicon, weights) = match method {
            Method::Weights(list) => {
                let (lexicon, weights) = Weights::new(list, rule);
                (lexicon.into(), Some(weights.into()))
            }
            Method::Count | Method::Vader => (lists::lexicon(positive.as_ref(), negative.as_ref()), None),
        };
        let matcher = Matcher { lexicon, rule, encoding, level: Level::new(), weights, explain: explain.into() };
        Self { matcher, is_vader: *method == Method::Vader }
    }

    /// Counts the listed words of a stream of any length, in constant memory. It may be compressed.
    pub fn count(&self, text: impl Read) -> Result<Counts, Fault> {
        Ok(self.tally("".as_ref(), buffered(text), &Cancel::default())?.counts)
    }

    /// Counts a file. If it is large, up to `threads` threads share it.
    pub fn count_path(&self, path: &Path, threads: usize) -> Result<Counts, Fault> {
        let input = InputFile::open(path)?;
        refuse_json(path)?;
        with_threads(threads, |surroundings| Ok(self.tally_file(path, input, surroundings)?.counts))
    }

    /// Scores a stream by the analysis's method. It may be compressed. VADER takes up to 32 MiB of text.
    pub fn score(&self, text: impl Read) -> Result<Sentiment, Fault> {
        self.score_stream("".as_ref(), buffered(text), &Cancel::default())
    }

    /// Scores a file. If it is large, up to `threads` threads share it, except under VADER.
    pub fn score_path(&self, path: &Path, threads: usize) -> Result<Sentiment, Fault> {
        self.score_listed(path, 0, threads)
    }

    /// The same, for a file that was seen to have this size.
    pub(crate) fn score_listed(&self, path: &Path, size: u64, threads: usize) -> Result<Sentiment, Fault> {
        with_threads(threads, |surroundings| self.score_file(path, Content::open(CWD, path, size)?, surroundings))
    }

    /// Scores many short texts, far quicker than singly. An empty one has no sentiment.
    pub fn score_all<T: AsRef<str>>(&self, texts: impl IntoIterator<Item = T>) -> Vec<Option<Sentiment>> {
        let (mut batch, mut scored) = (Texts::default(), Vec::new());
        for text in texts {
            batch.push(text.as_ref().as_bytes());
            if batch.size() > text::CHUNK {
                self.score_texts(&mut batch, &mut scored);
            }
        }
        self.score_texts(&mut batch, &mut scored);
        scored
    }

    /// Empties `texts`, and appends their sentiments.
    pub(crate) fn score_texts(&self, texts: &mut Texts, scored: &mut Vec<Option<Sentiment>>) {
        let starts = std::iter::once(0).chain(texts.ends.iter().map(|end| end + 1));
        let ranges = starts.zip(&texts.ends).map(|(start, &end)| start..end);
        if self.is_vader {
            let mut vader = Vader::new(self.matcher.level, self.matcher.explain);
            scored.extend(ranges.map(|text| (!text.is_empty()).then(|| vader.score(&texts.bytes[text]))));
        } else {
            let mut has_text = Vec::from_iter(ranges.map(|text| !text.is_empty())).into_iter();
            texts.drop_invisible();
            text::count_each(&self.matcher, &mut texts.bytes, &texts.ends, |tally| {
                scored.push((has_text.next() == Some(true)).then(|| tally.sentiment(&self.matcher)));
            });
        }
        texts.bytes.clear();
        texts.ends.clear();
    }

    pub(crate) fn score_file(
        &self,
        name: &Path,
        content: Content,
        surroundings: &Surroundings,
    ) -> Result<Sentiment, Fault> {
        refuse_json(name)?;
        match content {
            Content::Whole(bytes) => self.score_stream(name, &bytes[..], surroundings.cancel),
            Content::File(input) if self.is_vader => self.score_by_vader(name, buffered(input.file)),
            Content::File(input) => Ok(self.tally_file(name, input, surroundings)?.sentiment(&self.matcher)),
        }
    }

    fn score_stream(&self, name: &Path, text: impl BufRead, cancel: &Cancel) -> Result<Sentiment, Fault> {
        match self.is_vader {
            true => self.score_by_vader(name, text),
            false => Ok(self.tally(name, text, cancel)?.sentiment(&self.matcher)),
        }
    }

    fn tally_file(&self, name: &Path, input: InputFile, surroundings: &Surroundings) -> Result<Tally, Fault> {
        if input.size >= 2 * ranges::RANGE && text::is_utf8(&input.file, self.matcher.encoding)? {
            return ranges::count(&self.matcher, input, ranges::RANGE, surroundings);
        }
        // Stopping at the size saves the read that finds the end. Files under /proc claim to be empty.
        let text = input.file.take(if input.size == 0 { u64::MAX } else { input.size });
        self.tally(name, buffered(text), surroundings.cancel)
    }

    fn tally(&self, name: &Path, text: impl BufRead, cancel: &Cancel) -> Result<Tally, Fault> {
        text::count(&self.matcher, packing::unpacked(name, text)?, cancel)
    }

    fn score_by_vader(&self, name: &Path, text: impl BufRead) -> Result<Sentiment, Fault> {
        let mut bytes = Vec::new();
        packing::unpacked(name, text)?.take(vader::LONGEST_TEXT as u64 + 1).read_to_end(&mut bytes)?;
        let encoding = text::sniff(&bytes, self.matcher.encoding)?;
        if bytes.len() > vader::LONGEST_TEXT {
            let limit = vader::LONGEST_TEXT >> 20;
            return Err(Fault::Failed(format!("it is past VADER's limit of {limit} MiB for one text; give --lines")));
        }
        let (text, _, undecodable) = encoding.decode(&bytes);
        let sentiment = Vader::new(self.matcher.level, self.matcher.explain).score(text.as_bytes());
        Ok(Sentiment { score: sentiment.score.filter(|_| !text.is_empty()), undecodable, ..sentiment })
    }
}

fn buffered(text: impl Read) -> impl BufRead {
    BufReader::with_capacity(text::HEAD, text)
}

/// JSON's `false` is a negative word.
pub fn refuse_json(name: &Path) -> Result<(), Fault> {
    if packing::is_named_json(name) {
        return Err(Fault::Failed("it is JSON, whose syntax is not prose; name its text with --column".into()));
    }
    Ok(())
}

fn with_threads<T>(threads: usize, work: impl FnOnce(&Surroundings) -> T) -> T {
    std::thread::scope(|scope| {
        let ask_for_help = |task: Arc<dyn Divisible>| {
            for task in std::iter::repeat_n(task, threads.saturating_sub(1)) {
                // This thread does the share of any that cannot be started.
                let _ = std::thread::Builder::new().spawn_scoped(scope, move || while task.help() {});
            }
        };
        work(&Surroundings { cancel: &Cancel::default(), ask_for_help: &ask_for_help })
    })
}
