//! The counter, on every instruction set of this CPU, against a naive reading of the rules.

use std::collections::HashSet;
use std::io::Write;

use proptest::prelude::*;
use proptest::sample::select;

use super::matcher::Matcher;
use super::offsets::WINDOW;
use super::words::{LONGEST_ENTRY, fold, is_letter, is_mark, may_be_folded_word};
use super::*;
use crate::work::{Cancel, Fault, InputFile, Surroundings};

const POSITIVE: &str = "good\nwell-made\nboth\ncafé\nхорошо\nзамечательный\nοδος\nk\nअच्छा\n한글\n𐐨\n-\n-good\nfifteenlettersa\nsixteenlettersab\ni̇\nx\u{316}\u{305}\nwon\nfine\ncafén\nsixteenlettersabn\nﬁn\nŀ\n\u{37a}\n가\nガ\n™";
const NEGATIVE: &str = "bad\nboth\nnaïve\n坏\neightlet\neightlett\na\nοδοσα\nß\nt\nn\nᾳ\nﷺ";

/// Words, parts of words and awkward bytes, to be joined at random.
const PIECES: &[&str] = &[
    " ",
    " ",
    " ",
    " ",
    "\n",
    "\r\n",
    ".",
    "'",
    "’",
    "—",
    "7",
    "-",
    "--",
    "---",
    "😀",
    "\u{feff}",
    "\u{a0}",
    "@",
    "[",
    "`",
    "{",
    "good",
    "GOOD",
    "Bad",
    "both",
    "well-made",
    "CAFÉ",
    "cafe\u{301}",
    "\u{301}",
    "naïve",
    "ХОРОШО",
    "Замечательный",
    "ЁЖИК Хорошо ѠЯ замечаТЕЛЬНЫЙ",
    "ΟΔΟΣ",
    "Α",
    "\u{212a}",
    "अच्छा",
    "\u{94d}",
    "한글",
    "\u{1112}\u{1161}\u{11ab}글",
    "𐐀",
    "坏",
    "İ",
    "ẞ",
    "x\u{305}\u{316}",
    "x\u{316}\u{305}",
    "fifteenlettersa",
    "sixteenlettersab",
    "eightlet",
    "t",
    "a",
    "b",
    "\u{ad}",
    "\u{ad}",
    "\u{2060}",
    "-\u{ad}-",
    " won",
    "N",
    "'t",
    "’T",
    "n't ",
    "n’t",
    "ｎ",
    "ŉ",
    "ﬁ",
    "ne",
    "ß",
    "SS",
    "ſ",
    "ς",
    "ŀ",
    "·",
    "\u{37a}",
    "ᾼ",
    "\u{345}",
    "ㄱ",
    "ㅏ",
    "ｶ",
    "\u{ff9e}",
    "ﷺ",
    "𝐠ood",
    "™",
    "tm",
];
const BROKEN: &[&[u8]] = &[
    b"\xe9",
    b"\xc3",
    b"\x80",
    b"\xe2\x80",
    b"\xc1\xa1",
    b"\xe0\x83\xa9",
    b"\xed\xa0\x80",
    b"\xf0\x9f",
    b"\xff",
    b"\xc2",
    b"\xad",
    b"caf\xc3\xc2\xad\xa9 ",
];

fn naive(text: &[u8], rule: WordRule) -> Counts {
    let list = |entries: &str| entries.lines().map(fold).collect::<HashSet<_>>();
    let (positive, negative) = (list(POSITIVE), list(NEGATIVE));
    let mut counts = Counts { undecodable: str::from_utf8(text).is_err(), ..Counts::default() };
    let text = String::from_utf8_lossy(text).replace(['\u{ad}', '\u{2060}'], "").replace("--", " ") + " ";
    let mut word = String::new();
    for (at, character) in text.char_indices() {
        if is_letter(character)
            || (character == '-' && rule == WordRule::Hyphenated)
            || (!word.is_empty() && is_mark(character))
        {
            word.push(character);
        } else if !word.is_empty() {
            let after_t = ["'t", "'T", "’t", "’T"].iter().find_map(|ending| text[at..].strip_prefix(ending));
            let is_negated = word.ends_with(['n', 'N'])
                && after_t.is_some_and(|rest| !rest.starts_with(is_letter) && !rest.starts_with(is_mark));
            if rule == WordRule::Hyphenated || !is_negated {
                counts.positive += u64::from(positive.contains(&fold(&word)));
                counts.negative += u64::from(negative.contains(&fold(&word)));
            }
            word.clear();
        }
    }
    counts
}

