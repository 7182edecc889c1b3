//! Makes JSON Lines into one array, as they come.

use bstr::ByteSlice;

#[derive(Default)]
pub struct Brackets {
    is_open: bool,
    is_mid_line: bool,
}

impl Brackets {
    pub fn rewrite(&mut self, lines: &[u8]) -> Vec<u8> {
        let mut array = Vec::with_capacity(lines.len() + lines.len() / 16);
        for line in lines.lines_with_terminator() {
            if !self.is_mid_line {
                array.extend(if self.is_open { b",\n" } else { b"[\n" });
            }
            array.extend(line.strip_suffix(b"\n").unwrap_or(line));
            (self.is_open, self.is_mid_line) = (true, !line.ends_with(b"\n"));
        }
        array
    }

    /// Only for a result that is whole, so that nobody can read another as if it were.
    pub fn end(self) -> &'static [u8] {
        if self.is_open { b"\n]\n" } else { b"[]\n" }
    }
}
