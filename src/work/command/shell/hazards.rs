//! Finds the places where quoting cannot keep a placeholder's value inert, and what a value must be
//! like to be safe there.
//!
//! bash evaluates some text again after it has expanded it: arithmetic, subscripts, variables' names,
//! and `eval` and its kin. The `$( )` in a value such as `a[$(command)]` then runs, however it was
//! quoted. Where we can follow a value to such a place, we ask a lot of it. Where anything else could
//! reach one, we ask of every value only that it holds no substitution, which hardly any name does.

use std::collections::BTreeSet;
use std::ops::Range;

use bstr::ByteSlice;

use super::flow::Variables;
use super::grammar::DECLARERS;
use super::line::{Context, Evaluation, Line, Part, Source, Word, is_name_character};

const COMPARISONS: &[&str] = &["-eq", "-ne", "-lt", "-le", "-gt", "-ge"];
const INTEGER_VARIABLES: &[&str] = &["RANDOM", "SRANDOM", "SECONDS", "OPTIND", "HISTCMD"];
const CODE_VARIABLES: &[&str] = &["PS4", "BASH_ENV", "ENV", "PROMPT_COMMAND"];
const SHELLS: &[&str] = &["sh", "bash", "dash", "ksh", "zsh"];

/// What a value must be like. As an error, it says why one that is not was refused.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Demand {
    #[error("it is not a whole number, and the line does arithmetic on it")]
    Number,
    #[error(
        "the shell would read it as code, in `eval`, `trap`, `sh -c` or the like; put it in a variable, or pass it as an argument"
    )]
    Code { is_quoted: bool },
    #[error("the shell would evaluate it, as arithmetic or as a variable's name")]
    Operand,
    #[error("it holds a command substitution, which the line's arithmetic or indirection could run")]
    NoSubstitution,
    #[error("{0} would split it or expand its wildcards; put that in double quotes")]
    OneWord(String),
}

impl Demand {
    pub fn admits(&self, value: &[u8]) -> bool {
        let has_any = |bytes: &str| value.find_byteset(bytes).is_some();
        let substitutes = has_any("`") || (has_any("$") && has_any("({[")) || (has_any("<>") && has_any("("));
        match self {
            Self::Number => {
                let digits = value.strip_prefix(b"-").unwrap_or(value);
                !digits.is_empty() && digits.iter().all(u8::is_ascii_digit)
            }
            Self::Code { is_quoted: true } => !has_any("$`\\\"'"),
            Self::Code { is_quoted: false } => !has_any("$`\\\"' \t\n;&|<>()*?[]{}~#!="),
            Self::Operand => !substitutes && !has_any("$=["),
            Self::NoSubstitution => !substitutes,
            Self::OneWord(_) => !has_any(" \t\n*?["),
        }
    }
}

#[derive(Default)]
pub struct Hazards {
    /// By index into [`Line::sites`].
    pub demands: BTreeSet<(usize, Demand)>,
    /// Expansions that hold a value and nothing that should be split. They get the quotes that they lack.
    pub unquoted: Vec<Range<usize>>,
}

impl Hazards {
    /// A shell that we do not know may evaluate anything.
    pub fn of(text: &str, line: &Line, is_known_shell: bool, multiplies: bool) -> Self {
        let mut search = Search { line, multiplies, variables: Variables::of(line), hazards: Self::default() };
        if !is_known_shell {
            search.demand_of_all();
        }
        for (evaluation, word) in &line.evaluated {
            search.evaluate(*evaluation, word);
        }
        for (names, evaluation) in [(INTEGER_VARIABLES, Evaluation::Arithmetic), (CODE_VARIABLES, Evaluation::Code)] {
            for name in names {
                search.evaluate_values(evaluation, name);
            }
        }
        for command in &line.commands {
            search.built_in(&command.words);
            search.inner_shell(&command.words);
        }
        search.splitting(text);
        search.hazards
    }
}

