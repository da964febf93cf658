//! The batch ioctl, through the real system call, against a stand-in that knows only the byte offsets
//! of msr-safe's header.

use std::{fs::OpenOptions, io, os::unix::fs::FileExt, sync::Arc, time::Duration};

use hwtally_hw::{Device, Host, Machine, MsrOperation, msr};
use hwtally_sim::{Chip, Node, Quantity, Spec};
use hwtally_testkit::need;
use nix::errno::Errno;

use crate::sysroot::Sysroot;

const BATCH_REQUEST: u32 = 0xC010_63A2;
const OPERATION_SIZE: usize = 32;

fn field<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
    bytes[offset..offset + N].try_into().unwrap()
}

/// FUSE passes on only the 16 bytes of `array`, so the operations are taken from the caller's memory.
pub fn serve_batch(device: &dyn Device, caller: u32, request: u32, array: &[u8]) -> io::Result<()> {
    if request != BATCH_REQUEST {
        return Err(Errno::ENOTTY.into());
    }
    let (count, pointer) = (u32::from_le_bytes(field(array, 0)), u64::from_le_bytes(field(array, 8)));
    let memory = OpenOptions::new().read(true).write(true).open(format!("/proc/{caller}/mem"))?;
    let mut bytes = vec![0; count as usize * OPERATION_SIZE];
    memory.read_exact_at(&mut bytes, pointer)?;
    let decode = |raw: &[u8]| MsrOperation {
        cpu: u16::from_le_bytes(field(raw, 0)),
        is_read: u16::from_le_bytes(field(raw, 2)),
        msr: u32::from_le_bytes(field(raw, 8)),
        value: u64::from_le_bytes(field(raw, 16)),
        ..MsrOperation::default()
    };
    let mut operations: Vec<_> = bytes.chunks(OPERATION_SIZE).map(decode).collect();
    let outcome = device.batch(&mut operations);
    for (raw, operation) in bytes.chunks_mut(OPERATION_SIZE).zip(operations) {
        raw[4..8].copy_from_slice(&operation.error.to_le_bytes());
        raw[16..24].copy_from_slice(&operation.value.to_le_bytes());
        raw[24..32].copy_from_slice(&operation.write_mask.to_le_bytes());
    }
    memory.write_all_at(&bytes, pointer)?;
    outcome
}

fn node(allowlist: String) -> Arc<Node> {
    Node::new(Spec { cores: 2, root: false, msr_safe: Some(allowlist), ..Spec::of(Chip::SkylakeSp) })
}

fn read(cpu: u16, msr: u32) -> MsrOperation {
    MsrOperation { cpu, is_read: 1, msr, ..MsrOperation::default() }
}

#[test]
fn a_batch_writes_and_reads_the_right_cpus() {
    let node = node("0x10 0x0\n0xC1 0x0\n0x186 0xFFFFFFFF\n".to_owned());
    let sysroot = need!(Sysroot::mount(&node, |_, _| {}));
    let batch = msr::open_batch(&Host::sysroot(&sysroot.root)).unwrap();
    let mut writes = [MsrOperation { is_read: 0, value: 0x43_00C0, ..read(5, 0x186) }];
    batch.batch(&mut writes).unwrap();
    assert_eq!(writes[0].write_mask, 0xFFFF_FFFF);
    node.advance(Duration::from_secs(60));
    let mut reads = [read(0, 0x10), read(4, 0xC1), read(5, 0xC1)];
    batch.batch(&mut reads).unwrap();
    let instructions = node.delivered(Quantity::Instructions)[5].2;
    assert_eq!(reads.map(|read| read.value), [node.tsc().unwrap(), 0, instructions]);
}

#[test]
fn each_operation_carries_its_own_error() {
    let node = node("0x10 0x0\n0x611 0x0\n".to_owned());
    let sysroot = need!(Sysroot::mount(&node, |_, _| {}));
    let batch = msr::open_batch(&Host::sysroot(&sysroot.root)).unwrap();
    node.fail_reads("package.0.0.energy", 1);
    for (second, errno, tsc) in [(0x611, Errno::EIO, node.tsc().unwrap()), (0x619, Errno::EACCES, 0)] {
        let mut reads = [read(0, 0x10), read(0, second)];
        assert_eq!(batch.batch(&mut reads).unwrap_err().raw_os_error(), Some(errno as i32));
        assert_eq!(reads.map(|read| (read.error, read.value)), [(0, tsc), (-(errno as i32), 0)]);
    }
}
