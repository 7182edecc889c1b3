//! Compressed files.

use std::ffi::OsStr;
use std::fmt;
use std::io::{self, BufRead, Chain, Cursor, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::path::path_of;

/// Enough of a file's start to tell its format.
const MAGIC: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Packing {
    Gzip,
    Zstd,
    Bzip2,
    Xz,
    /// It is known only so that it can be refused.
    Zip,
}

impl Packing {
    /// By its first bytes or, if those are too few or damaged, by its name.
    pub fn of(name: &Path, head: &[u8]) -> Option<Self> {
        Self::of_head(head).or_else(|| Self::of_name(name))
    }

    /// Prose can start with `BZh` or `PK`, so each pattern goes on to bytes that no prose has.
    fn of_head(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, 0x08, ..] => Some(Self::Gzip),
            // A frame, or the skippable frame that `pzstd` puts first.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            // The mark of a block, or of the end of an empty stream.
            [b'B', b'Z', b'h', b'1'..=b'9', rest @ ..]
                if rest.starts_with(b"1AY&SY") || rest.starts_with(b"\x17rE8P\x90") =>
            {
                Some(Self::Bzip2)
            }
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            // An archive with files, an empty one, or the first part of a split one.
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] | [b'P', b'K', 7, 8, ..] => Some(Self::Zip),
            _ => None,
        }
    }

    fn of_name(name: &Path) -> Option<Self> {
        Self::of_extension(split_extension(name)?.1)
    }

    fn of_extension(extension: &OsStr) -> Option<Self> {
        let known = [("gz", Self::Gzip), ("zst", Self::Zstd), ("bz2", Self::Bzip2), ("xz", Self::Xz)];
        known.into_iter().find(|(known, _)| extension.eq_ignore_ascii_case(known)).map(|(_, packing)| packing)
    }
}

impl fmt::Display for Packing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// From before any that stands for a compression: `csv` for `a.csv.gz`.
pub fn inner_extension(name: &Path) -> Option<&OsStr> {
    let (stem, extension) = split_extension(name)?;
    if Packing::of_extension(extension).is_some() { Some(split_extension(stem)?.1) } else { Some(extension) }
}

/// For a file, this agrees with `Path::extension`, which takes as long as counting a short text.
fn split_extension(name: &Path) -> Option<(&Path, &OsStr)> {
    let bytes = name.as_os_str().as_bytes();
    match bytes.split_at(bytes.iter().rposition(|byte| matches!(byte, b'.' | b'/'))?) {
        ([] | [.., b'/'], _) => None,
        (stem, dotted) => Some((path_of(stem), OsStr::from_bytes(dotted.strip_prefix(b".")?))),
    }
}

pub fn is_named_json(name: &Path) -> bool {
    inner_extension(name).is_some_and(|it| ["json", "jsonl", "ndjson"].iter().any(|json| it.eq_ignore_ascii_case(json)))
}

pub type Peeked<R> = Chain<Cursor<Vec<u8>>, R>;

/// Reads up to a newline or `most` bytes, so as not to wait for more of a slow stream than its reader would.
pub fn peek_line<R: BufRead>(mut stream: R, most: usize) -> io::Result<Peeked<R>> {
    let mut start = Vec::new();
    (&mut stream).take(most as u64).read_until(b'\n', &mut start)?;
    Ok(Cursor::new(start).chain(stream))
}

pub fn peeked<R>(stream: &Peeked<R>) -> &[u8] {
    stream.get_ref().0.get_ref()
}

pub enum Unpacked<R: BufRead> {
    Plain(R),
    Gzip(Box<flate2::bufread::MultiGzDecoder<R>>),
    Zstd(zstd::Decoder<'static, R>),
    Bzip2(bzip2::bufread::MultiBzDecoder<R>),
    Xz(Box<liblzma::bufread::XzDecoder<R>>),
}

/// Members that follow one another are joined. A stream that is cut short ends in an error.
pub fn unpacked<R: BufRead>(name: &Path, stream: R) -> io::Result<Unpacked<Peeked<R>>> {
    let stream = peek_line(stream, MAGIC)?;
    Ok(match Packing::of(name, peeked(&stream)) {
        None => Unpacked::Plain(stream),
        Some(Packing::Gzip) => Unpacked::Gzip(flate2::bufread::MultiGzDecoder::new(stream).into()),
        Some(Packing::Zstd) => Unpacked::Zstd(zstd::Decoder::with_buffer(stream)?),
        Some(Packing::Bzip2) => Unpacked::Bzip2(bzip2::bufread::MultiBzDecoder::new(stream)),
        Some(Packing::Xz) => Unpacked::Xz(liblzma::bufread::XzDecoder::new_multi_decoder(stream).into()),
        Some(Packing::Zip) => {
            let why = "not text: it is compressed with zip; unpack it first or, if it is a spreadsheet, save it as CSV";
            return Err(io::Error::new(io::ErrorKind::InvalidData, why));
        }
    })
}

impl<R: BufRead> Read for Unpacked<R> {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        let (read, packing) = match self {
            Self::Plain(stream) => return stream.read(to),
            Self::Gzip(stream) => (stream.read(to), Packing::Gzip),
            Self::Zstd(stream) => (stream.read(to), Packing::Zstd),
            Self::Bzip2(stream) => (stream.read(to), Packing::Bzip2),
            Self::Xz(stream) => (stream.read(to), Packing::Xz),
        };
        read.map_err(|error| match error.raw_os_error() {
            Some(_) => error,
            None => {
                let why = format!("it is cut short, damaged, or not {packing} at all ({error})");
                io::Error::new(io::ErrorKind::InvalidData, why)
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_files_extension_is_the_one_that_the_standard_library_finds() {
        for name in ["", "a", "a.", ".a", ".a.b", "a.b.c", "a..b", "a.b/c", "a/.b", "/a.b/c.d", "./a", "../a.gz"] {
            assert_eq!(split_extension(name.as_ref()).map(|(_, it)| it), Path::new(name).extension(), "{name}");
        }
        for (name, inner) in
            [("a.csv.GZ", Some("csv")), ("a.csv/b.gz", None), ("d/.csv.xz", None), ("a.b.csv", Some("csv"))]
        {
            assert_eq!(inner_extension(name.as_ref()), inner.map(OsStr::new), "{name}");
        }
    }
}
