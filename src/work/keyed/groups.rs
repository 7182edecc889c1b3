//! As many lines as fit in memory, gathered by key.

use std::hash::BuildHasher;
use std::io::{self, Write};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::run::{RunWriter, Tag};

/// Each time that there are this many more groups, we ask whether looking for them has been worth it.
const TRIAL: usize = 1 << 16;
const FETCHED_TOGETHER: usize = 128;

/// Offsets into the text.
struct Line {
    start: u32,
    key_end: u32,
    end: u32,
    /// The next line of its group, or zero.
    next: u32,
    times: u32,
}

#[derive(Default)]
pub struct Groups {
    text: Vec<u8>,
    lines: Vec<Line>,
    /// For each group, its key and the index of its first line.
    firsts: Vec<Tag>,
    /// The index of each key's last line.
    lasts: HashTable<u32>,
    hasher: RandomState,
    /// How many lines have joined a group.
    joined: usize,
    /// Keys have hardly repeated, so each line is now a group of its own. Sorting still keeps them in order.
    has_given_up: bool,
}

impl Line {
    fn key<'a>(&self, text: &'a [u8]) -> &'a [u8] {
        &text[self.start as usize..self.key_end as usize]
    }
}

impl Groups {
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// It must stay well under 4 GiB.
    pub fn memory(&self) -> usize {
        self.text.len() + size_of_val(&self.lines[..]) + size_of_val(&self.firsts[..]) + 12 * self.lasts.len()
    }

    /// `line` has its newline.
    #[inline]
    pub fn add(&mut self, line: &[u8], key_length: usize) {
        let Self { text, lines, lasts, hasher, .. } = self;
        let ((key, rest), index) = (line.split_at(key_length), lines.len() as u32);
        if self.has_given_up {
            return self.begin_group(line, key);
        }
        let key_of = |&line: &u32| lines[line as usize].key(text);
        match lasts.entry(hasher.hash_one(key), |last| key_of(last) == key, |last| hasher.hash_one(key_of(last))) {
            Entry::Occupied(mut entry) => {
                self.joined += 1;
                let last = &mut lines[*entry.get() as usize];
                if text[last.key_end as usize..last.end as usize] == *rest && last.times < u32::MAX {
                    last.times += 1;
                } else {
                    (last.next, *entry.get_mut()) = (index, index);
                    self.push(line, key);
                }
            }
            Entry::Vacant(entry) => {
                entry.insert(index);
                self.begin_group(line, key);
                self.has_given_up = self.firsts.len().is_multiple_of(TRIAL) && 4 * self.joined < self.firsts.len();
            }
        }
    }

    fn begin_group(&mut self, line: &[u8], key: &[u8]) {
        self.firsts.push(Tag::new(key, self.lines.len()));
        self.push(line, key);
    }

    fn push(&mut self, line: &[u8], key: &[u8]) {
        let start = self.text.len() as u32;
        self.text.extend(line);
        let (key_end, end) = (start + key.len() as u32, self.text.len() as u32);
        self.lines.push(Line { start, key_end, end, next: 0, times: 1 });
    }

    /// Sorts by the keys' first bytes, then each set of ties by the next, and so on. Keys with a long common start,
    /// such as URLs, then cost a pass more and not a cache miss at each comparison.
    fn sort(&mut self) {
        let mut unsorted = vec![(0..self.firsts.len(), 0)];
        while let Some((range, depth)) = unsorted.pop() {
            let (mut start, firsts) = (range.start, &mut self.firsts[range]);
            if depth > 0 {
                for first in &mut *firsts {
                    *first = Tag::new(&self.lines[first.index()].key(&self.text)[depth..], first.index());
                }
            }
            firsts.sort_unstable();
            for ties in firsts.chunk_by(|a, &b| a.ties_with(b)) {
                if ties.len() > 1 {
                    unsorted.push((start..start + ties.len(), depth + Tag::BYTES));
                }
                start += ties.len();
            }
        }
    }

    /// Brings these lines into the cache. In a loop that does nothing else, the misses overlap.
    fn fetch(&self, firsts: &[Tag]) {
        let ends = |line: &Line| self.text[line.start as usize] ^ self.text[line.end as usize - 1];
        std::hint::black_box(firsts.iter().fold(0, |sum, first| sum ^ ends(&self.lines[first.index()])));
    }

    fn write_group(&self, mut index: usize, run: &mut RunWriter) -> io::Result<()> {
        loop {
            let line = &self.lines[index];
            run.add(line.times.into(), &self.text[line.start as usize..line.end as usize])?;
            index = line.next as usize;
            if index == 0 {
                return Ok(());
            }
        }
    }

    /// Writes them as a run, and forgets them.
    pub fn drain(&mut self, to: &mut dyn Write) -> io::Result<()> {
        self.sort();
        let mut run = RunWriter::new(to);
        for firsts in self.firsts.chunks(FETCHED_TOGETHER) {
            self.fetch(firsts);
            for first in firsts {
                self.write_group(first.index(), &mut run)?;
            }
        }
        self.text.clear();
        self.lines.clear();
        self.firsts.clear();
        self.lasts.clear();
        (self.joined, self.has_given_up) = (0, false);
        run.finish()
    }
}
