use super::Vader;
use crate::work::parallel::instruction_sets;
use crate::work::sentiment::Word;

/// With the `pos`, `neg`, `neu` and `compound` that vaderSentiment 3.3.2 gives them.
const RECORDED: &[(&str, [f64; 4])] = &[
    ("", [0.0, 0.0, 0.0, 0.0]),
    ("The soup was good.", [0.492, 0.0, 0.508, 0.4404]),
    ("The soup was GOOD, the bread less so", [0.342, 0.0, 0.658, 0.5622]),
    ("THE SOUP WAS GOOD", [0.492, 0.0, 0.508, 0.4404]),
    ("The soup was very good!", [0.466, 0.0, 0.534, 0.54]),
    ("The soup was VERY very slightly good!!!!!!", [0.453, 0.0, 0.547, 0.7164]),
    ("The soup wasn't good", [0.0, 0.445, 0.555, -0.3412]),
    ("It was not at all good??", [0.0, 0.356, 0.644, -0.4149]),
    ("Why is it so bad????", [0.0, 0.577, 0.423, -0.7544]),
    ("no good", [0.0, 0.706, 0.294, -0.3412]),
    ("no joy or love", [0.0, 0.763, 0.237, -0.7536]),
    ("There is no", [0.0, 0.524, 0.476, -0.296]),
    ("NO problem here", [0.452, 0.347, 0.2, 0.1343]),
    ("It was kind of good", [0.395, 0.0, 0.605, 0.3832]),
    ("a kind soul", [0.63, 0.0, 0.37, 0.5267]),
    ("They were sort of a happy pair", [0.362, 0.0, 0.638, 0.5279]),
    ("we had just enough luck", [0.404, 0.0, 0.596, 0.4033]),
    ("never so happy", [0.703, 0.0, 0.297, 0.6948]),
    ("It has never been this good", [0.403, 0.0, 0.597, 0.5228]),
    ("we were all so happy", [0.542, 0.0, 0.458, 0.6948]),
    ("without doubt good", [0.834, 0.0, 0.166, 0.6136]),
    ("without a doubt good", [0.715, 0.0, 0.285, 0.6136]),
    ("the least good", [0.0, 0.546, 0.454, -0.3412]),
    ("at least good", [0.592, 0.0, 0.408, 0.4404]),
    ("very least good", [0.614, 0.0, 0.386, 0.4902]),
    ("least good", [0.0, 0.706, 0.294, -0.3412]),
    ("good but bad", [0.253, 0.617, 0.13, -0.5859]),
    ("good good but good good", [0.921, 0.0, 0.079, 0.891]),
    ("love it but I hate the box but like the tea", [0.31, 0.267, 0.423, -0.0516]),
    ("happy glad but fine okay nice", [0.926, 0.0, 0.074, 0.891]),
    ("that film was the bomb", [0.5, 0.0, 0.5, 0.6124]),
    ("the bomb", [0.0, 0.762, 0.238, -0.4939]),
    ("a cake that is to die for", [0.0, 0.394, 0.606, -0.5994]),
    ("it was a real kiss of death", [0.0, 0.5, 0.5, -0.6124]),
    ("we met at the bus stop", [0.0, 0.0, 1.0, 0.0]),
    ("oh well then yeah right", [0.259, 0.37, 0.37, -0.2263]),
    ("he is a bad ass driver", [0.556, 0.0, 0.444, 0.6124]),
    (":) :( <3 :D :-P", [0.819, 0.181, 0.0, 0.8825]),
    ("\"good\" (bad)... ok! OK", [0.576, 0.329, 0.094, 0.3869]),
    ("good!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!", [1.0, 0.0, 0.0, 0.6209]),
    ("......................................................................good", [1.0, 0.0, 0.0, 0.4404]),
    ("I 💖 tea", [0.762, 0.0, 0.238, 0.7506]),
    ("😀😡good", [0.455, 0.0, 0.545, 0.3612]),
    ("©ool ❤️ 👍🏽", [0.0, 0.0, 1.0, 0.0]),
    ("good\u{a0}bad\u{2028}fine\u{1f}nice\u{200b}great", [0.511, 0.38, 0.109, 0.0516]),
    ("oK ÉTÉ GOOD", [0.854, 0.0, 0.146, 0.7034]),
    ("ǅ GOOD", [0.784, 0.0, 0.216, 0.5622]),
    ("good\u{0} :Þ bad", [0.0, 0.636, 0.364, -0.5423]),
    (" \u{9} ", [0.0, 0.0, 0.0, 0.0]),
    ("DON'T love", [0.0, 0.771, 0.229, -0.5216]),
    ("straightforwardly overenthusiastically good", [0.592, 0.0, 0.408, 0.4404]),
    ("good bad bad good", [0.453, 0.547, 0.0, -0.296]),
    ("no no no good", [0.526, 0.335, 0.139, 0.0951]),
];

fn figures(vader: &mut Vader, text: &str) -> [f64; 4] {
    let sentiment = vader.score(text.as_bytes());
    [sentiment.positive, sentiment.negative, sentiment.neutral.unwrap(), sentiment.score.unwrap()]
}

#[test]
fn each_rule_gives_the_packages_numbers_wherever_a_block_ends() {
    for level in instruction_sets() {
        let mut vader = Vader::new(level, 0);
        for ((text, expected), padding) in RECORDED.iter().flat_map(|case| (0..70).map(move |padding| (case, padding)))
        {
            assert_eq!(figures(&mut vader, &(" ".repeat(padding) + text)), *expected, "{text}");
        }
    }
}

#[test]
fn a_curly_apostrophe_negates() {
    let mut vader = Vader::new(instruction_sets()[0], 0);
    assert_eq!(figures(&mut vader, "It isn’t good"), figures(&mut vader, "It isn't good"));
}

#[test]
fn words_are_explained_with_what_the_rules_made_of_them() {
    let words = Vader::new(instruction_sets()[0], 2).score(b"ok, it is not good. It is one bad, bad thing").words;
    assert_eq!(
        words.unwrap(),
        [("bad", -5.0), ("good", -1.406)].map(|(word, total)| Word { word: word.into(), total })
    );
}
