//! From a text's tokens to its four numbers. The order of the arithmetic is the package's, since sums that should be
//! zero may not be, and their sign counts.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use fearless_simd::Level;

use super::tokens::Tokens;
use super::vocabulary::{Meaning, Phrases, Role, Term, VOCABULARY, Vocabulary};
use crate::work::sentiment::figures::{Sentiment, Word, heaviest};

/// What a word gains by being in capitals, where not all are.
const CAPITALS: f64 = 0.733;
const NEGATED: f64 = -0.74;
/// How much of a booster's effect reaches one, two and three words on.
const REACH: [f64; 3] = [1.0, 0.95, 0.9];
/// For "never so good".
const UNHEARD_OF: f64 = 1.25;
/// The compound score is `sum / sqrt(sum² + this)`.
const SPREAD: f64 = 15.0;

pub struct Vader {
    vocabulary: &'static Vocabulary,
    level: Level,
    explain: usize,
    tokens: Tokens,
    /// The places of the tokens that are not neutral, with their valences.
    valences: Vec<(usize, f64)>,
}

impl Vader {
    pub fn new(level: Level, explain: usize) -> Self {
        Self { vocabulary: &VOCABULARY, level, explain, tokens: Tokens::default(), valences: Vec::new() }
    }

    pub fn score(&mut self, text: &[u8]) -> Sentiment {
        self.tokens.read(text, self.vocabulary, self.level);
        let text = Text { tokens: &self.tokens, vocabulary: self.vocabulary, has_small_letters: OnceCell::new() };
        let mut but = None;
        self.valences.clear();
        for place in self.tokens.candidates() {
            let meaning = text.meaning(place);
            if let Some(listed) = meaning.valence {
                let valence = text.valence(place, listed);
                if valence != 0.0 {
                    self.valences.push((place, valence));
                }
            } else if meaning.role == Role::But {
                but.get_or_insert(place);
            }
        }
        if let Some(but) = but {
            shift_weight_past(but, &mut self.valences);
        }
        Sentiment { words: (self.explain > 0).then(|| self.words()), ..self.figures() }
    }

    fn figures(&self) -> Sentiment {
        let Tokens { ref all, exclamations, questions, .. } = self.tokens;
        let asking = match questions {
            0 | 1 => 0.0,
            2 | 3 => f64::from(questions) * 0.18,
            _ => 0.96,
        };
        let emphasis = f64::from(exclamations.min(4)) * 0.292 + asking;
        if self.valences.is_empty() {
            return Sentiment { neutral: Some(all.len().min(1) as f64), score: Some(0.0), ..Sentiment::default() };
        }
        let (mut sum, mut positive, mut negative, mut neutral) = (0.0, 0.0, 0.0, all.len());
        for &(_, valence) in self.valences.iter().filter(|(_, valence)| *valence != 0.0) {
            (sum, neutral) = (sum + valence, neutral - 1);
            // Each counts for one, as a neutral word does, and its valence besides.
            positive += if valence > 0.0 { valence + 1.0 } else { 0.0 };
            negative += if valence < 0.0 { 1.0 - valence } else { 0.0 };
        }
        if sum != 0.0 {
            sum += emphasis.copysign(sum);
        }
        if positive > negative {
            positive += emphasis;
        } else if positive < negative {
            negative += emphasis;
        }
        let total = positive + negative + neutral as f64;
        let [positive, negative, neutral] = [positive, negative, neutral as f64].map(|part| rounded(part / total, 1e3));
        let compound = rounded((sum / (sum * sum + SPREAD).sqrt()).clamp(-1.0, 1.0), 1e4);
        Sentiment { positive, negative, neutral: Some(neutral), score: Some(compound), ..Sentiment::default() }
    }

    fn words(&self) -> Vec<Word> {
        let mut totals = BTreeMap::<Term, f64>::new();
        for &(place, valence) in &self.valences {
            *totals.entry(self.tokens.all[place].term).or_default() += valence;
        }
        let word =
            |(term, total)| Word { word: self.vocabulary.words[usize::from(term)].into(), total: rounded(total, 1e4) };
        heaviest(totals.into_iter().map(word).collect(), self.explain)
    }
}

/// To the nearest whole number of `1 / scale`, as Python rounds: by the exact value, and a true tie to even.
#[inline]
fn rounded(value: f64, scale: f64) -> f64 {
    // Adding this leaves no bits for a fraction, which rounds without a call on any CPU.
    const WHOLE: f64 = (3u64 << 51) as f64;
    let scaled = value * scale;
    let mut nearest = scaled + WHOLE - WHOLE;
    if (scaled - nearest).abs() == 0.5 {
        let lost = value.mul_add(scale, -scaled);
        if lost != 0.0 {
            nearest = scaled + 0.5f64.copysign(lost);
        }
    }
    nearest / scale
}

