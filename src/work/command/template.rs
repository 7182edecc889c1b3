//! Turns a user's command line and a file name into a process.
//!
//! A name never becomes shell syntax. A plain command gets it as an argument. Any other goes to the
//! shell with each placeholder rewritten as a variable, quoted to suit where it stands, and the name
//! is that variable's value. So even a line that we misread cannot make a name run.

use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::process::Command;

use bstr::ByteSlice;

use crate::work::path::BytePath;

pub const SHELL: &str = "/bin/sh";

/// Words that only a shell can run, and that leave the search for later programs as it was.
const BUILT_INS: &[&str] = &[
    ":", "cd", "command", "exec", "exit", "getopts", "hash", "read", "set", "shift", "times", "trap", "type", "ulimit",
    "umask", "wait",
];
/// Words after which we cannot tell which programs will run, or where the shell will look for them.
const OPAQUE: &[&str] = &[
    "!", ".", "alias", "case", "eval", "export", "for", "function", "if", "readonly", "source", "time", "unset",
    "until", "while", "{", "[[",
];

#[derive(Clone, Copy)]
struct Placeholder {
    text: &'static str,
    starts_word: bool,
}

impl Placeholder {
    /// With no file, as in `--reduce`, a placeholder is ordinary text.
    fn fill(self, path: Option<&BytePath>) -> Vec<u8> {
        let Some(mut name) = path.map(BytePath::as_bytes) else { return self.text.into() };
        let base = name.rfind_byte(b'/').map_or(0, |slash| slash + 1);
        if let Some(dot) = name[base..].rfind_byte(b'.').filter(|_| self.text.contains('.')) {
            name = &name[..base + dot];
        }
        let whole_path = !self.text.contains('/');
        let name = if whole_path { name } else { &name[base..] };
        let looks_like_option = name.starts_with(b"-") && (whole_path || self.starts_word);
        [if looks_like_option { &b"./"[..] } else { b"" }, name].concat()
    }
}

enum Piece {
    Text(char),
    Name(Placeholder),
}

#[derive(Default)]
pub struct Template {
    /// The line for the shell, where the nth placeholder is `$evenkeel_n`.
    script: String,
    placeholders: Vec<Placeholder>,
    /// The line's words, which are the whole of it unless it `needs_shell`.
    words: Vec<Vec<Piece>>,
    needs_shell: bool,
    programs: Vec<String>,
}

impl Template {
    pub fn parse(line: &str) -> Result<Self, &'static str> {
        let mut reader = Reader { rest: line, at_command: true, ..Reader::default() };
        while !reader.rest.is_empty() {
            reader.step()?;
        }
        reader.end_word();
        match reader.nesting.last() {
            Some(Nesting::Single | Nesting::Double | Nesting::Backquote) if !reader.in_document => {
                Err("a quote is not closed")
            }
            _ if line.trim().is_empty() => Err("the command is empty"),
            _ => Ok(reader.template),
        }
    }

    pub fn has_placeholder(&self) -> bool {
        !self.placeholders.is_empty()
    }

    /// Programs that the line is sure to look for. There may be others.
    pub fn programs(&self) -> &[String] {
        &self.programs
    }

    /// The command itself, if it needs no shell.
    pub fn plain(&self, path: Option<&BytePath>) -> Option<Command> {
        let mut words = self.words.iter().filter(|_| !self.needs_shell).map(|pieces| {
            let mut word = Vec::new();
            for piece in pieces {
                match piece {
                    Piece::Text(character) => word.extend(character.encode_utf8(&mut [0; 4]).as_bytes()),
                    Piece::Name(placeholder) => word.extend(placeholder.fill(path)),
                }
            }
            OsString::from_vec(word)
        });
        let mut command = Command::new(words.next()?);
        command.args(words);
        Some(command)
    }

    pub fn in_shell(&self, path: Option<&BytePath>) -> Command {
        let mut script: String = (1..=self.placeholders.len()).map(|n| format!("evenkeel_{n}=${{{n}}}; ")).collect();
        script.extend(["set --; ", &self.script]);
        let mut command = Command::new(SHELL);
        command.args(["-c", &script, "sh"]);
        for placeholder in &self.placeholders {
            command.arg(OsStr::from_bytes(&placeholder.fill(path)));
        }
        command
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Nesting {
    Single,
    Double,
    Backquote,
    Parentheses,
    Arithmetic,
}

/// Follows as much of the shell's grammar as decides quoting and where commands start.
#[derive(Default)]
struct Reader<'a> {
    rest: &'a str,
    template: Template,
    nesting: Vec<Nesting>,
    word: Option<Vec<Piece>>,
    /// The shell will change the current word, so it is not a program's name as it stands.
    expands: bool,
    at_command: bool,
    past_first_pipeline: bool,
    /// We have lost track of which programs will run.
    opaque: bool,
    in_document: bool,
}

