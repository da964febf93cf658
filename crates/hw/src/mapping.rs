//! Volatile access to mapped device memory.
#![allow(unsafe_code)]

use std::{fs::File, io};

use memmap2::{MmapOptions, MmapRaw};

use crate::{Access, Mapping};

pub struct DeviceMemory {
    map: MmapRaw,
    access: Access,
}

impl DeviceMemory {
    pub fn new(memory: &File, physical: u64, length: usize, access: Access) -> io::Result<Self> {
        // Under a sysroot this is a plain file, and touching a page past its end raises SIGBUS.
        let metadata = memory.metadata()?;
        if metadata.is_file() && physical.saturating_add(length as u64) > metadata.len() {
            return Err(io::Error::other(format!("address {physical:#x} lies past its end")));
        }
        let mut options = MmapOptions::new();
        options.offset(physical).len(length);
        let map = match access {
            Access::Read => options.map_raw_read_only(memory)?,
            Access::ReadWrite => options.map_raw(memory)?,
        };
        Ok(DeviceMemory { map, access })
    }

    fn pointer<T>(&self, offset: usize) -> Option<*mut T> {
        let pointer = self.map.as_mut_ptr().wrapping_add(offset).cast::<T>();
        (offset.checked_add(size_of::<T>())? <= self.map.len() && pointer.is_aligned()).then_some(pointer)
    }
}

impl Mapping for DeviceMemory {
    fn load32(&self, offset: usize) -> Option<u32> {
        // SAFETY: `pointer` is aligned and inside the live mapping, to which no reference exists.
        self.pointer::<u32>(offset).map(|pointer| unsafe { pointer.read_volatile() })
    }

    fn load64(&self, offset: usize) -> Option<u64> {
        // SAFETY: as in `load32`.
        self.pointer::<u64>(offset).map(|pointer| unsafe { pointer.read_volatile() })
    }

    fn store32(&self, offset: usize, value: u32) -> Option<()> {
        let pointer = self.pointer::<u32>(offset).filter(|_| self.access == Access::ReadWrite)?;
        // SAFETY: as in `load32`, and the mapping is writable.
        unsafe { pointer.write_volatile(value) };
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accesses_stay_aligned_and_inside() {
        let file = tempfile::tempfile().unwrap();
        file.set_len(8192).unwrap();
        let memory = DeviceMemory::new(&file, 0x800, 16, Access::ReadWrite).unwrap();
        assert_eq!(memory.store32(12, 7), Some(()));
        assert_eq!(memory.load64(8), Some(7 << 32));
        assert_eq!((memory.load32(2), memory.load32(16), memory.load64(usize::MAX)), (None, None, None));
        assert_eq!(DeviceMemory::new(&file, 0, 16, Access::Read).unwrap().store32(0, 1), None);
        assert!(DeviceMemory::new(&file, 8190, 16, Access::Read).is_err());
    }
}