/// Halves what comes before the first "but", and adds half to what comes after. But the package finds each valence
/// by its value, so it changes the first word that has that value now, which may be an earlier one.
fn shift_weight_past(but: usize, valences: &mut [(usize, f64)]) {
    let mut by_value = BTreeSet::new();
    for index in 0..valences.len() {
        let valence = valences[index].1;
        let earlier = by_value.range((valence.to_bits(), 0)..=(valence.to_bits(), index)).next().copied();
        if let Some(earlier) = earlier {
            by_value.remove(&earlier);
            by_value.insert((valence.to_bits(), index));
        }
        let first = earlier.map_or(index, |(_, first)| first);
        valences[first].1 = valence * if valences[first].0 < but { 0.5 } else { 1.5 };
        by_value.insert((valences[first].1.to_bits(), first));
    }
}

/// One text's tokens, as the rules see them.
struct Text<'a> {
    tokens: &'a Tokens,
    vocabulary: &'a Vocabulary,
    has_small_letters: OnceCell<bool>,
}

impl Text<'_> {
    /// Before the start and past the end, that of an unknown word.
    #[inline]
    fn meaning(&self, place: usize) -> &Meaning {
        &self.vocabulary.meanings[self.tokens.all.get(place).map_or(0, |token| token.term.into())]
    }

    /// What capitals add at this place, to a word of this valence.
    fn stress(&self, place: usize, valence: f64) -> f64 {
        let Tokens { all, .. } = self.tokens;
        let stands_out = self.tokens.is_upper(all[place])
            && *self.has_small_letters.get_or_init(|| !all.iter().all(|&token| self.tokens.is_upper(token)));
        match stands_out {
            false => 0.0,
            true if valence > 0.0 => CAPITALS,
            true => -CAPITALS,
        }
    }

    /// Of a word that is `listed` with a valence, in its company.
    fn valence(&self, place: usize, listed: f64) -> f64 {
        let (own, next) = (self.meaning(place), self.meaning(place + 1));
        if own.boost != 0.0 || (own.role == Role::Kind && next.role == Role::Of) {
            return 0.0;
        }
        let before = [1, 2, 3].map(|distance| self.meaning(place.wrapping_sub(distance)));
        let roles = before.map(|meaning| meaning.role);
        let mut valence = match roles {
            [Role::No, _, _] | [_, Role::No, _] | [Role::Or, _, Role::No] => listed * NEGATED,
            _ if own.role == Role::No && next.valence.is_some() => 0.0,
            _ => listed,
        };
        valence += self.stress(place, valence);
        for back in (0..place.min(3)).filter(|&back| before[back].valence.is_none()) {
            let (earlier, Meaning { boost, negates, .. }) = (place - back - 1, *before[back]);
            if boost != 0.0 {
                valence += (if valence < 0.0 { -boost } else { boost } + self.stress(earlier, valence)) * REACH[back];
            }
            valence *= match (back, roles) {
                // For the third word back, the package does not ask for "never" if the nearest is "so".
                (1, [Role::SoOrThis, Role::Never, _])
                | (2, [_, Role::SoOrThis, Role::Never] | [Role::SoOrThis, ..]) => UNHEARD_OF,
                (1, [Role::Doubt, Role::Without, _])
                | (2, [Role::Doubt, _, Role::Without] | [_, Role::Doubt, Role::Without]) => 1.0,
                _ if negates || self.tokens.has_contraction(self.tokens.all[earlier]) => NEGATED,
                _ => 1.0,
            };
            // It looks for idioms only here, so not in a text's first three words.
            if back == 2 {
                valence = self.with_phrases(place, valence);
            }
        }
        let is_least = roles[0] == Role::Least && before[0].valence.is_none() && roles[1] != Role::AtOrVery;
        if is_least { valence * NEGATED } else { valence }
    }

    /// There are at least three words before this place.
    fn with_phrases(&self, place: usize, mut valence: f64) -> f64 {
        // Any phrase that could count has the word itself, or the second before it.
        if !self.meaning(place).is_in_phrase && !self.meaning(place - 2).is_in_phrase {
            return valence;
        }
        let find = |phrases: &Phrases, (back, length): (usize, usize)| {
            let terms = self.tokens.all.get(place - back..place - back + length)?.iter().map(|token| &token.term);
            phrases.iter().find(|(phrase, _)| phrase.iter().eq(terms.clone())).map(|&(_, number)| number)
        };
        let spans = [(0, 3), (0, 2), (1, 2), (2, 3), (2, 2), (3, 3), (3, 2)];
        valence = spans.into_iter().find_map(|span| find(&self.vocabulary.idioms, span)).unwrap_or(valence);
        let boosts = [(3, 3), (3, 2), (2, 2)].into_iter().filter_map(|span| find(&self.vocabulary.boosters, span));
        boosts.fold(valence, |valence, boost| valence + boost)
    }
}