impl Reader<'_> {
    fn step(&mut self) -> Result<(), &'static str> {
        if let Some(text) = placeholder_at(self.rest) {
            return self.placeholder(text);
        }
        let Some(character) = self.take() else { return Ok(()) };
        match (self.nesting.last(), character) {
            (Some(Nesting::Single), '\'') | (Some(Nesting::Double), '"') | (Some(Nesting::Backquote), '`') => {
                _ = self.nesting.pop()
            }
            (Some(Nesting::Single), _) => self.text(character),
            (_, '\\') => {
                self.expansion();
                self.take();
            }
            (_, '$') if placeholder_at(self.rest).is_some() => {
                self.template.script.insert(self.template.script.len() - 1, '\\');
                self.text(character);
            }
            (_, '$') => {
                self.expansion();
                if self.rest.starts_with('(') {
                    self.take();
                    self.nesting.push(if self.rest.starts_with('(') {
                        Nesting::Arithmetic
                    } else {
                        Nesting::Parentheses
                    });
                }
            }
            (_, '`') => {
                self.expansion();
                self.nesting.push(Nesting::Backquote);
            }
            (Some(Nesting::Double), _) => self.text(character),
            (_, '\'' | '"') => {
                self.word.get_or_insert_default();
                self.nesting.push(if character == '"' { Nesting::Double } else { Nesting::Single });
            }
            (_, '#') if self.word.is_none() => {
                self.template.needs_shell = true;
                self.rest = &self.rest[self.rest.find('\n').unwrap_or(self.rest.len())..];
            }
            (_, ' ' | '\t') => self.end_word(),
            (_, '|' | '&' | ';' | '\n' | '<' | '>' | '(' | ')') => self.operator(character),
            (_, '*' | '?' | '[' | '~') => self.expansion(),
            _ => self.text(character),
        }
        Ok(())
    }

    /// Moves one character to the script.
    fn take(&mut self) -> Option<char> {
        let character = self.rest.chars().next()?;
        self.rest = &self.rest[character.len_utf8()..];
        self.template.script.push(character);
        Some(character)
    }

    fn text(&mut self, character: char) {
        self.word.get_or_insert_default().push(Piece::Text(character));
    }

    fn expansion(&mut self) {
        self.word.get_or_insert_default();
        (self.expands, self.template.needs_shell) = (true, true);
    }

    fn placeholder(&mut self, text: &'static str) -> Result<(), &'static str> {
        if self.in_document || self.nesting.contains(&Nesting::Arithmetic) {
            return Err(
                "a placeholder cannot stay literal in $(( )) or in a here-document; assign it to a variable first",
            );
        }
        self.rest = &self.rest[text.len()..];
        let word = self.word.get_or_insert_default();
        let placeholder = Placeholder { text, starts_word: word.is_empty() };
        word.push(Piece::Name(placeholder));
        self.expands = true;
        self.template.placeholders.push(placeholder);
        let (open, close) = match self.nesting.last() {
            Some(Nesting::Single) => ("'\"", "\"'"),
            Some(Nesting::Double) => ("", ""),
            _ => ("\"", "\""),
        };
        let number = self.template.placeholders.len();
        write!(self.template.script, "{open}${{evenkeel_{number}}}{close}").map_err(|_| "the command is too long")
    }

    fn operator(&mut self, character: char) {
        self.template.needs_shell = true;
        // `name()` defines a function, and `2>log cmd` hides which word is the program.
        self.opaque |= character == '(' || (self.at_command && matches!(character, '<' | '>'));
        self.end_word();
        match character {
            '(' => self.nesting.push(Nesting::Parentheses),
            ')' if self.nesting.last() != Some(&Nesting::Backquote) => _ = self.nesting.pop(),
            ')' => {}
            '<' | '>' if self.rest.starts_with(['&', '|']) => _ = self.take(),
            '<' | '>' => {}
            _ => {
                self.in_document |= character == '\n' && self.template.script.contains("<<");
                self.opaque |= self.in_document || (character == '|' && self.rest.starts_with('|'));
                self.past_first_pipeline |= character != '|';
                self.at_command = self.nesting.is_empty();
            }
        }
    }

    fn end_word(&mut self) {
        let Some(word) = self.word.take() else { return };
        let expands = std::mem::take(&mut self.expands);
        if std::mem::take(&mut self.at_command) {
            let text =
                word.iter().filter_map(|piece| if let Piece::Text(character) = piece { Some(character) } else { None });
            let name: String = text.collect();
            let opaque = name.contains('=') || OPAQUE.contains(&name.as_str());
            self.template.needs_shell |= opaque || BUILT_INS.contains(&name.as_str());
            self.opaque |= opaque;
            // An earlier command may build `./program`, or change the directory.
            let may_appear = self.past_first_pipeline && name.contains('/');
            if !(self.opaque || expands || may_appear) {
                self.template.programs.push(name);
            }
        }
        self.template.words.push(word);
    }
}

