//! Every word that VADER's lists or rules know.

use std::sync::LazyLock;

use foldhash::HashMap;

use crate::work::sentiment::lexicon::{KEY_BYTES, Lexicon};

const VALENCES: &str = include_str!("../../../../data/vader/lexicon.txt");
const EMOJI: &str = include_str!("../../../../data/vader/emoji.txt");
const NEGATIONS: &str = include_str!("../../../../data/vader/negations.txt");
const BOOSTERS: &str = include_str!("../../../../data/vader/boosters.txt");
const IDIOMS: &str = include_str!("../../../../data/vader/idioms.txt");

/// For each length of a short word, the bits that it takes.
const MASKS: [u128; KEY_BYTES + 1] = {
    let (mut masks, mut length) = ([0; _], 1);
    while length <= KEY_BYTES {
        masks[length] = masks[length - 1] << 8 | 0xff;
        length += 1;
    }
    masks
};

pub static VOCABULARY: LazyLock<Vocabulary> = LazyLock::new(Vocabulary::new);

/// A word's place among the meanings. Zero is any that is not known.
pub type Term = u16;

/// The words that a rule names.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Role {
    #[default]
    None,
    No,
    Or,
    Kind,
    Of,
    Least,
    AtOrVery,
    But,
    Never,
    SoOrThis,
    Without,
    Doubt,
}

const ROLES: [(&str, Role); 14] = [
    ("no", Role::No),
    ("or", Role::Or),
    ("nor", Role::Or),
    ("kind", Role::Kind),
    ("of", Role::Of),
    ("least", Role::Least),
    ("at", Role::AtOrVery),
    ("very", Role::AtOrVery),
    ("but", Role::But),
    ("never", Role::Never),
    ("so", Role::SoOrThis),
    ("this", Role::SoOrThis),
    ("without", Role::Without),
    ("doubt", Role::Doubt),
];

#[derive(Clone, Copy, Default)]
pub struct Meaning {
    pub valence: Option<f64>,
    /// What it adds to the valence of a word after it. Zero unless it is a booster.
    pub boost: f64,
    pub negates: bool,
    pub role: Role,
    pub is_in_phrase: bool,
}

/// Runs of words, each with a number.
pub type Phrases = Vec<(Vec<Term>, f64)>;

pub struct Vocabulary {
    lexicon: Lexicon,
    /// By the lexicon's ids.
    terms: Vec<Term>,
    pub words: Vec<&'static str>,
    pub meanings: Vec<Meaning>,
    /// Each has a valence that replaces its word's.
    pub idioms: Phrases,
    pub boosters: Phrases,
    pub emoji: HashMap<char, &'static str>,
}

fn pairs(list: &'static str) -> impl Iterator<Item = (&'static str, &'static str)> {
    list.lines().filter_map(|line| line.split_once('\t'))
}

fn numbers(list: &'static str) -> impl Iterator<Item = (&'static str, f64)> {
    pairs(list).filter_map(|(words, number)| Some((words, number.parse().ok()?)))
}

#[derive(Default)]
struct Builder {
    terms: HashMap<&'static str, Term>,
    words: Vec<&'static str>,
    meanings: Vec<Meaning>,
}

impl Builder {
    fn meaning(&mut self, word: &'static str) -> &mut Meaning {
        let term = usize::from(*self.terms.entry(word).or_insert(self.words.len() as Term));
        if term == self.words.len() {
            self.words.push(word);
            self.meanings.push(Meaning::default());
        }
        &mut self.meanings[term]
    }

    fn phrases(&mut self, list: &'static str) -> Phrases {
        let mut term = |word| {
            self.meaning(word).is_in_phrase = true;
            self.terms[word]
        };
        let phrases = numbers(list).filter(|(words, _)| words.contains(' '));
        phrases.map(|(words, number)| (words.split(' ').map(&mut term).collect(), number)).collect()
    }
}

impl Vocabulary {
    fn new() -> Self {
        let mut builder = Builder::default();
        builder.meaning("");
        // The package looks words up in lower case, so it never finds `:Þ`, which is the only kind that is not ASCII.
        for (word, valence) in numbers(VALENCES).filter(|(word, _)| word.is_ascii()) {
            builder.meaning(word).valence = Some(valence);
        }
        for (word, boost) in numbers(BOOSTERS) {
            builder.meaning(word).boost = boost;
        }
        for word in NEGATIONS.lines() {
            builder.meaning(word).negates = true;
        }
        for (word, role) in ROLES {
            builder.meaning(word).role = role;
        }
        let [idioms, boosters] = [IDIOMS, BOOSTERS].map(|list| builder.phrases(list));
        let Builder { words, meanings, .. } = builder;
        let lexicon = Lexicon::new(words.len() - 1, words[1..].iter().map(|&word| (word, 0)));
        let mut terms = vec![0; lexicon.ids()];
        for (term, id) in (1..).zip(words[1..].iter().filter_map(|word| lexicon.find(word.as_bytes()))) {
            terms[id as usize] = term;
        }
        let emoji = pairs(EMOJI).filter_map(|(emoji, name)| Some((emoji.chars().next()?, name))).collect();
        Self { lexicon, terms, words, meanings, idioms, boosters, emoji }
    }

    /// Most words fail this. It takes what `term` does.
    #[inline(always)]
    pub fn may_know(&self, padded: &[u8], length: usize) -> bool {
        let head = padded.first_chunk().map_or(0, |&bytes| u64::from_le_bytes(bytes)) & MASKS[length.min(8)] as u64;
        self.lexicon.filter.may_contain(head) | (length > KEY_BYTES)
    }

    /// The word is the first `length` bytes of `padded`, in lower case and with no NUL. At least 16 bytes are there.
    #[inline(always)]
    pub fn term(&self, padded: &[u8], length: usize) -> Term {
        let Some(&bytes) = padded.first_chunk().filter(|_| length <= KEY_BYTES) else {
            return self.lexicon.find(&padded[..length]).map_or(0, |id| self.terms[id as usize]);
        };
        let key = u128::from_le_bytes(bytes) & MASKS[length];
        let key = [key as u64, (key >> 64) as u64];
        let probe = self.lexicon.find_short(key);
        self.terms[probe.id as usize] * Term::from(probe.found)
    }
}
