//! Finds where rows end: at each newline or, in a table, at each that is not inside quotes.
//!
//! As for every common reader of CSV, a quote opens only at the start of a cell. So the inches of `5" disk` are text.

const DELIMITERS: &[u8] = b",;\t|";

pub struct RowEnds {
    /// What a cell may come after. Nothing if quotes mean nothing.
    delimiters: Option<Vec<u8>>,
    is_quoted: bool,
    /// Whether a quote would open, if it were the next byte.
    may_open: bool,
}

impl RowEnds {
    pub fn of_lines() -> Self {
        Self { delimiters: None, is_quoted: false, may_open: false }
    }

    /// Its delimiter is the one that its first line has most of, outside quotes.
    pub fn of_table(first_line: &[u8]) -> Self {
        let unquoted = || first_line.split(|&byte| byte == b'"').step_by(2).flatten();
        let count = |delimiter: &u8| unquoted().filter(|&byte| byte == delimiter).count();
        let most = DELIMITERS.iter().map(count).max();
        let delimiters = DELIMITERS.iter().filter(|delimiter| Some(count(delimiter)) == most);
        Self::of_cells(delimiters.copied().chain(*b"\r"))
    }

    pub fn of_cells(delimiters: impl IntoIterator<Item = u8>) -> Self {
        Self { delimiters: Some(delimiters.into_iter().chain(*b"\n").collect()), is_quoted: false, may_open: true }
    }

    /// If not, it need not be shown what comes before the place where a row's end is wanted.
    pub fn heeds_quotes(&self) -> bool {
        self.delimiters.is_some()
    }

    /// Goes on through these bytes.
    pub fn pass(&mut self, bytes: &[u8]) {
        let Some(delimiters) = self.delimiters.as_ref().filter(|_| !bytes.is_empty()) else { return };
        let starts_cell = |at: usize| delimiters.iter().any(|&delimiter| delimiter == bytes[at - 1]);
        // A doubled quote closes the cell, and opens it again.
        let mut opens_at = self.may_open.then_some(0);
        for at in memchr::memchr_iter(b'"', bytes) {
            if self.is_quoted {
                (self.is_quoted, opens_at) = (false, Some(at + 1));
            } else {
                self.is_quoted = opens_at == Some(at) || (at > 0 && starts_cell(at));
            }
        }
        self.may_open = opens_at == Some(bytes.len()) || starts_cell(bytes.len());
    }

    /// Goes on to the first end of a row, and returns how far that was. Nothing if there is none in these bytes.
    pub fn find(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut passed = 0;
        for newline in memchr::memchr_iter(b'\n', bytes) {
            self.pass(&bytes[passed..=newline]);
            passed = newline + 1;
            if !self.is_quoted {
                return Some(passed);
            }
        }
        self.pass(&bytes[passed..]);
        None
    }
}
