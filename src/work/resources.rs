//! Cores, memory and GPUs: what a task reserves, and what this machine may use.

use std::fmt;
use std::fs;
use std::iter::Sum;
use std::ops::{Add, Sub};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::cancel::Cancel;
use super::process::{Outputs, Place, Running, Words};

/// A driver that is in trouble can make its tool hang.
const DRIVER_ANSWERS_WITHIN: Duration = Duration::from_secs(20);
const UNITS: [char; 5] = ['K', 'M', 'G', 'T', 'P'];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Resources {
    pub cpus: u32,
    /// In bytes.
    pub memory: u64,
    pub gpus: u32,
}

impl Resources {
    /// What a task reserves unless its job says otherwise.
    pub const ONE_THREAD: Self = Self { cpus: 1, memory: 0, gpus: 0 };

    pub fn fits_in(self, room: Self) -> bool {
        self.cpus <= room.cpus && self.memory <= room.memory && self.gpus <= room.gpus
    }

    /// Says what `room` lacks, if anything.
    pub fn shortfall(self, room: Self) -> Option<String> {
        let (has, needs) = if self.cpus > room.cpus {
            (format!("--threads {}", room.cpus), format!("--cpus {}", self.cpus))
        } else if self.memory > room.memory {
            (format!("--total-memory {}", Size(room.memory)), format!("--memory {}", Size(self.memory)))
        } else if self.gpus > room.gpus {
            (format!("{} GPUs (--gpu-ids)", room.gpus), format!("--gpus {}", self.gpus))
        } else {
            return None;
        };
        Some(format!("has {has}, and each task needs {needs}"))
    }
}

impl Add for Resources {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (cpus, gpus) = (self.cpus.saturating_add(other.cpus), self.gpus.saturating_add(other.gpus));
        Self { cpus, memory: self.memory.saturating_add(other.memory), gpus }
    }
}

/// Nothing goes below zero.
impl Sub for Resources {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        let (cpus, gpus) = (self.cpus.saturating_sub(other.cpus), self.gpus.saturating_sub(other.gpus));
        Self { cpus, memory: self.memory.saturating_sub(other.memory), gpus }
    }
}

impl Sum for Resources {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Add::add)
    }
}

/// A number of bytes, written as `500K`, `10M` or `1.5G`, in powers of 1024.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.to_uppercase();
        let text = text.strip_suffix("IB").or(text.strip_suffix('B')).unwrap_or(&text);
        let power = UNITS.iter().position(|&unit| text.ends_with(unit)).map_or(0, |index| index + 1);
        let number = text[..text.len() - usize::from(power > 0)].trim_end().parse::<f64>().ok();
        let bytes =
            number.map(|number| number * 1024f64.powi(power as i32)).filter(|bytes| (1.0..1e17).contains(bytes));
        bytes.map(|bytes| Self(bytes as u64)).ok_or("expected a size such as 500K, 10M or 4G")
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let power = (self.0.max(1).ilog2() as usize / 10).min(UNITS.len());
        write!(f, "{}", (self.0 as f64 / 1024f64.powi(power as i32) * 10.0).floor() / 10.0)?;
        power.checked_sub(1).map_or(Ok(()), |unit| write!(f, "{}", UNITS[unit]))
    }
}

/// The machine's memory, or less if a control group that we are in has a limit.
pub fn find_memory() -> u64 {
    let system = rustix::system::sysinfo();
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let total = system.totalram as u64 * u64::from(system.mem_unit);
    memory_limit(&groups, Path::new("/sys/fs/cgroup")).map_or(total, |limit| limit.min(total))
}

/// See cgroups(7). A limit holds for all the groups below its own.
fn memory_limit(groups: &str, root: &Path) -> Option<u64> {
    let files = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (top, file) = match controllers {
            "" => (root.into(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => (root.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        Some(Vec::from_iter(
            Path::new(group.trim_start_matches('/')).ancestors().map(|group| top.join(group).join(file)),
        ))
    };
    groups
        .lines()
        .filter_map(files)
        .flatten()
        .filter_map(|file: PathBuf| fs::read_to_string(file).ok()?.trim().parse().ok())
        .min()
}

/// The GPUs that we may use, as `CUDA_VISIBLE_DEVICES` would name them.
pub fn find_gpus() -> Vec<String> {
    match std::env::var("CUDA_VISIBLE_DEVICES") {
        Ok(list) => visible_devices(&list),
        Err(_) => (0..count_gpus().unwrap_or(0)).map(|index| index.to_string()).collect(),
    }
}

/// CUDA ignores an entry that names no device, and all that follow it.
fn visible_devices(list: &str) -> Vec<String> {
    let is_device = |id: &&str| id.parse::<u16>().is_ok() || id.starts_with("GPU-") || id.starts_with("MIG-");
    let mut ids: Vec<String> = Vec::new();
    for id in list.split(',').map(str::trim).take_while(is_device) {
        if !ids.iter().any(|known| known == id) {
            ids.push(id.into());
        }
    }
    ids
}

/// The driver's tool lists only the devices that we are allowed to open.
fn count_gpus() -> Option<usize> {
    let programs =
        Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join("nvidia-smi")));
    let running =
        Running::start(&programs, &Words::from_iter(["nvidia-smi", "-L"]), None, &Place::new("/".into(), Vec::new()))
            .ok()?;
    let mut list = Vec::new();
    let outputs = Outputs { output: &mut list, errors: &mut std::io::sink() };
    let exit = running.finish(None, outputs, Some(DRIVER_ANSWERS_WITHIN), &Cancel::default());
    (exit.code() == Some(0)).then(|| list.split(|&byte| byte == b'\n').filter(|line| line.starts_with(b"GPU ")).count())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_in_powers_of_1024() {
        for (text, bytes) in
            [("500K", 500 << 10), ("10m", 10 << 20), ("4G", 4 << 30), ("1.5 GiB", 3 << 29), ("7", 7), ("2GB", 2 << 30)]
        {
            assert_eq!(text.parse(), Ok(Size(bytes)), "{text}");
            assert_eq!(Size(bytes).to_string().parse(), Ok(Size(bytes)));
        }
        assert!(["", "G", "0", "-1G", "4X", "inf", "NaN", "1e30"].iter().all(|text| text.parse::<Size>().is_err()));
    }

    #[test]
    fn the_lowest_limit_of_any_group_above_us_holds() {
        let root = tempfile::tempdir().unwrap();
        for (file, limit) in
            [("job/memory.max", "2000"), ("job/step/memory.max", "max"), ("memory/old/memory.limit_in_bytes", "900")]
        {
            let file = root.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).and_then(|()| fs::write(file, format!("{limit}\n"))).unwrap();
        }
        let limits = ["0::/job/step", "3:cpu:/old\n4:memory:/old\n0::/", "0::/other"]
            .map(|groups| memory_limit(groups, root.path()));
        assert_eq!(limits, [Some(2000), Some(900), None]);
    }

    #[test]
    fn visible_devices_end_at_the_first_that_is_none() {
        assert_eq!(visible_devices("2, GPU-8932f937,2,-1,3"), ["2", "GPU-8932f937"]);
        assert!(["", "-1", "NoDevFiles"].iter().all(|list| visible_devices(list).is_empty()));
    }
}
