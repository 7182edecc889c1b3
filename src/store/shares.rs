//! Shares the maps' sorted outputs among reducers, and joins what those write.

use std::fs::File;
use std::io;

use super::blobs::BlobReader;
use super::durable::close;
use super::errors::cannot;
use super::records::{Blob, FileName};
use crate::messages::mapreduce::{CHUNK, Checksum};
use crate::work::in_parallel;
use crate::work::keyed::{Repeated, RunReader, damaged};
use crate::work::path::BytePath;

/// Between this many keys and twice as many are sampled for each reducer.
const SAMPLES: usize = 64;
/// Any bytes will do as a boundary, so a long key's start is enough.
const LONGEST_SAMPLE: usize = 256;

/// Gives each of up to `reducers` a range of the keys, as its part of each output. No share is empty, unless all is.
pub fn divide(folder: &BytePath, outputs: &[Blob], reducers: usize) -> io::Result<Vec<Vec<Blob>>> {
    let boundaries = boundaries(folder, outputs, reducers)?;
    let mut shares = vec![Vec::new(); boundaries.len() + 1];
    for parts in in_parallel(outputs, 1, |output| cut(folder, output, &boundaries)) {
        for (share, part) in parts? {
            shares[share].push(part);
        }
    }
    shares.retain(|share| !share.is_empty());
    shares.resize(shares.len().max(1), Vec::new());
    Ok(shares)
}

fn lines_of(folder: &BytePath, output: &Blob) -> io::Result<RunReader<io::Take<File>>> {
    let capacity = output.checksum.length.min(CHUNK as u64) as usize;
    Ok(RunReader::new(BlobReader::open(folder, output)?, capacity))
}

/// The first key of each share but the first. They are chosen from a sample, so that shares have about as many bytes.
fn boundaries(folder: &BytePath, outputs: &[Blob], reducers: usize) -> io::Result<Vec<Vec<u8>>> {
    let mut sample = Sample { keys: Vec::new(), most: 2 * SAMPLES * reducers, stride: 1, passed: 0 };
    for output in outputs {
        let mut lines = lines_of(folder, output)?;
        while lines.advance()? {
            sample.add(lines.current());
        }
    }
    sample.keys.sort_unstable();
    let quantile = |share| sample.keys.get(share * sample.keys.len() / reducers).cloned();
    let mut boundaries = Vec::from_iter((1..reducers).filter_map(quantile));
    boundaries.dedup();
    Ok(boundaries)
}

/// The key at every `stride` bytes of the lines. When there are too many, the stride doubles.
struct Sample {
    keys: Vec<Vec<u8>>,
    most: usize,
    stride: u128,
    passed: u128,
}

impl Sample {
    fn add(&mut self, Repeated { times, line, key }: Repeated) {
        self.passed += u128::from(times) * line.len() as u128;
        while self.keys.len() as u128 * self.stride < self.passed {
            self.keys.push(key[..key.len().min(LONGEST_SAMPLE)].into());
            if self.keys.len() == self.most {
                self.keys = self.keys.drain(..).step_by(2).collect();
                self.stride *= 2;
            }
        }
    }
}

/// The parts of one output that are not empty, each with the number of its share.
fn cut(folder: &BytePath, output: &Blob, boundaries: &[Vec<u8>]) -> io::Result<Vec<(usize, Blob)>> {
    let (mut lines, mut ends, mut share) = (lines_of(folder, output)?, vec![0; boundaries.len() + 1], 0);
    while lines.advance()? {
        while boundaries.get(share).is_some_and(|next| &next[..] <= lines.current().key) {
            share += 1;
        }
        ends[share] = lines.position();
    }
    let (mut reader, mut whole, mut parts) = (BlobReader::new(folder), Checksum::default(), Vec::new());
    for (share, end) in ends.into_iter().enumerate().filter(|&(_, end)| end > 0) {
        let offset = output.offset + whole.length;
        let checksum = reader.checksum(output.file, offset, end - whole.length)?;
        whole.append(checksum);
        parts.push((share, Blob { file: output.file, offset, checksum }));
    }
    if whole == output.checksum { Ok(parts) } else { Err(damaged()) }
}

/// Writes the outputs one after another. Its checksum is made from theirs, so a reader still finds any damage.
pub fn join(folder: &BytePath, outputs: &[Blob], file: FileName) -> io::Result<Blob> {
    let (path, mut checksum) = (file.path(folder), Checksum::default());
    let mut write = || {
        let mut joined = File::create(&path)?;
        for output in outputs.iter().filter(|output| !output.is_empty()) {
            io::copy(&mut BlobReader::open(folder, output)?, &mut joined)?;
            checksum.append(output.checksum);
        }
        close(joined)
    };
    write().map_err(cannot("write", &path))?;
    Ok(Blob { file, offset: 0, checksum })
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::messages::mapreduce::JobId;
    use crate::store::blobs::BlobWriter;
    use crate::work::Cancel;
    use crate::work::keyed::Sorter;

    /// For each share, its first and last key and its number of lines.
    fn shares_of(outputs: &[String], reducers: usize) -> Vec<(Vec<u8>, Vec<u8>, u64)> {
        let temporary = tempfile::tempdir().unwrap();
        let (folder, mut blobs, mut offset) = (BytePath::from(temporary.path()), Vec::new(), 0);
        for output in outputs {
            let (mut sorter, mut run, file) = (Sorter::new(1 << 20, &Cancel::default()), Vec::new(), FileName::Part(1));
            sorter.write_all(output.as_bytes()).and_then(|()| sorter.write_run(&mut run)).unwrap();
            BlobWriter::default().write(JobId(0), file.path(&folder), offset, &run).unwrap();
            blobs.push(Blob { file, offset, checksum: Checksum::of(&run) });
            offset += run.len() as u64;
        }
        let describe = |share: Vec<Blob>| {
            let (mut keys, mut count) = (Vec::new(), 0);
            for part in share {
                assert!(BlobReader::new(&folder).is_sound(&part).unwrap());
                let mut lines = lines_of(&folder, &part).unwrap();
                while lines.advance().unwrap() {
                    keys.push(lines.current().key.to_vec());
                    count += lines.current().times;
                }
            }
            (keys.iter().min().cloned().unwrap_or_default(), keys.into_iter().max().unwrap_or_default(), count)
        };
        divide(&folder, &blobs, reducers).unwrap().into_iter().map(describe).collect()
    }

    #[test]
    fn shares_are_even_ranges_of_whole_keys() {
        let output = |map: u64| {
            String::from_iter((0..4000).map(|n| format!("{:04}\t{}\n", (n * n + map * 500) % 4999, map % 2)))
        };
        let shares = shares_of(&Vec::from_iter((0..10).map(output)), 4);
        assert!(shares.windows(2).all(|pair| pair[0].1 < pair[1].0));
        assert_eq!(shares.iter().map(|share| share.2).sum::<u64>(), 40_000);
        assert!(shares.iter().all(|share| (8000..12_000).contains(&share.2)), "{shares:?}");
    }

    #[test]
    fn no_reducer_is_left_without_a_key() {
        assert_eq!(shares_of(&["k\t1\n".repeat(9), "k\t2\n".into()], 8), [(b"k".into(), b"k".into(), 10)]);
        assert_eq!(shares_of(&[], 8).len(), 1);
    }
}