fn tally(scorer: &Scorer, text: impl AsRef<[u8]>) -> (u64, u64) {
    let counts = scorer.count(text.as_ref()).unwrap();
    (counts.positive, counts.negative)
}

fn built_in(rule: WordRule) -> Scorer {
    Scorer::new(&Analysis { rule, ..Analysis::default() })
}

fn with_positive(entries: &str) -> Scorer {
    let positive = Some(WordList::read(entries.as_bytes(), WordRule::Letters).unwrap().0);
    Scorer::new(&Analysis { positive, ..Analysis::default() })
}

fn scorer(rule: WordRule) -> Scorer {
    let list = |entries: &str| Some(WordList::read(entries.as_bytes(), rule).unwrap().0);
    Scorer::new(&Analysis { rule, positive: list(POSITIVE), negative: list(NEGATIVE), ..Analysis::default() })
}

fn with_matcher(matcher: Matcher) -> Scorer {
    let mut scorer = built_in(matcher.rule);
    scorer.matcher = matcher;
    scorer
}

fn rules() -> impl Strategy<Value = WordRule> {
    select(&[WordRule::Letters, WordRule::Hyphenated][..])
}

fn valid_text() -> impl Strategy<Value = String> {
    let piece = prop_oneof![60 => select(PIECES).prop_map(String::from), 1 => any::<char>().prop_map(|c| c.max('\u{1}').into())];
    prop::collection::vec(piece, 0..60).prop_map(|pieces| pieces.concat())
}

fn text() -> impl Strategy<Value = Vec<u8>> {
    let piece = prop_oneof![
        8 => valid_text().prop_map(String::into_bytes),
        1 => select(BROKEN).prop_map(Vec::from),
        1 => (select(PIECES), 1..6000usize).prop_map(|(piece, times)| piece.repeat(times).into_bytes()),
    ];
    // The space keeps a stray 0xff from starting a byte order mark.
    prop::collection::vec(piece, 0..8).prop_map(|pieces| [b" ".to_vec(), pieces.concat()].concat())
}

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn every_instruction_set_agrees_with_the_naive_counter(text in text(), rule in rules(), before_edge in 0..200usize) {
        // The padding brings the text up to the edge of a window.
        let text = [vec![b' '; WINDOW - before_edge], text].concat();
        let expected = naive(&text, rule);
        for level in crate::work::parallel::instruction_sets() {
            prop_assert_eq!(with_matcher(Matcher { level, ..scorer(rule).matcher }).count(&text[..]), Ok(expected), "{:?}", level);
        }
    }

    #[test]
    fn any_bytes_are_counted_as_the_naive_counter_does(bytes in prop::collection::vec(1..=u8::MAX, 0..3000), rule in rules()) {
        let text = [b" ", &bytes[..]].concat();
        prop_assert_eq!(scorer(rule).count(&text[..]), Ok(naive(&text, rule)));
    }

    #[test]
    fn ranges_add_up_to_the_whole(text in text(), rule in rules(), range in 1..40u64) {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(&text).unwrap();
        let surroundings = Surroundings { cancel: &Cancel::default(), ask_for_help: &|task| { task.help(); } };
        let range = range + text.len() as u64 / 50;
        let counts = ranges::count(&scorer(rule).matcher, InputFile::open(file.path()).unwrap(), range, &surroundings).map(|tally| tally.counts);
        prop_assert_eq!(counts, Ok(naive(&text, rule)));
    }
}

proptest! {
    #![proptest_config(crate::seeded(20))]

    #[test]
    fn long_texts_count_the_same_in_utf8_and_utf16(text in valid_text(), rule in rules()) {
        let text = format!("\u{feff}{}", text.repeat(300_000 / (text.len() + 1)));
        let expected = Ok(naive(text.as_bytes(), rule));
        prop_assert_eq!(&scorer(rule).count(text.as_bytes()), &expected);
        for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
            let utf16: Vec<u8> = text.encode_utf16().flat_map(to_bytes).collect();
            prop_assert_eq!(&scorer(rule).count(&utf16[..]), &expected);
        }
    }
}

