use hwtally_hw::{Access, Machine, MsrOperation, msr, topology};
use hwtally_sim::{Chip, DevMem, Node, Spec};
use nix::errno::Errno;

use crate::{SECOND, msrs, reasons};

const CHANNEL: u64 = 0x83A5_2000;

fn skylake() -> Spec {
    Spec::of(Chip::SkylakeSp)
}

fn errno<T>(result: std::io::Result<T>) -> Option<Errno> {
    result.err()?.raw_os_error().map(Errno::from_raw)
}

#[test]
fn a_carry_tears_a_read_of_low_then_high() {
    let node = Node::new(skylake());
    node.poke("imc.0.0.fixed_ctl", 0x40_0000);
    node.poke("imc.0.0.fixed", 0xFFFF_FFF0);
    node.carry_after("imc.0.0.fixed", 1);
    let channel = node.map(CHANNEL, 4096, Access::Read).unwrap();
    assert_eq!((channel.load32(0xD0), channel.load32(0xD4)), (Some(0xFFFF_FFF0), Some(1)));
    assert!(node.registers("imc.0.0.fixed")[0].1 < 0x1_1000_0000);
    node.assert_untouched();
}

#[test]
fn reads_fail_as_often_as_asked() {
    let node = Node::new(skylake());
    node.fail_reads("package.0.0.energy", 1);
    let cpu = msrs(&node, 3);
    assert_eq!([errno(cpu.read(0x611)), errno(cpu.read(0x611))], [Some(Errno::EIO), None]);
}

#[test]
fn an_offline_cpu_vanishes_and_comes_back_unprogrammed() {
    let node = Node::new(skylake());
    let cpu = msrs(&node, 5);
    cpu.write(0x186, 0x43_003C).unwrap();
    node.set_online(5, false);
    assert_eq!(errno(cpu.read(0x186)), Some(Errno::ENXIO));
    assert_eq!(topology::discover(&*node).unwrap().unplaced, [5]);
    node.set_online(5, true);
    assert_eq!(cpu.read(0x186).unwrap(), 0);
}

#[test]
fn the_kernel_can_refuse_writes_and_mappings() {
    let locked = Node::new(Spec { lockdown: true, ..skylake() });
    assert_eq!(errno(msrs(&locked, 0).write(0x186, 0)), Some(Errno::EPERM));
    assert_eq!(errno(locked.map(CHANNEL, 4096, Access::Read)), Some(Errno::EPERM));
    for (dev_mem, refusal) in [(DevMem::Strict, Errno::EPERM), (DevMem::Absent, Errno::ENOENT)] {
        let node = Node::new(Spec { dev_mem, ..skylake() });
        assert_eq!(errno(node.map(CHANNEL, 4096, Access::Read)), Some(refusal));
    }
}

#[test]
fn the_watchdog_holds_and_reloads_the_cycle_counter() {
    let node = Node::new(Spec { nmi_watchdog: true, ..skylake() });
    let cpu = msrs(&node, 0);
    assert_eq!(cpu.read(0x38D).unwrap(), 0xB0);
    let readings = [8, 1].map(|seconds| {
        node.advance(seconds * SECOND);
        cpu.read(0x30A).unwrap()
    });
    assert!(readings[1] < readings[0]);
}

#[test]
fn tsx_microcode_spoils_counter_3() {
    let node = Node::new(Spec { tsx_force_abort: true, ..skylake() });
    let cpu = msrs(&node, 0);
    [0x188, 0x189].into_iter().for_each(|selector| cpu.write(selector, 0x43_003C).unwrap());
    node.advance(SECOND);
    assert_ne!(cpu.read(0xC3).unwrap(), cpu.read(0xC4).unwrap());
    assert_eq!(reasons(&node), ["TSX microcode spoils counter 3"]);
}

#[test]
fn msr_safe_masks_writes_and_cancels_a_batch_with_one_bad_entry() {
    let allowlist = "0x10 0x0 # TSC\n0x186 0xFFFF\n".to_owned();
    let node = Node::new(Spec { root: false, msr_safe: Some(allowlist), ..skylake() });
    let cpu = msrs(&node, 0);
    cpu.write(0x186, 0x43_003C).unwrap();
    assert_eq!((cpu.read(0x186).unwrap(), errno(cpu.read(0x187))), (0x3C, Some(Errno::EACCES)));
    let batch = msr::open_batch(&*node).unwrap();
    let mut reads = [0x10, 0x187].map(|msr| MsrOperation { is_read: 1, msr, ..MsrOperation::default() });
    assert_eq!((errno(batch.batch(&mut reads)), reads[0].value), (Some(Errno::EACCES), 0));
    batch.batch(&mut reads[..1]).unwrap();
    assert_eq!(reads[0].value, node.tsc().unwrap());
}
