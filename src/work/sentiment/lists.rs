//! Word lists: the built-in ones, and those that users write.

use std::borrow::Cow;
use std::fmt;
use std::io::{self, Read};
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};

use super::lexicon::{Flags, Lexicon};
use super::words::{INVISIBLE, LONGEST_ENTRY, WordRule, fold, may_be_folded_word};
use crate::work::path::Printable;

const POSITIVE: &str = include_str!("../../../data/positive.txt");
const NEGATIVE: &str = include_str!("../../../data/negative.txt");

const LARGEST_LIST: usize = 16 << 20;

/// Unicode's line ends, and ASCII's separators of files, groups and records.
const LINE_ENDS: [char; 10] =
    ['\n', '\r', '\u{b}', '\u{c}', '\u{85}', '\u{2028}', '\u{2029}', '\u{1c}', '\u{1d}', '\u{1e}'];

/// A user's list, reduced to the entries that can match, one a line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WordList(pub(crate) String);

/// Why a list was refused.
#[derive(Debug, thiserror::Error)]
pub enum ListError {
    /// It could not be read.
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    /// It is past the limit on size.
    #[error("it is larger than the limit of {} MiB", LARGEST_LIST >> 20)]
    TooLarge,
    /// It has only blank lines and comments.
    #[error("it has no entries; write one word a line")]
    Empty,
    /// None of its entries is one word.
    #[error("it has no usable entry ({0}); write one word a line, in UTF-8")]
    NothingUsable(Unusable),
}

/// The entries of a list that are not one word.
#[derive(Debug, PartialEq, Eq)]
pub struct Unusable {
    /// How many there are.
    pub count: usize,
    /// The start of the first.
    pub example: String,
}

impl Unusable {
    pub(super) fn add(to: &mut Option<Self>, entry: &str) {
        to.get_or_insert_with(|| Self { count: 0, example: entry.chars().take(40).collect() }).count += 1;
    }
}

impl fmt::Display for Unusable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (count, example) = (self.count, Printable(&self.example));
        let entries = if count == 1 { "entry is not one word:" } else { "entries are not one word, such as" };
        write!(f, "{count} {entries} \"{example}\"")?;
        if self.example.contains(char::REPLACEMENT_CHARACTER) { f.write_str(", which is not UTF-8") } else { Ok(()) }
    }
}

impl WordList {
    /// Reads one entry a line, in UTF-8 or what a byte order mark says. Also returns the entries
    /// that are not one word under `rule`.
    pub fn read(list: impl Read, rule: WordRule) -> Result<(Self, Option<Unusable>), ListError> {
        let text = read_text(list)?;
        let (mut words, mut any_usable, mut unusable) = (String::new(), false, None);
        for entry in entries(&text) {
            let word = fold(entry);
            let fits = word.len() <= LONGEST_ENTRY;
            let is_usable = fits && (rule.is_one_word(entry) || rule.is_one_word(&word));
            if is_usable || (fits && may_be_folded_word(&word)) {
                words.extend([&word, "\n"]);
            }
            if is_usable {
                any_usable = true;
            } else {
                Unusable::add(&mut unusable, entry);
            }
        }
        if !any_usable {
            return Err(unusable.map_or(ListError::Empty, ListError::NothingUsable));
        }
        Ok((Self(words), unusable))
    }

    /// A list that comes from a journal may be in lower case and NFC only, so this folds it.
    fn folded(&self) -> Vec<Cow<'static, str>> {
        self.0.lines().map(|word| fold(word).into()).collect()
    }
}

pub(super) fn read_text(list: impl Read) -> Result<String, ListError> {
    let mut bytes = Vec::new();
    if list.take(LARGEST_LIST as u64 + 1).read_to_end(&mut bytes)? > LARGEST_LIST {
        return Err(ListError::TooLarge);
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace(INVISIBLE, ""))
}

fn entries(list: &str) -> impl Iterator<Item = &str> {
    // Lists joined with `cat` have byte order marks in the middle.
    let is_padding = |character: char| character.is_whitespace() || matches!(character, '\u{1f}' | '\u{feff}');
    list.split(LINE_ENDS)
        .map(move |line| line.trim_matches(is_padding))
        .filter(|line| !line.is_empty() && !line.starts_with([';', '#']))
}

