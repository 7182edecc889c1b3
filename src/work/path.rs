//! File names as bytes, and how to show them without harm.

use std::ffi::OsStr;
use std::fmt::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use bstr::ByteVec;
use serde::{Deserialize, Serialize};

/// A path that can be sent and stored whatever bytes it holds. Paths order by their bytes.
///
/// `Display` writes it on one line, with backslash escapes that [`BytePath::unescape`] undoes.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BytePath(#[serde(with = "serde_bytes")] Box<[u8]>);

impl BytePath {
    /// The bytes that the file system knows it by.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The same bytes, for `std::fs`.
    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    pub(crate) fn write(&self, to: &mut impl Write) -> fmt::Result {
        if let Some(plain) = str::from_utf8(&self.0).ok().filter(|text| is_plain(text) && !text.contains('\\')) {
            return to.write_str(plain);
        }
        for chunk in self.0.utf8_chunks() {
            for (index, piece) in chunk.valid().split('\\').enumerate() {
                write!(to, "{}{}", if index == 0 { "" } else { "\\\\" }, Printable(piece))?;
            }
            write_hex(to, chunk.invalid())?;
        }
        Ok(())
    }

    /// Reads back what `Display` wrote.
    pub fn unescape(shown: &str) -> Self {
        if shown.contains('\\') { Vec::unescape_bytes(shown).into() } else { shown.as_bytes().to_vec().into() }
    }
}

impl From<Vec<u8>> for BytePath {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes.into())
    }
}

impl From<PathBuf> for BytePath {
    fn from(path: PathBuf) -> Self {
        path.into_os_string().into_vec().into()
    }
}

impl From<&Path> for BytePath {
    fn from(path: &Path) -> Self {
        path.to_owned().into()
    }
}

impl fmt::Display for BytePath {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.write(f)
    }
}

/// The same for the usual ways to write one path. It is relative if it is inside `directory`, and otherwise
/// absolute. Links are not followed.
pub fn normal(directory: &Path, path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in directory.join(path).components() {
        if part == Component::ParentDir {
            normal.pop();
        } else {
            normal.push(part);
        }
    }
    normal.strip_prefix(directory).map_or_else(|_| normal.clone(), Into::into)
}

/// Where a job's file is in a copy of the submitter's whole tree that starts at `root`. It is never outside that.
pub fn place_under(root: &Path, directory: &Path, name: &Path) -> PathBuf {
    let from_the_top = normal("/".as_ref(), &directory.join(name));
    root.components().chain(from_the_top.components()).collect()
}

pub fn path_of(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}

/// A path, ready for a message.
pub fn shown(path: impl AsRef<Path>) -> BytePath {
    path.as_ref().into()
}

/// Text from a user or a peer, with escapes in place of all that a terminal would obey.
pub struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if is_plain(self.0) {
            return f.write_str(self.0);
        }
        self.0.chars().try_for_each(|character| match character {
            '\t' => f.write_str("\\t"),
            '\n' => f.write_str("\\n"),
            '\r' => f.write_str("\\r"),
            _ if steers_display(character) => write_hex(f, character.encode_utf8(&mut [0; 4]).as_bytes()),
            _ => f.write_char(character),
        })
    }
}

/// Controls, line separators, direction overrides, and the two characters that XML forbids.
pub fn steers_display(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// Without an early exit, this test of the usual case is vectorised.
fn is_plain(text: &str) -> bool {
    text.bytes().fold(true, |plain, byte| plain & (b' '..=b'~').contains(&byte))
}

fn write_hex(f: &mut impl Write, bytes: &[u8]) -> fmt::Result {
    bytes.iter().try_for_each(|byte| write!(f, "\\x{byte:02x}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn any_name_is_shown_without_controls_and_reads_back(
            bytes in prop::collection::vec(prop_oneof![any::<u8>(), prop::sample::select(b"\\xn0\xc2\x9b".to_vec())], 0..24)
        ) {
            let path = BytePath::from(bytes);
            let shown = path.to_string();
            prop_assert!(!shown.chars().any(char::is_control));
            prop_assert_eq!(BytePath::unescape(&shown), path);
        }
    }
}
