//! The second half of the counter: find the words of a folded window, and look them up.
//!
//! Text is unpredictable, so each step is a loop of its own with hardly a branch on the data: list
//! where words start, keep those that pass the lexicon's filter, then look those up in batches.
//!
//! A plain count then only adds up bits. For weights, explanations and rows, each listed word is passed on as a hit.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};

use super::batch::{self, Batch};
use super::counts::Counts;
use super::fold::Folder;
use super::lexicon::{Flags, Id, Lexicon, key_length};
use super::matcher::Matcher;
use super::offsets::{BLOCK, Offsets, WINDOW, each_bit};
use super::weights::PHRASE_SPAN;
use super::words::{INVISIBLE, LONGEST_WORD, fold};

const STEPS: usize = 3;

/// Scratch space for counting, which serves one text after another.
pub struct Counter {
    folder: Folder,
    starts: Offsets,
    /// Those of the words that pass the filter.
    candidates: Offsets,
    /// One for each step of a lookup.
    batches: Box<[Batch; STEPS]>,
    /// Those of one window.
    hits: Vec<Hit>,
}

/// A listed word, which may yet be part of a phrase or of a "won't".
#[derive(Clone, Copy)]
struct Hit {
    start: u16,
    end: u16,
    id: Id,
}

/// How far the counting of one text has come.
#[derive(Default)]
pub struct Progress {
    /// Those of the words that were not passed on as hits.
    pub counts: Counts,
    /// Whether they are to be. If their offsets matter, the text must have lost its invisible characters already.
    wants_hits: bool,
    /// How many bytes have been counted.
    offset: u64,
    /// Where the latest phrase ends.
    covered: u64,
    /// The next byte may continue a word that is too long to be listed.
    mid_word: bool,
    /// So it was in the last window, and the filter would only cost time.
    most_are_listed: bool,
}

impl Progress {
    pub fn new(wants_hits: bool) -> Self {
        Self { wants_hits, ..Self::default() }
    }
}

/// What came of trying to count a window.
enum Window {
    /// The bytes after the first `used` belong to the next window.
    Counted { used: usize },
    /// Nothing was counted, since invisible characters have to be dropped first.
    HasInvisible,
}

impl Counter {
    pub fn new() -> Self {
        Self {
            folder: Folder::new(),
            starts: Offsets::new(),
            candidates: Offsets::new(),
            batches: Box::new(std::array::from_fn(|_| Batch::new())),
            hits: Vec::new(),
        }
    }

    /// Counts a piece of UTF-8, which it may rewrite, and returns where the part that it did not use
    /// is. That part, a window or so, must start the next piece. The `last` piece is used up.
    ///
    /// `on_hit` is given entries in order, each with its offset in the whole text.
    pub fn count(
        &mut self,
        matcher: &Matcher,
        progress: &mut Progress,
        text: &mut [u8],
        last: bool,
        mut on_hit: impl FnMut(u64, Id),
    ) -> Range<usize> {
        let (mut unused, lookahead) = (0..text.len(), if matcher.has_phrases() { PHRASE_SPAN } else { 0 });
        while !unused.is_empty() && (last || unused.len() > WINDOW + lookahead) {
            let rest = &mut text[unused.clone()];
            let ends = rest.len() <= WINDOW;
            let window = if ends { &*rest } else { without_open_contraction(whole_characters(&rest[..=WINDOW])) };
            match self.count_any_window(matcher, progress, window, ends) {
                Window::Counted { used } => {
                    self.pass_on_hits(matcher, progress, rest, &mut on_hit);
                    (unused.start, progress.offset) = (unused.start + used, progress.offset + used as u64);
                }
                // Few texts have any, so they pay for a second try, and the others for no search.
                Window::HasInvisible => unused.end = unused.start + drop_invisible(rest),
            }
        }
        unused
    }

    fn count_any_window(&mut self, matcher: &Matcher, progress: &mut Progress, text: &[u8], ends: bool) -> Window {
        dispatch!(matcher.level, simd => self.count_window(simd, matcher, progress, text, ends))
    }

