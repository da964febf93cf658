//! The node as a [`Machine`], and the handles by which a test drives and inspects it.

use std::{
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use hwtally_hw::{Access, Device, Machine, Mapping, Origin, perf::Perf};
use nix::errno::Errno;
use wildmatch::WildMatch;

use crate::{
    Accesses, DevMem, Kernel, Load, Quantity, Rejection, Spec,
    board::{Board, CONFIG_SIZE, SEGMENT_SIZE, segment_base},
    chips, cpuid,
    design::Role,
    devices::{Mapped, OpenDevice, OpenFile, Shared},
    files::{self, Content, Special},
    state::{OtherWriter, State, Tear},
};

#[derive(Debug, thiserror::Error)]
#[error("there is no simulated node {0:?}; the nodes are {names}", names = Node::names().join(", "))]
pub struct UnknownNode(String);

/// A control register that does not hold what it held at the start, or what another tool or the kernel last wrote.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChangedControl {
    pub register: String,
    pub expected: u64,
    pub now: u64,
}

/// A simulated node, which starts under [`Load::stream`].
///
/// Registers have names such as `core.CPU.ctl0`, `core.CPU.fixed_ctrl`, `cha.SOCKET.BOX.ctr1` and
/// `imc.SOCKET.CHANNEL.box_ctl`; [`Node::registers`] lists them. Methods that take a pattern, with `*`
/// and `?`, panic if it matches none.
pub struct Node {
    state: Shared,
    kernel: Kernel,
}

impl Node {
    pub fn new(spec: Spec) -> Arc<Node> {
        let state = Shared::new(State::new(chips::build(spec)));
        Arc::new(Node { kernel: Kernel::new(&state), state })
    }

    /// A node that runs on the host's time. `NAME@HOST` also gives it a host name.
    pub fn named(text: &str) -> Result<Arc<Node>, UnknownNode> {
        let (name, host) = text.split_once('@').unwrap_or((text, ""));
        let spec = Spec::named(name).ok_or_else(|| UnknownNode(name.to_owned()))?;
        let node = Node::new(Spec { host_time: true, ..spec });
        if !host.is_empty() {
            node.set_file("proc/sys/kernel/hostname", host);
        }
        Ok(node)
    }

