//! Open devices and mappings, which behave as the kernel's drivers do.

use std::{
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use hwtally_hw::{Access, Device, Mapping, MsrOperation};
use nix::errno::Errno;

use crate::{
    board::CONFIG_SIZE,
    cpuid,
    files::{Content, Special},
    state::State,
};

#[derive(Clone)]
pub struct Shared(Arc<Mutex<State>>);

impl Shared {
    pub fn new(state: State) -> Shared {
        Shared(Arc::new(Mutex::new(state)))
    }

    /// The state at this moment.
    pub fn now(&self) -> MutexGuard<'_, State> {
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        state.board.meter.tick();
        state
    }

    fn system_call(&self) -> MutexGuard<'_, State> {
        let mut state = self.now();
        state.accesses.system_calls += 1;
        state
    }
}

pub struct OpenDevice {
    pub node: Shared,
    pub kind: Special,
    /// The CPU, or the position among the PCI functions.
    pub key: usize,
    pub access: Access,
}

/// Fills `buffer` with records of `N` bytes, of which it must hold a whole number.
fn fill<const N: usize>(
    buffer: &mut [u8],
    mut next: impl FnMut() -> Result<[u8; N], Errno>,
) -> io::Result<usize> {
    let (records, []) = buffer.as_chunks_mut() else { return Err(Errno::EINVAL.into()) };
    for record in records {
        *record = next()?;
    }
    Ok(buffer.len())
}

impl Device for OpenDevice {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut state = self.node.system_call();
        let address = offset as u32;
        match self.kind {
            Special::MsrSafe if buffer.len() != 8 => Err(Errno::EINVAL.into()),
            Special::MsrSafe if !state.allowlist.contains_key(&address) => Err(Errno::EACCES.into()),
            Special::Msr | Special::MsrSafe => {
                fill(buffer, || state.read_msr(self.key, address).map(u64::to_le_bytes))
            }
            Special::Cpuid if !state.board.seats[self.key].online => Err(Errno::ENXIO.into()),
            Special::Cpuid => {
                let mut leaf = address.wrapping_sub(1);
                fill::<16>(buffer, || {
                    leaf = leaf.wrapping_add(1);
                    let words = cpuid::answer(&state.board, self.key, leaf, (offset >> 32) as u32);
                    Ok(std::array::from_fn(|at| words[at / 4].to_le_bytes()[at % 4]))
                })
            }
            Special::Config => {
                let size = if state.board.spec.root { CONFIG_SIZE } else { 64 };
                let length = buffer.len().min(size.saturating_sub(offset) as usize);
                let (base, mut dword) = (state.board.functions[self.key].physical, [0; 4]);
                for (byte, at) in buffer[..length].iter_mut().zip(offset..) {
                    if at == offset || at % 4 == 0 {
                        dword = state.load32(base + (at & !3)).to_le_bytes();
                    }
                    *byte = dword[at as usize % 4];
                }
                Ok(length)
            }
            Special::Memory => Err(Errno::EFAULT.into()),
            Special::MsrBatch => Err(Errno::EINVAL.into()),
        }
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        let mut state = self.node.system_call();
        let value = || bytes.try_into().map(u64::from_le_bytes).map_err(|_| Errno::EINVAL);
        match self.kind {
            _ if self.access == Access::Read => Err(Errno::EBADF),
            Special::Msr | Special::Config if state.board.spec.lockdown => Err(Errno::EPERM),
            Special::Msr => state.write_msr(self.key, offset as u32, value()?),
            Special::MsrSafe => match state.allowlist.get(&(offset as u32)) {
                None | Some(0) => Err(Errno::EACCES),
                Some(&mask) => write_masked(&mut state, self.key, offset as u32, value()?, mask),
            },
            Special::Config => match bytes.as_chunks() {
                (dwords, []) if offset.is_multiple_of(4) && offset < CONFIG_SIZE => {
                    let start = state.board.functions[self.key].physical + offset;
                    for (dword, physical) in dwords.iter().zip((start..).step_by(4)) {
                        state.store32(physical, u32::from_le_bytes(*dword));
                    }
                    Ok(())
                }
                _ => Err(state.reject(format!("config offset {offset:#x}"), "only whole dwords are written")),
            },
            _ => Err(Errno::EINVAL),
        }?;
        Ok(bytes.len())
    }

    fn batch(&self, operations: &mut [MsrOperation]) -> io::Result<()> {
        if self.kind != Special::MsrBatch {
            return Err(Errno::ENOTTY.into());
        }
        if operations.is_empty() {
            return Err(Errno::EINVAL.into());
        }
        let mut state = self.node.system_call();
        // One entry that is not allowed cancels all of them.
        for_each(operations, |operation| {
            if !state.board.seats.get(usize::from(operation.cpu)).is_some_and(|seat| seat.online) {
                return Err(Errno::ENXIO);
            }
            operation.write_mask = *state.allowlist.get(&operation.msr).ok_or(Errno::EACCES)?;
            if operation.is_read == 0 && operation.write_mask == 0 { Err(Errno::EROFS) } else { Ok(()) }
        })?;
        for_each(operations, |MsrOperation { cpu, is_read, msr, value, write_mask, .. }| match is_read {
            0 => write_masked(&mut state, usize::from(*cpu), *msr, *value, *write_mask),
            _ => state.read_msr(usize::from(*cpu), *msr).map(|read| *value = read),
        })
    }
}