    /// `text` starts with the window that has just been counted.
    fn pass_on_hits(
        &mut self,
        matcher: &Matcher,
        progress: &mut Progress,
        text: &[u8],
        on_hit: &mut impl FnMut(u64, Id),
    ) {
        // Long and irregular words were found apart from the others.
        if !self.hits.is_sorted_by_key(|hit| hit.start) {
            self.hits.sort_by_key(|hit| hit.start);
        }
        for Hit { start, end, id } in self.hits.drain(..) {
            let (offset, end) = (progress.offset + u64::from(start), usize::from(end));
            if offset < progress.covered {
                continue;
            }
            let weights = matcher.weights.as_ref().filter(|_| matcher.lexicon.flags(id).0 & Flags::STARTS_PHRASE != 0);
            if let Some((phrase, length)) = weights.and_then(|weights| weights.phrase(id, &text[end..], matcher.rule)) {
                progress.covered = progress.offset + (end + length) as u64;
                on_hit(offset, phrase);
            } else if !(matches!(text.get(end), Some(b'\'' | 0xe2)) && matcher.rule.excludes(text, end)) {
                on_hit(offset, id);
            }
        }
    }

    #[inline(always)]
    fn count_window<S: Simd>(
        &mut self,
        simd: S,
        matcher: &Matcher,
        progress: &mut Progress,
        text: &[u8],
        ends: bool,
    ) -> Window {
        let mid_word = progress.mid_word;
        progress.counts.undecodable |= !self.folder.fold(simd, text, matcher.rule, mid_word);
        if self.folder.has_invisible {
            return Window::HasInvisible;
        }
        let folded = &mut self.folder.folded[..text.len()];

        let mut used = text.len();
        if !ends {
            // The last word may go on, so it is left for the next window, unless it is hopeless.
            let start = word_start(folded, text.len());
            progress.mid_word = text.len() - start > LONGEST_WORD;
            // A last hyphen might be half of a `--`.
            used = if progress.mid_word { text.len() - usize::from(text.ends_with(b"-")) } else { start };
            folded[start..].fill(0);
        }
        if mid_word {
            let end = word_end(folded, 0);
            folded[..end].fill(0);
        }

        for &at in &self.folder.irregular {
            if folded[at] != 0 {
                let word = word_start(folded, at)..word_end(folded, at);
                let key = fold(&String::from_utf8_lossy(&text[word.clone()]));
                look_up_one(matcher, progress, &mut self.hits, key.as_bytes(), text, word.clone());
                folded[word].fill(0);
            }
        }
        self.look_up(simd, matcher, progress, text);
        Window::Counted { used }
    }

    #[inline(always)]
    fn look_up<S: Simd>(&mut self, simd: S, matcher: &Matcher, progress: &mut Progress, text: &[u8]) {
        let lexicon = &*matcher.lexicon;
        self.starts.fill_with_words(simd, &*self.folder.folded, text.len());
        if !progress.most_are_listed {
            self.sift(simd, lexicon);
        }
        let candidates = if progress.most_are_listed { &self.starts } else { &self.candidates };
        let (folded, count, mut hits) = (&*self.folder.folded, candidates.batches().len(), 0);
        // At each turn one batch is loaded, and each of the two before it takes its next step.
        for turn in 0..count + STEPS - 1 {
            let at_step = |step| turn.checked_sub(step).filter(|&number| number < count);
            if let Some(number) = at_step(0) {
                let (starts, listed) = candidates.batch(number);
                for at in each_bit(self.batches[number % STEPS].load(simd, lexicon, folded, starts, listed)) {
                    let word = starts[at].into()..word_end(folded, starts[at].into());
                    look_up_one(matcher, progress, &mut self.hits, &folded[word.clone()], text, word);
                }
            }
            if let Some(number) = at_step(1) {
                self.batches[number % STEPS].try_first_places(simd, lexicon);
            }
            let Some(number) = at_step(2) else { continue };
            let (batch, (starts, _)) = (&mut self.batches[number % STEPS], candidates.batch(number));
            let mut found = batch.try_second_places(lexicon);
            hits += found.count_ones() as usize;
            let end = |at: usize| starts[at] + key_length(batch.key(at)) as u16;
            if progress.wants_hits {
                self.hits.extend(each_bit(found).map(|at| Hit { start: starts[at], end: end(at), id: batch.ids[at] }));
                continue;
            }
            // Searching the text for "n't" would cost every word something. Few listed words end in `n`.
            for at in each_bit(found & batch.having(simd, Flags::ENDS_IN_N)) {
                if matcher.rule.excludes(text, end(at).into()) {
                    found &= !(1 << at);
                }
            }
            progress.counts.positive += u64::from((found & batch.having(simd, Flags::POSITIVE)).count_ones());
            progress.counts.negative += u64::from((found & batch.having(simd, Flags::NEGATIVE)).count_ones());
        }
        progress.most_are_listed = 3 * hits > 2 * self.starts.count();
    }