#[test]
fn a_word_that_ends_in_nt_counts_only_under_hyphenated() {
    let (letters, hyphenated) = (built_in(WordRule::Letters), built_in(WordRule::Hyphenated));
    for text in ["I won't go", "WON'T", "won’t.", "'Won'T'", "ｗon't", "won't've", "won't2", "won\u{ad}'\u{2060}t"] {
        assert_eq!(tally(&letters, text), (0, 0), "{text}");
        assert_eq!(tally(&hyphenated, text), (1, 0), "{text}");
    }
    for text in [
        "won",
        "won'",
        "won's",
        "won'tx",
        "won'té",
        "won't\u{301}",
        "won't\u{ad}x",
        "won 't",
        "won”t",
        "good't",
        "woｎ't",
    ] {
        assert_eq!(tally(&letters, text), (1, 0), "{text}");
    }
}

#[test]
fn invisible_characters_go_before_any_other_rule() {
    let (letters, hyphenated) = (built_in(WordRule::Letters), built_in(WordRule::Hyphenated));
    assert_eq!(tally(&letters, "un\u{ad}happy un\u{2060}happy"), (0, 2));
    assert_eq!(tally(&letters, "nai\u{ad}\u{308}ve"), (0, 1));
    assert_eq!(tally(&hyphenated, "good-\u{ad}-bad"), (1, 1));
    assert_eq!(tally(&letters, format!("un{}happy", "\u{ad}\u{2060}".repeat(100_000))), (0, 1));
    assert_eq!(
        tally(&with_matcher(Matcher { encoding: "latin1".parse().unwrap(), ..letters.matcher }), b"un\xadhappy"),
        (0, 1)
    );
}

#[test]
fn broken_bytes_do_not_join_across_an_invisible_character() {
    assert_eq!(tally(&with_positive("café"), b"caf\xc3\xc2\xad\xa9"), (0, 0));
    assert_eq!(tally(&built_in(WordRule::Letters), b"un\xc2\xc2\xad\xadhappy"), (1, 0));
}

#[test]
fn the_rules_hold_across_the_edge_of_a_window_or_a_chunk() {
    let examples = [
        (WordRule::Letters, "won't won’T good", (1, 0)),
        (WordRule::Letters, "won’tx won't\u{2060}x", (2, 0)),
        (WordRule::Letters, "won\u{2060}’\u{ad}t un\u{2060}\u{ad}happy", (0, 1)),
        (WordRule::Hyphenated, "good-\u{2060}-bad won't", (2, 1)),
    ];
    for (rule, text, expected) in examples {
        for edge in [WINDOW, text::CHUNK] {
            for before_edge in 0..=text.len() {
                let padded = " ".repeat(edge - before_edge) + text + &" ".repeat(WINDOW);
                assert_eq!(tally(&built_in(rule), padded), expected, "{text:?} {before_edge} before {edge}");
            }
        }
    }
}

#[test]
fn words_match_under_nfkc_and_full_case_folding() {
    let same = [
        ("fine", "ﬁne"),
        ("good", "ＧＯＯＤ"),
        ("good", "𝐠𝐨𝐨𝐝"),
        ("straße", "STRASSE"),
        ("strasse", "STRAẞE"),
        ("ΟΔΟΣ", "οδος"),
        ("ᾳ", "ΑΙ"),
        ("ガ", "ｶﾞ"),
        ("가", "ㄱㅏ"),
        ("coŀlecció", "COĿLECCIÓ"),
        ("\u{37a}", "\u{37a}"),
    ];
    for (one, other) in same {
        assert_eq!(tally(&with_positive(one), other), (1, 0), "{other} in a text");
        assert_eq!(tally(&with_positive(other), one), (1, 0), "{other} in a list");
    }
    assert_eq!(tally(&with_positive("cafe\nı"), "café I"), (0, 0));
    assert_eq!(tally(&with_positive("ⓖⓞⓞⓓ"), "good™ ⓖⓞⓞⓓ"), (1, 0), "a symbol in a text is no letter");
    assert_eq!(tally(&with_positive("good\ncol·lecció"), "coŀlecció col·lecció"), (1, 0));
}

#[test]
fn the_longest_entry_is_found_in_its_longest_spelling() {
    let (scorer, word) = (with_positive(&"a".repeat(LONGEST_ENTRY)), "𝐚".repeat(LONGEST_ENTRY));
    for before_edge in word.len() - 8..word.len() + 8 {
        assert_eq!(tally(&scorer, " ".repeat(WINDOW - before_edge) + &word + "            "), (1, 0));
    }
}