/// Tries every operation, notes each one's error in it, and fails with the first.
fn for_each(
    operations: &mut [MsrOperation],
    mut attempt: impl FnMut(&mut MsrOperation) -> Result<(), Errno>,
) -> io::Result<()> {
    let mut outcome = Ok(());
    for operation in operations {
        let result = attempt(operation);
        operation.error = result.err().map_or(0, |errno| -(errno as i32));
        outcome = outcome.and(result);
    }
    Ok(outcome?)
}

/// Bits outside msr-safe's mask silently keep their value.
fn write_masked(state: &mut State, cpu: usize, address: u32, value: u64, mask: u64) -> Result<(), Errno> {
    let kept = if mask == u64::MAX { 0 } else { state.read_msr(cpu, address)? & !mask };
    state.write_msr(cpu, address, kept | value & mask)
}

/// A file that, as in procfs and sysfs, is composed afresh by each read at offset 0.
pub struct OpenFile {
    pub node: Shared,
    pub path: String,
    pub content: Option<(Content, usize)>,
    pub composed: Mutex<Vec<u8>>,
}

impl Device for OpenFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let state = self.node.system_call();
        let mut composed = self.composed.lock().unwrap_or_else(PoisonError::into_inner);
        if offset == 0 || composed.is_empty() {
            composed.clear();
            match (state.overrides.get(&self.path), self.content) {
                (Some(Some(bytes)), _) => composed.extend(bytes),
                (None, Some((content, key))) => content.compose(&state, key, &mut composed)?,
                _ => return Err(Errno::ENODEV.into()),
            }
        }
        io::Read::read(&mut composed.get(offset as usize..).unwrap_or_default(), buffer)
    }

    fn write_at(&self, _: &[u8], _: u64) -> io::Result<usize> {
        Err(Errno::EACCES.into())
    }
}

pub struct Mapped {
    pub node: Shared,
    pub physical: u64,
    pub length: usize,
    pub access: Access,
}

impl Mapped {
    fn address(&self, offset: usize, size: usize) -> Option<u64> {
        let physical = (offset.checked_add(size)? <= self.length).then(|| self.physical + offset as u64)?;
        physical.is_multiple_of(size as u64).then_some(physical)
    }
}

impl Mapping for Mapped {
    fn load32(&self, offset: usize) -> Option<u32> {
        self.address(offset, 4).map(|physical| self.node.now().load32(physical))
    }

    fn load64(&self, offset: usize) -> Option<u64> {
        self.address(offset, 8).map(|physical| self.node.now().load64(physical))
    }

    fn store32(&self, offset: usize, value: u32) -> Option<()> {
        let physical = self.address(offset, 4).filter(|_| self.access == Access::ReadWrite)?;
        self.node.now().store32(physical, value);
        Some(())
    }
}