struct Search<'a> {
    line: &'a Line,
    /// Whether a word with a placeholder may become several.
    multiplies: bool,
    variables: Variables<'a>,
    hazards: Hazards,
}

impl Search<'_> {
    fn demand(&mut self, sites: impl IntoIterator<Item = usize>, demand: &Demand) {
        self.hazards.demands.extend(sites.into_iter().map(|site| (site, demand.clone())));
    }

    fn demand_of_all(&mut self) {
        self.demand(0..self.line.sites.len(), &Demand::NoSubstitution);
    }

    fn evaluate(&mut self, evaluation: Evaluation, word: &Word) {
        match evaluation {
            Evaluation::Arithmetic => self.arithmetic(word),
            Evaluation::Name => self.name(word),
            Evaluation::Code => self.code(word),
        }
    }

    fn evaluate_values(&mut self, evaluation: Evaluation, variable: &str) {
        for value in self.variables.values(variable).to_vec() {
            self.evaluate(evaluation, &value);
        }
    }

    fn arithmetic(&mut self, word: &Word) {
        let text = word.text();
        let names = text.split(|character| !is_name_character(character)).filter(|name| !name.is_empty());
        let mut is_numeric = names.clone().all(|name| self.variables.is_numeric(name));
        let mut flows = Vec::from_iter(names.map(|name| self.variables.flow_of_variable(name)));
        for &part in &word.0 {
            if let Part::Expansion(index) = part {
                is_numeric &= match &self.line.expansions[index].source {
                    Source::Variable { name, operand: None } => self.variables.is_numeric(name),
                    Source::Variable { .. } | Source::Output(_) => false,
                    Source::Number => true,
                };
            }
            flows.push(self.variables.flow(&[part]));
        }
        for flow in flows {
            self.demand(flow.sites, if flow.is_altered { &Demand::Operand } else { &Demand::Number });
        }
        // A `$` that is still text will be expanded when it is evaluated.
        if !is_numeric || text.contains('$') {
            self.demand_of_all();
        }
    }

    fn name(&mut self, word: &Word) {
        if word.literal().is_none_or(|name| name.contains('[')) {
            self.demand(self.variables.flow(&word.0).sites, &Demand::Operand);
            self.demand_of_all();
        }
    }

    /// Goes by the quotes that the text has for its second reading.
    fn code(&mut self, word: &Word) {
        let (mut quote, mut is_escaped) = (None, false);
        for &part in &word.0 {
            match part {
                Part::Text(_) if is_escaped => {}
                Part::Text(character @ ('\'' | '"')) if quote.is_none() => quote = Some(character),
                Part::Text(character) if quote == Some(character) => quote = None,
                Part::Text('$') if quote.is_none() => {
                    self.demand(self.variables.all_sites(), &Demand::OneWord("a variable in `eval` or `trap`".into()));
                }
                Part::Text(_) => {}
                _ => {
                    // A substitution between double quotes starts afresh, with no quotes.
                    let is_quoted = quote.is_some() && !word.text().contains(['(', '`']);
                    self.demand(self.variables.flow(&[part]).sites, &Demand::Code { is_quoted });
                }
            }
            is_escaped = !is_escaped && part == Part::Text('\\') && quote != Some('\'');
        }
        let text = word.text();
        if word.literal().is_none()
            || text.is_empty()
            || text.contains(['(', '[', '!', '@', ':'])
            || text.contains("let ")
        {
            self.demand_of_all();
        }
    }

    fn built_in(&mut self, words: &[Word]) {
        let is_prefix = |word: &&Word| matches!(word.literal().as_deref(), Some("command" | "builtin" | "-p" | "--"));
        let [name, arguments @ ..] = &words[words.iter().take_while(is_prefix).count()..] else { return };
        let has_option = |letter| arguments.iter().map(Word::text).any(|it| it.starts_with('-') && it.contains(letter));
        let evaluation = match &*name.text() {
            "let" => Evaluation::Arithmetic,
            "eval" | "trap" | "alias" | "compgen" | "complete" => Evaluation::Code,
            "mapfile" | "readarray" if has_option('C') => Evaluation::Code,
            "read" | "mapfile" | "readarray" | "getopts" | "unset" => Evaluation::Name,
            "wait" if has_option('p') => Evaluation::Name,
            "printf" => return self.printf(arguments),
            name @ ("[[" | "[" | "test") => return self.test(arguments, name == "[["),
            name if DECLARERS.contains(&name) => {
                let values = if has_option('i') {
                    Some(Evaluation::Arithmetic)
                } else {
                    // A value in parentheses that is declared for an array is read as its elements.
                    (self.line.has_arrays || "naA".chars().any(has_option)).then_some(Evaluation::Name)
                };
                if let Some(evaluation) = values {
                    for variable in arguments {
                        self.declared(evaluation, variable, has_option('n'));
                    }
                }
                Evaluation::Name
            }
            _ => return,
        };
        for argument in arguments {
            self.evaluate(evaluation, argument);
        }
    }

    fn declared(&mut self, evaluation: Evaluation, variable: &Word, is_reference: bool) {
        if evaluation == Evaluation::Arithmetic || is_reference {
            self.evaluate_values(evaluation, &variable.text());
        }
        self.demand_of_all();
    }

    fn printf(&mut self, arguments: &[Word]) {
        match arguments {
            [option, variable, ..] if option.text() == "-v" => self.name(variable),
            [option, ..] if option.text().starts_with("-v") => self.name(option),
            [Word(format), ..] if !matches!(format.first(), Some(Part::Text(_))) => self.demand_of_all(),
            _ => {}
        }
    }

    fn test(&mut self, arguments: &[Word], is_compound: bool) {
        // One word can be several values, and the first of those `-v`.
        if !is_compound && self.multiplies && arguments.iter().any(|argument| argument.literal().is_none()) {
            self.demand_of_all();
        }
        for pair in arguments.windows(2) {
            match [pair[0].literal().as_deref(), pair[1].literal().as_deref()] {
                [Some("-v" | "-R"), _] => self.name(&pair[1]),
                [Some(operator), _] if is_compound && COMPARISONS.contains(&operator) => self.arithmetic(&pair[1]),
                [_, Some(operator)] if is_compound && COMPARISONS.contains(&operator) => self.arithmetic(&pair[0]),
                // The first might be `-v`.
                [None, None] if !is_compound => self.demand_of_all(),
                _ => {}
            }
        }
    }

    /// `sh -c SCRIPT`, whatever program starts it. That shell has none of our variables.
    fn inner_shell(&mut self, words: &[Word]) {
        let is_shell = |word: &Word| SHELLS.contains(&word.text().rsplit('/').next().unwrap_or_default());
        let is_c = |word: &Word| word.literal().is_some_and(|it| it.starts_with('-') && it.ends_with('c'));
        let mut after_shell = words.iter().skip_while(|word| !is_shell(word)).skip_while(|word| !is_c(word));
        if let Some(script) = after_shell.nth(1).filter(|script| script.literal().is_none()) {
            self.code(script);
        }
    }

    fn splitting(&mut self, text: &str) {
        // With its own separators, a line means to split.
        let sets_separators = self.variables.values("IFS").iter().any(|value| !value.0.is_empty());
        for (index, expansion) in self.line.expansions.iter().enumerate() {
            let flow = self.variables.flow(&[Part::Expansion(index)]);
            if expansion.context == Context::Quoted || flow.sites.is_empty() {
                continue;
            }
            let written = &text[expansion.span.clone()];
            let joins = ["$*", "${*", "[*]"].iter().any(|form| written.contains(form));
            if !(flow.may_be_list || sets_separators || joins || written.contains(['\'', '\\'])) {
                self.hazards.unquoted.push(expansion.span.clone());
            } else if expansion.context == Context::Split {
                self.demand(flow.sites, &Demand::OneWord(written.into()));
            }
        }
    }
}
