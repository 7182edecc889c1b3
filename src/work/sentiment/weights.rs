//! What the words of a lexicon weigh, and the phrases that they start.

use foldhash::HashMap;

use super::lexicon::{Flags, Id, Lexicon};
use super::weighted_list::{WeightedList, words_of};
use super::words::{WordRule, fold};

/// A phrase is looked for in this many bytes after its first word.
pub const PHRASE_SPAN: usize = 1024;

/// Phrases have ids too, after the words'.
pub struct Weights {
    /// In billionths, by id.
    weights: Vec<i64>,
    /// As the entries were written, by id. Nothing for a word that only starts a phrase.
    names: Vec<Option<Box<str>>>,
    /// By a word's id, a bit for each byte (modulo 64) that the second word of one of its phrases starts with.
    initials: Vec<u64>,
    /// By the id of the words so far and the next word, the id of them all.
    longer: HashMap<Id, HashMap<String, Id>>,
}

impl Weights {
    pub fn new(list: &WeightedList, rule: WordRule) -> (Lexicon, Self) {
        let entries =
            Vec::from_iter(list.0.iter().filter_map(|(name, weight)| Some((words_of(name, rule)?, name, *weight))));
        let flags = |words: &[String], weight: i64| match weight {
            _ if words.len() > 1 => Flags::STARTS_PHRASE,
            1.. => Flags::POSITIVE,
            0 => 0,
            _ => Flags::NEGATIVE,
        };
        let firsts = entries.iter().map(|(words, _, weight)| (&words[0][..], flags(words, *weight)));
        let lexicon = Lexicon::new(entries.len(), firsts);
        let ids = lexicon.ids();
        let mut table =
            Self { weights: vec![0; ids], names: vec![None; ids], initials: vec![0; ids], longer: HashMap::default() };
        for (words, name, weight) in &entries {
            let Some(first) = lexicon.find(words[0].as_bytes()) else { continue };
            if let Some(second) = words.get(1) {
                table.initials[first as usize] |= 1 << (second.as_bytes()[0] % 64);
            }
            let id = words[1..].iter().fold(first, |id, word| table.extend(id, word)) as usize;
            (table.weights[id], table.names[id]) = (*weight, Some(name[..].into()));
        }
        (lexicon, table)
    }

    fn extend(&mut self, id: Id, word: &str) -> Id {
        let unused = self.weights.len() as Id;
        let longer = *self.longer.entry(id).or_default().entry(word.into()).or_insert(unused);
        if longer == unused {
            self.weights.push(0);
            self.names.push(None);
        }
        longer
    }

    pub fn has_phrases(&self) -> bool {
        !self.longer.is_empty()
    }

    #[inline(always)]
    pub fn weight(&self, id: Id) -> i64 {
        self.weights[id as usize]
    }

    pub fn name(&self, id: Id) -> String {
        self.names[id as usize].as_deref().unwrap_or_default().into()
    }

    /// The longest phrase that starts with this word, and how much of the text `after` it that takes.
    #[inline]
    pub fn phrase(&self, first: Id, after: &[u8], rule: WordRule) -> Option<(Id, usize)> {
        match *after {
            [b' ', next, ..]
                if next.is_ascii_alphabetic() && self.initials[first as usize] >> ((next | 0x20) % 64) & 1 == 0 =>
            {
                None
            }
            _ => self.walk(first, &after[..after.len().min(PHRASE_SPAN)], rule),
        }
    }

    fn walk(&self, mut id: Id, text: &[u8], rule: WordRule) -> Option<(Id, usize)> {
        let (mut longest, mut end) = (None, 0);
        while let Some(nexts) = self.longer.get(&id)
            && let Some(word) = rule.next_in_phrase(&text[end..])
            && let Some(&longer) = nexts.get(&fold(&String::from_utf8_lossy(&text[end..][word.clone()])))
        {
            (id, end) = (longer, end + word.end);
            if self.names[id as usize].is_some() && !rule.excludes(text, end) {
                longest = Some((id, end));
            }
        }
        longest
    }
}
