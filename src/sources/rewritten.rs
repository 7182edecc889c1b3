//! Streams that are rewritten so that each row is on a line of its own.

use std::io::{self, Read};

use bstr::ByteSlice;

/// Whether lines end with CR alone. A table's cells may have any number of newlines, so its first row tells.
pub fn has_carriage_returns(head: &[u8], is_table: bool) -> bool {
    let count = |end| memchr::memchr_iter(end, head).count();
    let first_line = ByteSlice::lines(head).next().unwrap_or_default().trim_ascii_end();
    let mut unquoted = first_line.split(|&byte| byte == b'"').step_by(2);
    first_line.contains(&b'\r')
        && (count(b'\r') > 2 * count(b'\n') || (is_table && unquoted.any(|part| part.contains(&b'\r'))))
}

/// For lines that end with a carriage return alone.
pub struct CarriageReturns<R>(pub R);

impl<R: Read> Read for CarriageReturns<R> {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read(to)?;
        for byte in to[..read].iter_mut().filter(|byte| **byte == b'\r') {
            *byte = b'\n';
        }
        Ok(read)
    }
}

/// Puts each item of a JSON array, or each of some values that span lines, on one line. Whoever reads the lines
/// checks their syntax.
pub struct JsonValues<R> {
    from: R,
    /// 1 for an array, and 0 for values that follow one another.
    level: u32,
    depth: u32,
    is_in_string: bool,
    is_escaped: bool,
    last: u8,
}

impl<R> JsonValues<R> {
    pub fn new(from: R, is_array: bool) -> Self {
        Self { from, level: is_array.into(), depth: 0, is_in_string: false, is_escaped: false, last: b'\n' }
    }

    /// What stands for a byte that is outside any string, if anything.
    fn rewrite(&mut self, byte: u8) -> Option<u8> {
        let depth = self.depth;
        self.is_in_string = byte == b'"';
        match byte {
            b'[' | b'{' => self.depth = depth.saturating_add(1),
            b']' | b'}' => self.depth = depth.saturating_sub(1),
            _ => {}
        }
        let rewritten = match byte {
            b'[' if depth < self.level => b'\n',
            b']' | b',' if depth == 1 && self.level == 1 => b'\n',
            _ if byte.is_ascii_whitespace() => {
                if depth == 0 {
                    b'\n'
                } else {
                    b' '
                }
            }
            _ => return Some(byte),
        };
        (self.last != b'\n' && self.last != rewritten).then_some(rewritten)
    }
}

impl<R: Read> Read for JsonValues<R> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let mut kept = 0;
        while kept == 0 {
            let (read, mut at) = (self.from.read(bytes)?, 0);
            if read == 0 {
                let why = "it is cut short: its JSON has a bracket or a quote that is not closed";
                return if self.depth == 0 { Ok(0) } else { Err(io::Error::new(io::ErrorKind::InvalidData, why)) };
            }
            while at < read {
                if self.is_in_string {
                    let from = at + usize::from(std::mem::take(&mut self.is_escaped));
                    let special = memchr::memchr2(b'"', b'\\', &bytes[from..read]).map(|length| from + length);
                    let end = special.map_or(read, |special| special + 1);
                    self.is_escaped = special.is_some_and(|special| bytes[special] == b'\\');
                    self.is_in_string = special.is_none() || self.is_escaped;
                    bytes.copy_within(at..end, kept);
                    (kept, at) = (kept + end - at, end);
                    continue;
                }
                if let Some(byte) = self.rewrite(bytes[at]) {
                    (bytes[kept], self.last, kept) = (byte, byte, kept + 1);
                }
                at += 1;
            }
        }
        Ok(kept)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn an_arrays_items_become_its_lines(texts in prop::collection::vec(r#"[a \\"\[\]{},\n]{0,9}"#, 0..5), step in 1..9usize) {
            let items = Vec::from_iter(texts.iter().map(|text| json!({"a": [text, {}], text: 1})));
            let pretty = serde_json::to_vec_pretty(&items).unwrap();
            let (mut stream, mut lines, mut buffer) = (JsonValues::new(&pretty[..], true), Vec::new(), vec![0; step]);
            while let read @ 1.. = stream.read(&mut buffer).unwrap() {
                lines.extend(&buffer[..read]);
            }
            let lines = String::from_utf8(lines).unwrap();
            prop_assert_eq!(Vec::from_iter(lines.lines().map(|line| line.parse::<Value>().unwrap())), items);
            prop_assert!(JsonValues::new(&pretty[..pretty.len() - 1], true).read_to_end(&mut Vec::new()).is_err());
        }
    }
}