fn placeholder_at(text: &str) -> Option<&'static str> {
    ["{}", "{.}", "{/}", "{/.}"].into_iter().find(|placeholder| text.starts_with(placeholder))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stdout(mut command: Command) -> String {
        String::from_utf8(command.output().unwrap().stdout).unwrap()
    }

    #[test]
    fn a_name_stays_literal_however_the_placeholder_is_quoted() {
        let lines = [
            "printf %s {}",
            "printf %s '{}'",
            "printf %s \"{}\"",
            "printf %s {} | cat # it's a comment",
            "printf %s \"$(printf %s {})\"",
            "printf %s \"$(printf %s '{}')\"",
            "printf %s \"`printf %s {}`\"",
            "name={}; cat <<END | head -c -1\n$name\nEND",
            "show() { printf %s {}; }; show other",
        ];
        for name in ["a  b", "$(echo x)", "`echo x`", "it's", "\"; echo x; \"", "a\nb", "*", "\\", "{}"] {
            let path = BytePath::from(name.as_bytes().to_vec());
            for line in lines {
                let template = Template::parse(line).unwrap();
                for command in template.plain(Some(&path)).into_iter().chain([template.in_shell(Some(&path))]) {
                    assert_eq!(stdout(command), name, "{line}");
                }
            }
        }
    }

    #[test]
    fn placeholders_cut_names_as_gnu_parallel_does_and_never_make_an_option() {
        let template = Template::parse("echo {} {.} {/} {/.} x_{/} ${/.}").unwrap();
        let fill = |name: &str| stdout(template.plain(Some(&name.as_bytes().to_vec().into())).unwrap());
        assert_eq!(fill("a.d/b.tar.gz"), "a.d/b.tar.gz a.d/b.tar b.tar.gz b.tar x_b.tar.gz $b.tar\n");
        assert_eq!(fill("a.d/b"), "a.d/b a.d/b b b x_b $b\n");
        assert_eq!(fill("-rf.c"), "./-rf.c ./-rf ./-rf.c ./-rf x_-rf.c $-rf\n");
    }

    #[test]
    fn only_shell_syntax_needs_a_shell() {
        let plain = |line| Template::parse(line).unwrap().plain(None).is_some();
        assert!(["grep -c 'a|b' {}", "awk '{print $1}'", "sort --key=2 \"\""].into_iter().all(plain));
        assert!(
            !["a | b", "a > b", "a $HOME", "a *.c", "A=1 b", "exit 3", "a \"$b\"", "a ~/b", "a\\ b"]
                .into_iter()
                .any(plain)
        );
    }

    #[test]
    fn only_programs_that_are_sure_to_be_looked_for_are_listed() {
        let programs = |line| Template::parse(line).unwrap().programs.join(" ");
        assert_eq!(programs("./a {} 2>&1 | b $(c; d) > e && ./f; g"), "./a b g");
        assert_eq!(programs("a || b"), "a");
        assert_eq!(programs(". ./env; a"), "");
        assert_eq!(programs("f() { a; }; f"), "");
        assert_eq!(programs("PATH=x a | $b"), "");
    }

    #[test]
    fn lines_that_cannot_be_run_safely_are_refused() {
        for line in ["", "echo 'a", "echo $(( {} + 1 ))", "cat <<END\n{}\nEND"] {
            assert!(Template::parse(line).is_err(), "{line}");
        }
    }
}