    /// Lists the words that pass the filter.
    #[inline(always)]
    fn sift<S: Simd>(&mut self, simd: S, lexicon: &Lexicon) {
        // Appending as we go would make each load wait for the store before it, on CPUs that guard against store bypass.
        let mut passed = [0; WINDOW / 2 / BLOCK];
        for (passed, (starts, listed)) in passed.iter_mut().zip(self.starts.batches()) {
            *passed = listed & lexicon.filter.may_contain_each(simd, &batch::heads(simd, &self.folder.folded, starts));
        }
        self.candidates.clear();
        for (&passed, (starts, _)) in passed.iter().zip(self.starts.batches()) {
            self.candidates.extend(simd, starts, passed);
        }
    }
}

/// For a word that vectors cannot deal with. `key` is its folded form.
fn look_up_one(
    matcher: &Matcher,
    progress: &mut Progress,
    hits: &mut Vec<Hit>,
    key: &[u8],
    text: &[u8],
    word: Range<usize>,
) {
    match matcher.lexicon.find(key) {
        Some(id) if progress.wants_hits => hits.push(Hit { start: word.start as u16, end: word.end as u16, id }),
        Some(id) if !matcher.rule.excludes(text, word.end) => progress.counts += matcher.lexicon.flags(id).counts(),
        _ => {}
    }
}

fn word_start(folded: &[u8], within: usize) -> usize {
    memchr::memrchr(0, &folded[..within]).map_or(0, |gap| gap + 1)
}

fn word_end(folded: &[u8], within: usize) -> usize {
    memchr::memchr(0, &folded[within..]).map_or(folded.len(), |length| within + length)
}

/// All before the character that holds the last byte.
fn whole_characters(text: &[u8]) -> &[u8] {
    let back = text.iter().rev().take(4).position(|byte| byte & 0xc0 != 0x80).unwrap_or(0);
    &text[..text.len() - 1 - back]
}

/// Leaves out a last `'` or `'t` after an `n`, since only what follows it tells whether the word
/// before it counts. That word is then the window's last, and waits for the next window.
fn without_open_contraction(text: &[u8]) -> &[u8] {
    let before_t = text.strip_suffix(b"t").or(text.strip_suffix(b"T")).unwrap_or(text);
    match before_t.strip_suffix(b"'").or(before_t.strip_suffix("’".as_bytes())) {
        Some(word @ [.., b'n' | b'N']) => word,
        _ => text,
    }
}

/// Closes up a text over its invisible characters, and returns its new length.
pub fn drop_invisible(text: &mut [u8]) -> usize {
    let [first, second] = INVISIBLE.map(|character| character.encode_utf8(&mut [0; 4]).as_bytes()[0]);
    let (mut kept, mut moved, mut searched) = (0, 0, 0);
    while let Some(distance) = memchr::memchr2(first, second, &text[searched..]) {
        let at = searched + distance;
        let (character, width) = bstr::decode_utf8(&text[at..]);
        searched = at + width;
        if character.is_some_and(|character| INVISIBLE.contains(&character)) {
            text.copy_within(moved..at, kept);
            kept += at - moved;
            moved = searched;
            // Broken bytes on its two sides must not meet, and make a character.
            if kept > 0 && bstr::decode_last_utf8(&text[..kept]).0.is_none() {
                text[kept] = b' ';
                kept += 1;
            }
        }
    }
    text.copy_within(moved.., kept);
    kept + text.len() - moved
}