/// The built-in lists are folded already, and their few entries that are not words match nothing.
pub fn lexicon(positive: Option<&WordList>, negative: Option<&WordList>) -> Arc<Lexicon> {
    static BUILT_IN: LazyLock<Arc<Lexicon>> = LazyLock::new(|| {
        let flagged = |list, flag| built_in(list).map(move |word| (word, flag));
        let lines = [POSITIVE, NEGATIVE].map(|list| memchr::memchr_iter(b'\n', list.as_bytes()).count() + 1);
        let words = flagged(POSITIVE, Flags::POSITIVE).chain(flagged(NEGATIVE, Flags::NEGATIVE));
        Arc::new(Lexicon::new(lines.iter().sum(), words))
    });
    if positive.is_none() && negative.is_none() {
        return BUILT_IN.clone();
    }
    let words = |list: Option<_>, ours| list.map_or_else(|| built_in(ours).map(Cow::from).collect(), WordList::folded);
    let lists = [(words(positive, POSITIVE), Flags::POSITIVE), (words(negative, NEGATIVE), Flags::NEGATIVE)];
    let mut flagged = Vec::from_iter(lists.iter().flat_map(|(words, flag)| words.iter().map(|word| (&**word, *flag))));
    // Short words are the common ones.
    flagged.sort_unstable_by_key(|(word, _)| word.len());
    Arc::new(Lexicon::new(flagged.len(), flagged.into_iter()))
}

/// The same as `entries`, but quicker, for our own lists. They are read at every start.
fn built_in(list: &str) -> impl Iterator<Item = &str> + Clone {
    let comments = list.split_inclusive('\n').take_while(|line| line.starts_with(';') || line.trim().is_empty());
    list[comments.map(str::len).sum()..].split_ascii_whitespace()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(bytes: &[u8]) -> Result<(WordList, Option<Unusable>), ListError> {
        WordList::read(bytes, WordRule::Letters)
    }

    #[test]
    fn a_list_reads_the_same_however_it_was_saved() {
        let utf16: Vec<u8> = "\u{feff}good\r\ncafé\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let saved = [
            "; header\r\n\r\n  GOOD\t\r\n# note\r\nCafe\u{301}",
            "\u{feff}good\r\u{feff}café\u{a0}\r",
            "\u{ad}# note\nｇo\u{ad}od\u{2028}\u{2060} cafe\u{2060}\u{301}\u{c}",
        ];
        for bytes in saved.map(str::as_bytes).into_iter().chain([&utf16[..]]) {
            assert_eq!(read(bytes).unwrap(), (WordList("good\ncafé\n".into()), None));
        }
    }

    #[test]
    fn our_own_lists_have_the_entries_that_a_users_copy_would() {
        for list in [POSITIVE, NEGATIVE] {
            assert!(built_in(list).eq(entries(list)));
        }
    }

    #[test]
    fn entries_that_are_not_one_word_are_counted_with_an_example() {
        let (list, unusable) = read(b"not good\na+\ncaf\xe9\nwell-made\nfine\n").unwrap();
        assert_eq!(list.0, "fine\n");
        assert_eq!(unusable, Some(Unusable { count: 4, example: "not good".into() }));
        assert_eq!(WordList::read(&b"well-made\na--b"[..], WordRule::Hyphenated).unwrap().0.0, "well-made\n");
    }

    #[test]
    fn an_empty_unusable_or_endless_list_is_refused() {
        assert!(matches!(read(b"; nothing\n"), Err(ListError::Empty)));
        assert!(matches!(read(b"good,1\n"), Err(ListError::NothingUsable(_))));
        assert!(matches!(WordList::read(io::repeat(b'a'), WordRule::Letters), Err(ListError::TooLarge)));
    }

    #[test]
    fn the_built_in_lists_are_folded() {
        assert!(entries(POSITIVE).chain(entries(NEGATIVE)).all(|entry| fold(entry) == entry));
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn any_bytes_give_a_refusal_or_a_list_whose_words_are_found(bytes in prop::collection::vec(any::<u8>(), 0..400)) {
            if let Ok((list, _)) = read(&bytes) {
                let lexicon = lexicon(Some(&list), None);
                prop_assert!(list.0.lines().all(|word| lexicon.find(word.as_bytes()).is_some_and(|id| lexicon.flags(id).counts().positive == 1)));
            }
        }
    }
}
