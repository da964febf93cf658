//! A block of device registers: PCI configuration space or MMIO.

use std::io;

use crate::{Access, Device, Machine, Mapping, msr::whole};

pub enum Space {
    Mapped(Box<dyn Mapping>),
    File(Box<dyn Device>),
}

fn inside<T>(access: Option<T>) -> io::Result<T> {
    access.ok_or_else(|| io::ErrorKind::InvalidInput.into())
}

impl Space {
    /// The error names the cause and the fix.
    pub fn map(machine: &dyn Machine, physical: u64, length: usize, access: Access) -> io::Result<Space> {
        machine.map(physical, length, access).map(Space::Mapped).map_err(|error| {
            let memory = machine.shown("dev/mem");
            let fix = "that takes root, no kernel lockdown, and on most kernels the boot flag iomem=relaxed";
            io::Error::new(error.kind(), format!("cannot map {physical:#x} from {memory}: {error}; {fix}"))
        })
    }

    pub fn read32(&self, offset: u32) -> io::Result<u32> {
        match self {
            Space::Mapped(mapping) => inside(mapping.load32(offset as usize)),
            Space::File(file) => {
                let mut bytes = [0; 4];
                whole(file.read_at(&mut bytes, offset.into())?, 4)?;
                Ok(u32::from_le_bytes(bytes))
            }
        }
    }

    pub fn write32(&self, offset: u32, value: u32) -> io::Result<()> {
        match self {
            Space::Mapped(mapping) => inside(mapping.store32(offset as usize, value)),
            Space::File(file) => whole(file.write_at(&value.to_le_bytes(), offset.into())?, 4),
        }
    }

    /// Two words, low then high. A carry between them tears the value.
    pub fn read_pair(&self, offset: u32) -> io::Result<u64> {
        match self {
            Space::Mapped(_) => {
                Ok(u64::from(self.read32(offset)?) | u64::from(self.read32(offset + 4)?) << 32)
            }
            Space::File(file) => {
                let mut bytes = [0; 8];
                whole(file.read_at(&mut bytes, offset.into())?, 8)?;
                Ok(u64::from_le_bytes(bytes))
            }
        }
    }

    /// A running counter in two words, read high, low, high until the highs agree.
    pub fn read_untorn(&self, offset: u32) -> io::Result<u64> {
        let mut high = self.read32(offset + 4)?;
        for _ in 0..4 {
            let value = self.read_pair(offset)?;
            if (value >> 32) as u32 == high {
                return Ok(value);
            }
            high = (value >> 32) as u32;
        }
        Err(io::ErrorKind::InvalidData.into())
    }

    /// One 64-bit load, which MMIO allows and configuration space does not.
    pub fn read64(&self, offset: u32) -> io::Result<u64> {
        match self {
            Space::Mapped(mapping) => inside(mapping.load64(offset as usize)),
            Space::File(_) => self.read_untorn(offset),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering};

    use super::*;

    /// A counter that rises by 0x10 after each load.
    struct Running(AtomicU64);

    impl Mapping for Running {
        fn load32(&self, offset: usize) -> Option<u32> {
            Some((self.0.fetch_add(0x10, Ordering::Relaxed) >> (8 * offset)) as u32)
        }

        fn load64(&self, _: usize) -> Option<u64> {
            None
        }

        fn store32(&self, _: usize, _: u32) -> Option<()> {
            None
        }
    }

    #[test]
    fn a_carry_between_any_two_loads_does_not_tear() {
        let from = |start| Space::Mapped(Box::new(Running(AtomicU64::new(start))));
        assert_eq!(from(0x1_FFFF_FFF0).read_pair(0).unwrap(), 0x2_FFFF_FFF0);
        for start in (0x1_FFFF_FFB0..0x2_0000_0020).step_by(0x10) {
            let value = from(start).read_untorn(0).unwrap();
            assert!((start..start + 0x60).contains(&value), "{value:#x} from {start:#x}");
        }
    }
}