    pub fn names() -> Vec<&'static str> {
        Spec::names()
    }

    pub fn spec(&self) -> Spec {
        self.state.now().board.spec.clone()
    }

    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    pub fn set_load(&self, load: Load) {
        self.state.now().follow(load);
    }

    /// Lets time pass. An hour costs no more than a microsecond.
    pub fn advance(&self, time: Duration) {
        self.state.now().board.meter.advance(time.as_secs_f64());
    }

    /// The slice of socket 0 that is home to a line. As in the real hash, 512 aligned lines spread as
    /// evenly as they can, and the last slices get those that are left over.
    pub fn home_of(&self, physical: u64) -> u32 {
        let slices = u64::from(self.state.now().board.spec.slices);
        let line = (physical >> 6 ^ fastrand::Rng::with_seed(physical >> 15).u64(..)) % 512;
        (slices - 1 - line * 167 % 512 % slices) as u32
    }

    /// Loads from a line that miss every cache.
    pub fn touch_line(&self, physical: u64, loads: u64) {
        let home = self.home_of(physical);
        self.state.now().board.meter.add(Quantity::SliceMisses, 0, home, loads);
    }

    /// Since the node was built.
    pub fn seconds(&self) -> f64 {
        self.state.now().board.meter.seconds()
    }

    /// The true totals since the node was built, each with its socket and its CPU, slice or channel.
    pub fn delivered(&self, quantity: Quantity) -> Vec<(u32, u32, u64)> {
        let Board { meter, seats, .. } = &self.state.now().board;
        let places = meter.each(quantity.site(), seats).into_iter();
        places.map(|(socket, index)| (socket, index, meter.delivered(quantity, socket, index))).collect()
    }

    /// The true total of the whole node.
    pub fn total(&self, quantity: Quantity) -> u64 {
        self.delivered(quantity).iter().map(|(.., total)| total).sum()
    }

    /// The true energy of all packages, and of all DRAM where the processor meters it.
    pub fn joules(&self) -> (f64, Option<f64>) {
        let [package, dram] = self.spec().chip.energy_counts();
        let joules = |quantity, counts| self.total(quantity) as f64 / counts;
        (joules(Quantity::PackageEnergy, package), (dram > 0.0).then(|| joules(Quantity::DramEnergy, dram)))
    }

    /// The true number of floating-point operations of both precisions.
    pub fn flops(&self) -> u64 {
        use Quantity::*;
        if self.spec().chip.is_amd() || self.spec().chip.is_arm() {
            return self.total(Flops);
        }
        let kinds =
            [ScalarDouble, ScalarSingle, Double128, Single128, Double256, Single256, Double512, Single512];
        kinds.into_iter().zip([1, 1, 2, 4, 4, 8, 8, 16]).map(|(kind, lanes)| self.total(kind) * lanes).sum()
    }

    pub fn accesses(&self) -> Accesses {
        self.state.now().accesses
    }

    /// The units of which the program under test has written a register, such as `core` and `imc`.
    pub fn written_units(&self) -> std::collections::BTreeSet<&'static str> {
        self.state
            .now()
            .board
            .banks
            .iter()
            .filter(|bank| bank.is_written)
            .map(|bank| bank.design.name)
            .collect()
    }

    pub fn rejections(&self) -> Vec<Rejection> {
        self.state.now().rejections.clone()
    }

    pub fn changed_controls(&self) -> Vec<ChangedControl> {
        let state = self.state.now();
        let mut changed = Vec::new();
        for bank in &state.board.banks {
            for (at, (register, cell)) in bank.design.registers.iter().zip(&bank.cells).enumerate() {
                let left = bank.left[at];
                let holds_a_count = matches!(register.role, Role::FullWidth(_) | Role::PerfMetrics);
                let is_control = register.writable != 0 && !register.role.counts() && !holds_a_count;
                if is_control && cell.value != left.expected && Some(cell.value) != left.by_kernel {
                    let register = bank.name(at);
                    changed.push(ChangedControl { register, expected: left.expected, now: cell.value });
                }
            }
        }
        changed
    }

    /// Asserts that every control is as others left it, and that no access was rejected.
    #[track_caller]
    pub fn assert_untouched(&self) {
        assert_eq!(self.rejections(), []);
        let changed = self.changed_controls();
        assert!(
            changed.is_empty(),
            "{} controls changed: {:x?}",
            changed.len(),
            &changed[..changed.len().min(8)]
        );
    }

    /// The name and value of each matching register. Looking counts as no access.
    #[track_caller]
    pub fn registers(&self, pattern: &str) -> Vec<(String, u64)> {
        let Board { banks, meter, .. } = &self.state.now().board;
        let show = |(bank, at): (usize, usize)| (banks[bank].name(at), banks[bank].read(at, meter));
        matching(banks, pattern).into_iter().map(show).collect()
    }

    /// Another tool writes to each matching register: to take a counter, reset it or freeze its box.
    #[track_caller]
    pub fn poke(&self, pattern: &str, value: u64) {
        let mut state = self.state.now();
        for register in matching(&state.board.banks, pattern) {
            state.write_as(OtherWriter::Tool, register, value);
        }
    }

    /// The next `times` reads of each matching register fail: an MSR with EIO, others with all ones.
    /// `u32::MAX` stands for a lasting failure, and 0 mends it.
    #[track_caller]
    pub fn fail_reads(&self, pattern: &str, times: u32) {
        let banks = &mut self.state.now().board.banks;
        for (bank, register) in matching(banks, pattern) {
            banks[bank].cells[register].failures = times;
        }
    }

    /// After `loads` more 32-bit loads from this counter, time jumps to the next carry into its upper half.
    #[track_caller]
    pub fn carry_after(&self, counter: &str, loads: u32) {
        let mut state = self.state.now();
        state.tear = Some(Tear { register: matching(&state.board.banks, counter)[0], loads_left: loads });
    }

    /// A CPU that goes offline loses its controls and counts.
    pub fn set_online(&self, cpu: u32, online: bool) {
        let mut state = self.state.now();
        if std::mem::replace(&mut state.board.seats[cpu as usize].online, online) && !online {
            chips::reset_cpu(&mut state.board, cpu as usize);
        }
        let load = state.load.clone();
        state.follow(load);
        drop(state);
        self.kernel.hotplug();
    }

    /// Adds or replaces a file.
    pub fn set_file(&self, path: &str, content: impl Into<Vec<u8>>) {
        self.state.now().overrides.insert(path.to_owned(), Some(content.into()));
    }

    pub fn remove_file(&self, path: &str) {
        self.state.now().overrides.insert(path.to_owned(), None);
    }
}

