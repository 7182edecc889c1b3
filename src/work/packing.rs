//! Compressed files.

use std::fmt;
use std::io::{self, BufRead, Read};
use std::path::Path;

/// Enough of a file's start to tell its format.
pub const MAGIC: usize = 10;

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
        let known = [("gz", Self::Gzip), ("zst", Self::Zstd), ("bz2", Self::Bzip2), ("xz", Self::Xz)];
        let extension = name.extension()?;
        known.into_iter().find(|(known, _)| extension.eq_ignore_ascii_case(known)).map(|(_, packing)| packing)
    }

    /// Members that follow one another are joined. A stream that is cut short ends in an error.
    pub fn unpack<'a>(self, packed: impl BufRead + Send + 'a) -> io::Result<Unpacked<'a>> {
        let stream: Box<dyn Read + Send> = match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(packed)?),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(packed)),
            Self::Xz => Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(packed)),
            Self::Zip => {
                return Err(io::Error::new(io::ErrorKind::InvalidData, "it is a zip archive; unpack it first"));
            }
        };
        Ok(Unpacked { packing: self, stream })
    }
}

impl fmt::Display for Packing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// In lower case, and from before any that stands for a compression: `csv` for `a.CSV.gz`.
pub fn inner_extension(name: &Path) -> String {
    let inner = name.file_stem().filter(|_| Packing::of_name(name).is_some()).map_or(name, Path::new);
    inner.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

pub struct Unpacked<'a> {
    packing: Packing,
    stream: Box<dyn Read + Send + 'a>,
}

impl Read for Unpacked<'_> {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        self.stream.read(to).map_err(|error| match error.raw_os_error() {
            Some(_) => error,
            None => {
                let why = format!("it is cut short, damaged, or not {} at all ({error})", self.packing);
                io::Error::new(io::ErrorKind::InvalidData, why)
            }
        })
    }
}
