//! The machine that we run on, or one described by the files under a sysroot.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Read},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::OnceLock,
};

use nix::{errno::Errno, libc};

use crate::{
    Access, Device, Machine, Mapping, MsrOperation, Origin, arch, clock,
    mapping::DeviceMemory,
    msr::{self, Msrs},
    perf::{self, Perf},
    topology,
};

/// No kernel file that we read whole comes near this; `/proc/cpuinfo` of 8,192 CPUs is 15 MB.
const LARGEST_FILE: u64 = 32 << 20;

pub struct Host {
    sysroot: Option<PathBuf>,
    clock: OnceLock<Msrs>,
}

impl Host {
    pub fn live() -> Self {
        Host { sysroot: None, clock: OnceLock::new() }
    }

    /// All knowledge comes from files under `root`: CPUID and the TSC too. It has no perf events.
    pub fn sysroot(root: impl Into<PathBuf>) -> Self {
        Host { sysroot: Some(root.into()), clock: OnceLock::new() }
    }

    fn locate(&self, path: &str) -> PathBuf {
        self.sysroot.as_deref().unwrap_or(Path::new("/")).join(path)
    }

    fn open_file(&self, path: &str, access: Access, flags: i32) -> io::Result<File> {
        OpenOptions::new()
            .read(true)
            .write(access == Access::ReadWrite)
            .custom_flags(flags)
            .open(self.locate(path))
    }

    fn first_online_cpu(&self) -> io::Result<u32> {
        topology::online(self)?.iter().next().ok_or_else(|| io::Error::other("no CPU is online"))
    }
}

impl Machine for Host {
    fn origin(&self) -> Origin {
        self.sysroot.clone().map_or(Origin::Live, Origin::Sysroot)
    }

    fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        // The kernel's files state no size, and each read that is too short costs a system call.
        let mut bytes = Vec::with_capacity(8 << 10);
        File::open(self.locate(path))?.take(LARGEST_FILE).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn list(&self, path: &str) -> io::Result<Vec<String>> {
        let mut names = fs::read_dir(self.locate(path))?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect::<io::Result<Vec<_>>>()?;
        names.sort();
        Ok(names)
    }

    fn open(&self, path: &str, access: Access) -> io::Result<Box<dyn Device>> {
        Ok(Box::new(self.open_file(path, access, 0)?))
    }

    fn map(&self, physical: u64, length: usize, access: Access) -> io::Result<Box<dyn Mapping>> {
        // O_SYNC makes the mapping uncached.
        let memory = self.open_file("dev/mem", access, libc::O_SYNC)?;
        Ok(Box::new(DeviceMemory::new(&memory, physical, length, access)?))
    }

    fn cpuid(&self, leaf: u32, subleaf: u32) -> io::Result<[u32; 4]> {
        if self.sysroot.is_none() {
            return arch::cpuid(leaf, subleaf);
        }
        let path = format!("dev/cpu/{}/cpuid", self.first_online_cpu()?);
        let mut words = [[0; 4]; 4];
        self.open_file(&path, Access::Read, 0)
            .and_then(|device| {
                device.read_exact_at(words.as_flattened_mut(), u64::from(subleaf) << 32 | u64::from(leaf))
            })
            .map_err(|error| {
                let message = format!("cannot read {}: {error}; run `modprobe cpuid`", self.shown(&path));
                io::Error::new(error.kind(), message)
            })?;
        Ok(words.map(u32::from_le_bytes))
    }

    fn tsc(&self) -> io::Result<u64> {
        if self.sysroot.is_none() {
            return Ok(clock::tsc());
        }
        let open_first = || Msrs::open(self, self.first_online_cpu()?, Access::Read);
        let device = match self.clock.get() {
            Some(device) => device,
            None => {
                let opened = open_first()?;
                self.clock.get_or_init(|| opened)
            }
        };
        match device.read(msr::TSC) {
            Err(error) if error.raw_os_error() == Some(Errno::ENXIO as i32) => open_first()?.read(msr::TSC),
            result => result,
        }
    }

    fn perf(&self) -> Option<&dyn Perf> {
        self.sysroot.is_none().then_some(&perf::Kernel)
    }
}

impl Device for File {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        FileExt::read_at(self, buffer, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        FileExt::write_at(self, bytes, offset)
    }

    fn batch(&self, operations: &mut [MsrOperation]) -> io::Result<()> {
        msr::batch_ioctl(self, operations)
    }
}
