//! The quick way through the usual line of JSON: an object of strings, numbers, booleans and nulls.
//!
//! It finds each string's end and decodes the text in one pass each, sixteen bytes at a time. It has no errors of its
//! own: whatever it is not sure of, `serde_json` reads or refuses.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16};
use memchr::memchr;

/// Calls `on_field` with where each key's text is, and each value as it is written. Returns false if this is not
/// such an object of this `length`, or a key has an escape. Any bytes after that only spare it the slow way at the end.
#[inline]
pub fn read_object(line: &[u8], length: usize, mut on_field: impl FnMut(Range<usize>, Range<usize>)) -> bool {
    let after = |at: usize, byte: u8| (line.get(at) == Some(&byte)).then_some(at + 1);
    let past_space = |at: usize| after(at, b' ').unwrap_or(at);
    let mut read = || {
        let mut at = after(0, b'{')?;
        loop {
            let start = after(past_space(at), b'"')?;
            let key = start..next_special(line, start)?;
            let start = past_space(after(after(key.end, b'"')?, b':')?);
            at = if *line.get(start)? == b'"' { end_of_string(line, start + 1) } else { end_of_scalar(line, start) }?;
            on_field(key, start..at);
            match after(at, b',') {
                Some(next) => at = next,
                None => return after(at, b'}'),
            }
        }
    };
    read() == Some(length)
}

/// The next quote, backslash or control.
#[inline]
fn next_special(line: &[u8], mut at: usize) -> Option<usize> {
    while let Some(bytes) = line.get(at..)?.first_chunk::<16>() {
        // Every CPU of an architecture has its baseline vectors, so this costs no call.
        let found = dispatch!(Level::baseline(), simd => {
            let bytes = u8x16::from_slice(simd, bytes);
            (bytes.simd_eq(b'"') | bytes.simd_eq(b'\\') | bytes.simd_le(b' ' - 1)).to_bitmask()
        });
        if found != 0 {
            return Some(at + found.trailing_zeros() as usize);
        }
        at += 16;
    }
    line[at..].iter().position(|&byte| matches!(byte, b'"' | b'\\' | ..b' ')).map(|length| at + length)
}

#[inline]
fn end_of_string(line: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at = next_special(line, at)?;
        match line[at] {
            b'"' => return Some(at + 1),
            b'\\' => at += escape(&line[at..])?.1,
            _ => return None,
        }
    }
}

/// Numbers with an exponent are left to the library.
fn end_of_scalar(line: &[u8], start: usize) -> Option<usize> {
    let digits =
        |at: usize| Some(at + line[at..].iter().take_while(|it| it.is_ascii_digit()).count()).filter(|&end| end > at);
    let first = start + usize::from(line[start] == b'-');
    let Some(end) = digits(first) else {
        let word = ["true", "false", "null"].into_iter().find(|word| line[start..].starts_with(word.as_bytes()))?;
        return Some(start + word.len());
    };
    match line.get(end) {
        _ if line[first] == b'0' && end > first + 1 => None,
        Some(b'.') => digits(end + 1),
        _ => Some(end),
    }
}

/// The character of the escape that these bytes start with, and its length. Nothing for half of a surrogate pair.
#[inline]
fn escape(bytes: &[u8]) -> Option<(char, usize)> {
    let unit = |at: usize| {
        let [b'\\', b'u', ref digits @ ..] = *bytes.get(at..at + 6)? else { return None };
        digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)?))
    };
    let character = match *bytes.get(1)? {
        same @ (b'"' | b'\\' | b'/') => same.into(),
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        _ => {
            return match unit(0)? {
                high @ 0xd800..0xdc00 => {
                    let low = unit(6).filter(|low| (0xdc00..0xe000).contains(low))?;
                    Some((char::from_u32(0x1_0000 + ((high & 0x3ff) << 10 | low & 0x3ff))?, 12))
                }
                unit => Some((char::from_u32(unit)?, 6)),
            };
        }
    };
    Some((character, 2))
}

/// Appends the text of what is between a string's quotes. Returns false, part of the way, at an escape that it leaves
/// to the library.
#[inline]
pub fn decode(mut written: &[u8], to: &mut Vec<u8>) -> bool {
    while let Some(at) = memchr(b'\\', written) {
        let Some((character, length)) = escape(&written[at..]) else { return false };
        to.extend(&written[..at]);
        match u8::try_from(character) {
            Ok(byte @ ..0x80) => to.push(byte),
            _ => to.extend(character.encode_utf8(&mut [0; 4]).as_bytes()),
        }
        written = &written[at + length..];
    }
    to.extend(written);
    true
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Map, Value};

    use super::*;

    const STRING: &str = r#""([a-z é😀]{0,20}|\\["\\/nrtbfx]|\\u(00e9|d83d|de00|D83D\\uDE00|12)|\t){0,4}""#;

    fn object() -> impl Strategy<Value = String> {
        let value =
            prop_oneof![4 => STRING, 2 => "-?[01]{0,3}(\\.[01]{0,2})?(e1)?", 1 => "true|false|null|nul|\\[\\]|"];
        let field = ("\"[a-z]{0,18}\"( ?: ?|:|:|:|:|:|)", value).prop_map(|(key, value)| key + &value);
        (prop::collection::vec(field, 0..3), ", ?", "\\}|\\}|\\}|\\}|,\\}|\\}x|")
            .prop_map(|(fields, comma, end)| format!("{{{}{end}", fields.join(&comma)))
    }

    proptest! {
        #![proptest_config(crate::seeded(5000))]

        #[test]
        fn what_it_reads_is_what_the_library_reads(line in object()) {
            let mut ours = Map::new();
            let is_flat = read_object(line.as_bytes(), line.len(), |key, value| {
                let (value, mut text) = (&line[value], Vec::new());
                let value = match value.as_bytes() {
                    [b'"', inside @ .., b'"'] if decode(inside, &mut text) => String::from_utf8(text).unwrap().into(),
                    _ => serde_json::from_str(value).unwrap(),
                };
                ours.insert(line[key].into(), value);
            });
            if is_flat {
                prop_assert_eq!(serde_json::from_str::<Value>(&line).unwrap(), Value::Object(ours));
            }
        }
    }

    #[test]
    fn the_usual_line_is_read() {
        let (line, mut values) = (r#"{"id": -1.5, "text":"caf\u00e9 \"\ud83d\ude00\"", "seen": null}"#, Vec::new());
        assert!(read_object(line.as_bytes(), line.len(), |_, value| values.push(&line[value])));
        assert_eq!(values, ["-1.5", r#""caf\u00e9 \"\ud83d\ude00\"""#, "null"]);
    }
}
