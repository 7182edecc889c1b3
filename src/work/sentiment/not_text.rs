//! Tells from its first bytes that a file is not text, and why.

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use unicode_properties::{GeneralCategory, UnicodeGeneralCategory};

use crate::work::packing::Packing;

/// Why a file's words are not counted.
#[derive(Debug, thiserror::Error)]
pub enum NotText {
    #[error("not text: it is compressed with {format}; unpack it first")]
    Compressed { format: Packing },
    #[error("not text: it looks like UTF-16 without a byte order mark; give --encoding {}", .0.name().to_lowercase())]
    UnmarkedUtf16(&'static Encoding),
    #[error("not text")]
    Binary,
}

impl NotText {
    /// Judges the start of a file that would be read in `encoding`.
    pub fn of(head: &[u8], encoding: &'static Encoding) -> Option<Self> {
        if let Some(format) = Packing::of("".as_ref(), head) {
            return Some(Self::Compressed { format });
        }
        let has_nul = |bytes: &[u8]| memchr::memchr(0, bytes).is_some();
        if !has_nul(head) || !has_nul(encoding.decode(head).0.as_bytes()) {
            return None;
        }
        let utf16 = [UTF_16LE, UTF_16BE].into_iter().find(|utf16| is_unmarked(head, utf16));
        Some(utf16.map_or(Self::Binary, Self::UnmarkedUtf16))
    }
}

/// Whether bytes with no byte order mark read as prose in one of the two kinds of UTF-16.
fn is_unmarked(head: &[u8], utf16: &'static Encoding) -> bool {
    if Encoding::for_bom(head).is_some() || !head.len().is_multiple_of(2) {
        return false;
    }
    let decoded = utf16.decode_without_bom_handling(head).0;
    // The head may end in half a character.
    let text = decoded.strip_suffix(char::REPLACEMENT_CHARACTER).unwrap_or(&decoded);
    // The NULs of UTF-16 prose come from its ASCII, if only from its spaces.
    if !text.chars().all(is_printable) || !text.contains(|character: char| character.is_ascii()) {
        return false;
    }
    // Any two ASCII letters read as an ideograph, so ideographs are evidence only if they come in
    // lines, and the bytes are not UTF-8. The alphabets come before U+2000.
    let alphabetic = text.chars().filter(|&character| character < '\u{2000}').count();
    let is_utf8 = Encoding::utf8_valid_up_to(head) + 3 >= head.len();
    4 * alphabetic >= 3 * text.chars().count() || (text.contains('\n') && !is_utf8)
}

fn is_printable(character: char) -> bool {
    match character.general_category() {
        GeneralCategory::Control => character.is_whitespace(),
        GeneralCategory::PrivateUse | GeneralCategory::Unassigned => false,
        _ => character != char::REPLACEMENT_CHARACTER,
    }
}

#[cfg(test)]
mod tests {
    use encoding_rs::UTF_8;

    use super::*;

    fn cause(head: &[u8]) -> Option<String> {
        NotText::of(head, UTF_8).map(|cause| cause.to_string())
    }

    #[test]
    fn a_compressed_file_is_named_with_or_without_a_nul() {
        let heads: [(&str, &[u8]); 8] = [
            ("gzip", b"\x1f\x8b\x08\0\0\0\0\0\0\x03"),
            ("zstd", b"\x28\xb5\x2f\xfd\x04\x58\x29"),
            ("zstd", b"P*M\x18\x04\0\0\0"),
            ("bzip2", b"BZh91AY&SY\x8c\x1f"),
            ("bzip2", b"BZh9\x17rE8P\x90\0\0\0\0"),
            ("xz", b"\xfd7zXZ\0\0\x04"),
            ("zip", b"PK\x03\x04\x0a\0"),
            ("zip", b"PK\x05\x06\0\0"),
        ];
        for (format, head) in heads {
            assert_eq!(cause(head).unwrap(), format!("not text: it is compressed with {format}; unpack it first"));
        }
    }

    #[test]
    fn prose_that_starts_like_a_magic_number_is_text() {
        for prose in ["BZh", "BZh9 starts a bzip2 file", "BZh91 good", "PK was good", "ý7zXZ", "(µ/ý)", "P*M"] {
            assert_eq!(cause(prose.as_bytes()), None, "{prose}");
        }
    }

    #[test]
    fn utf16_without_a_mark_is_told_the_label_that_reads_it() {
        for text in ["good", "A “good” day 😀\r\n", "Хорошо и плохо", "今天天气很好。\n明天也一样。\n"]
        {
            let little = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
            let big = Vec::from_iter(text.encode_utf16().flat_map(u16::to_be_bytes));
            for (label, bytes) in [("utf-16le", little), ("utf-16be", big)] {
                let expected =
                    format!("not text: it looks like UTF-16 without a byte order mark; give --encoding {label}");
                assert_eq!(cause(&bytes), Some(expected), "{text}");
                assert!(NotText::of(&bytes, Encoding::for_label(label.as_bytes()).unwrap()).is_none());
            }
        }
    }

    #[test]
    fn any_other_file_with_a_nul_gets_no_advice() {
        let heads: [&[u8]; 8] = [
            b"%PDF\0",
            b"\x7fELF\x02\x01\x01\0\0\0\0\0",
            b"\x89PNG\r\n\x1a\n\0\0\0\x0dIHDR",
            b"one.txt\0two.txt\0",
            b"a line of text\n\0and more",
            b"\x01\0\x02\0\x03\0",
            b"g\0\0\0o\0\0\0",
            &[0; 64],
        ];
        for head in heads {
            assert_eq!(cause(head).unwrap(), "not text", "{head:?}");
        }
    }
}