#[test]
fn every_letter_and_mark_is_found_in_any_company() {
    let characters = Vec::from_iter(('\u{80}'..'\u{20000}').filter(|&c| is_letter(c) || is_mark(c)));
    for (before, after) in [("a", ""), ("ᄀ", "\u{316}"), ("カ", "\u{305}"), ("α\u{305}", "\u{5b0}")] {
        let words: String = characters.iter().map(|character| format!("{before}{character}{after}\n")).collect();
        assert_eq!(tally(&with_positive(&words), &words).0, characters.len() as u64, "{before} {after}");
    }
    for folded in characters.iter().map(|character| fold(&format!("a{character}"))) {
        assert!(WordRule::Letters.is_one_word(&folded) || may_be_folded_word(&folded), "{folded}");
    }
}

#[test]
fn a_stored_list_in_lower_case_and_nfc_matches() {
    let positive = Some(serde_json::from_str(r#""straße\nοδος\nﬁne\n""#).unwrap());
    let scorer = Scorer::new(&Analysis { positive, ..Analysis::default() });
    assert_eq!(tally(&scorer, "Straße STRASSE ΟΔΟΣ ﬁne fine"), (5, 0));
}

#[test]
fn the_end_of_an_endless_word_is_not_a_word() {
    for length in WINDOW - 8..WINDOW + 8 {
        for (ending, positive) in
            [("good", 0), ("\u{301}good", 0), ("--good", 1), ("-good", 0), ("\u{ad}good", 0), ("-\u{ad}-good", 1)]
        {
            let text = "z".repeat(length) + ending;
            assert_eq!(
                scorer(WordRule::Hyphenated).count(text.as_bytes()).unwrap().positive,
                positive,
                "{length} {ending}"
            );
        }
    }
}

#[test]
fn a_nul_makes_a_file_not_text_only_near_its_start() {
    let with_nul_at = |offset| scorer(WordRule::Letters).count(format!("{}\0good", " ".repeat(offset)).as_bytes());
    assert_eq!(with_nul_at(8191), Err(Fault::Failed("not text".into())));
    assert_eq!(with_nul_at(8192).unwrap().positive, 1);
}

#[test]
fn a_byte_order_mark_overrules_the_given_encoding() {
    let latin1 = with_matcher(Matcher { encoding: "latin-1".parse().unwrap(), ..scorer(WordRule::Letters).matcher });
    for text in [&b"caf\xe9"[..], "\u{feff}café".as_bytes()] {
        assert_eq!(latin1.count(text), Ok(Counts { positive: 1, negative: 0, undecodable: false }));
    }
}

#[test]
fn every_word_of_a_large_list_is_found() {
    let word = |number: u32| {
        number.to_string().bytes().map(|digit| char::from(digit - b'0' + b'a')).collect::<String>() + "\n"
    };
    let words: String = (0..200_000).map(word).collect();
    let positive = Some(WordList::read(words.as_bytes(), WordRule::Letters).unwrap().0);
    let others: String = (200_000..300_000).map(word).collect();
    let counts =
        Scorer::new(&Analysis { positive, ..Analysis::default() }).count((words + &others).as_bytes()).unwrap();
    assert_eq!(counts.positive, 200_000);
}

#[test]
fn words_that_differ_only_where_a_product_carries_least_all_find_a_slot() {
    let letters = || 'a'..='z';
    let triples = letters().flat_map(|a| letters().flat_map(move |b| letters().map(move |c| (a, b, c))));
    let words: String = triples.map(|(a, b, c)| format!("xxx{a}xxx{b}xxx{c}\n")).collect();
    let positive = Some(WordList::read(words.as_bytes(), WordRule::Letters).unwrap().0);
    assert_eq!(tally(&Scorer::new(&Analysis { positive, ..Analysis::default() }), words).0, 26 * 26 * 26);
}

const WEIGHTS: &str = "good\t3\nbad\t-2.5\ngood bad\t7\ngood bad a good\t0.125\nwon\t1\nwon't\t-4\nwell-made\t2\nхорошо café\t-9\nsixteenlettersab a\t5\na a\t0\nß\t0.1\n";

fn weighing(rule: WordRule) -> Scorer {
    let method = Method::Weights(WeightedList::read(WEIGHTS.as_bytes(), rule).unwrap().0);
    Scorer::new(&Analysis { rule, method, explain: 99, ..Analysis::default() })
}

/// The total of each entry, in thousandths, by trying every entry at every word of a text.
fn naive_weights(text: &str) -> Vec<(String, i64)> {
    // Each word, and whether only what may join a phrase comes before it.
    let (text, mut words, mut is_joined) =
        (text.replace(['\u{ad}', '\u{2060}'], ""), Vec::<(usize, usize, bool)>::new(), false);
    for (at, character) in text.char_indices() {
        match words.last_mut() {
            Some((_, end, _)) if *end == at && (is_letter(character) || is_mark(character)) => {
                *end += character.len_utf8()
            }
            _ if is_letter(character) => {
                words.push((at, at + character.len_utf8(), std::mem::replace(&mut is_joined, true)))
            }
            _ => is_joined &= character.is_whitespace() || "-'’".contains(character),
        }
    }
    let (mut totals, mut rest) = (std::collections::BTreeMap::<String, i64>::new(), &words[..]);
    while !rest.is_empty() {
        let length = |entry: &str| {
            let parts = Vec::from_iter(entry.split([' ', '-', '\'']).map(fold));
            let found = rest.get(..parts.len()).filter(|found| found[1..].iter().all(|word| word.2))?;
            let is_whole = !WordRule::Letters.excludes(text.as_bytes(), found[found.len() - 1].1);
            (is_whole && found.iter().map(|word| fold(&text[word.0..word.1])).eq(parts)).then_some(found.len())
        };
        let entries = WEIGHTS.lines().filter_map(|line| line.split_once('\t'));
        let longest = entries.filter_map(|(entry, weight)| Some((length(entry)?, entry, weight))).max();
        if let Some((_, entry, weight)) = longest {
            *totals.entry(fold(entry)).or_default() += (weight.parse::<f64>().unwrap() * 1e3) as i64;
        }
        rest = &rest[longest.map_or(1, |(length, ..)| length)..];
    }
    totals.into_iter().filter(|(_, total)| *total != 0).collect()
}

fn phrasal_text() -> impl Strategy<Value = String> {
    let words = [
        "good ",
        "good ",
        "BAD ",
        "a ",
        "won",
        "'t ",
        "well-",
        "made ",
        "ХОРОШО\n",
        "cafe\u{301} ",
        "sixteenlettersab ",
    ];
    prop::collection::vec(prop_oneof![4 => select(words.to_vec()), 1 => select(PIECES)], 0..60)
        .prop_map(|it| it.concat())
}

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn the_longest_phrase_wins_wherever_a_window_a_chunk_or_a_range_ends(
        text in phrasal_text(),
        edge in select(vec![WINDOW, text::CHUNK]),
        before_edge in 0..200usize,
        range in 8000..9000u64,
    ) {
        let (scorer, padded) = (weighing(WordRule::Letters), ".".repeat(edge - before_edge) + &text + &" ".repeat(2 * WINDOW));
        let sentiment = scorer.score(padded.as_bytes()).unwrap();
        let mut totals = Vec::from_iter(sentiment.words.iter().flatten().map(|it| (it.word.clone(), (it.total * 1e3).round() as i64)));
        totals.sort();
        let expected = naive_weights(&text);
        prop_assert_eq!(&totals, &expected);
        prop_assert_eq!(sentiment.positive, expected.iter().map(|(_, total)| total.max(&0)).sum::<i64>() as f64 / 1e3);

        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, padded).unwrap();
        let surroundings = Surroundings { cancel: &Cancel::default(), ask_for_help: &drop };
        let tally = ranges::count(&scorer.matcher, InputFile::open(file.path()).unwrap(), range, &surroundings);
        prop_assert_eq!(tally.unwrap().sentiment(&scorer.matcher), sentiment);
    }

    #[test]
    fn texts_score_together_as_they_do_alone(texts in prop::collection::vec(phrasal_text(), 0..80), rule in rules()) {
        for scorer in [weighing(rule), scorer(rule), Scorer::new(&Analysis { explain: 3, ..Analysis::default() })] {
            let alone = texts.iter().map(|text| (!text.is_empty()).then(|| scorer.score(format!(" {text}").as_bytes()).unwrap()));
            prop_assert_eq!(scorer.score_all(&texts), Vec::from_iter(alone));
        }
    }
}