#[track_caller]
fn matching(banks: &[crate::bank::Bank], pattern: &str) -> Vec<(usize, usize)> {
    let (wanted, unit) = (WildMatch::new(pattern), WildMatch::new(pattern.split('.').next().unwrap_or("")));
    let of_unit = banks.iter().enumerate().filter(|(_, bank)| unit.matches(bank.design.name));
    let all = of_unit.flat_map(|(at, bank)| (0..bank.cells.len()).map(move |register| (at, register)));
    let found: Vec<_> = all.filter(|&(at, register)| wanted.matches(&banks[at].name(register))).collect();
    assert!(!found.is_empty(), "no register is named like {pattern:?}");
    found
}

impl Machine for Node {
    fn origin(&self) -> Origin {
        Origin::Simulated(self.state.now().board.spec.name.clone())
    }

    fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        let is_replaced = self.state.now().overrides.contains_key(path);
        if let Some(text) = self.kernel.file(path).filter(|_| !is_replaced) {
            return Ok(format!("{text}\n").into());
        }
        let file = self.open(path, Access::Read)?;
        let (mut bytes, mut chunk) = (Vec::new(), [0; CONFIG_SIZE as usize]);
        loop {
            match file.read_at(&mut chunk, bytes.len() as u64)? {
                0 => return Ok(bytes),
                length => bytes.extend(&chunk[..length]),
            }
        }
    }

    fn list(&self, path: &str) -> io::Result<Vec<String>> {
        self.kernel.list(path).map_or_else(|| Ok(files::list(&self.state.now(), path)?), Ok)
    }

    fn open(&self, path: &str, access: Access) -> io::Result<Box<dyn Device>> {
        let (state, node) = (self.state.now(), self.state.clone());
        let content = match state.overrides.get(path) {
            Some(Some(_)) => None,
            Some(None) => return Err(Errno::ENOENT.into()),
            None => Some(files::open(&state, path, access)?),
        };
        Ok(match content {
            Some((Content::Device(kind), key)) => Box::new(OpenDevice { node, kind, key, access }),
            _ => Box::new(OpenFile { node, path: path.to_owned(), content, composed: Mutex::default() }),
        })
    }

    fn map(&self, physical: u64, length: usize, access: Access) -> io::Result<Box<dyn Mapping>> {
        self.open(Special::MEMORY_PATH, access)?;
        let mut state = self.state.now();
        let board = &state.board;
        let end = physical.saturating_add(length as u64);
        let inside = |start: u64, limit: u64| start <= physical && end <= limit;
        if (0..board.segments()).map(segment_base).any(|base| inside(base, base + SEGMENT_SIZE)) {
            if board.spec.dev_mem == DevMem::Strict {
                return Err(Errno::EPERM.into());
            }
        } else if !board.bars.iter().any(|bar| inside(bar.start, bar.end)) {
            state.reject(format!("mapping of {physical:#x}..{end:#x}"), "it is no device's memory");
            return Err(Errno::EPERM.into());
        }
        Ok(Box::new(Mapped { node: self.state.clone(), physical, length, access }))
    }

    fn cpuid(&self, leaf: u32, subleaf: u32) -> io::Result<[u32; 4]> {
        let board = &self.state.now().board;
        if board.spec.chip.is_arm() {
            Err(io::ErrorKind::Unsupported.into())
        } else {
            Ok(cpuid::answer(board, 0, leaf, subleaf))
        }
    }

    fn tsc(&self) -> io::Result<u64> {
        let board = &mut self.state.now().board;
        let tsc = board.meter.tsc;
        if !board.spec.lag.is_zero() {
            board.meter.advance(board.spec.lag.as_secs_f64());
        }
        Ok(tsc)
    }

    fn perf(&self) -> Option<&dyn Perf> {
        Some(&self.kernel)
    }
}
