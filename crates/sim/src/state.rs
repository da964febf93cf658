//! Accesses to registers: what each does, and which are refused.

use std::collections::BTreeMap;

use nix::errno::Errno;

use crate::{
    Load,
    bank::Health,
    board::Board,
    design::{Role, Style},
    mask::{bit, bits},
};

/// Only so many are kept, so that a daemon that runs for days stays small.
const MOST_REJECTIONS: usize = 1000;
const TJ_MAX: u8 = 95;

/// How often the node has been touched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Accesses {
    pub msr_reads: u64,
    pub msr_writes: u64,
    /// Of PCI config space and device memory, by any path.
    pub loads: u64,
    pub stores: u64,
    /// Reads, writes and ioctls on open files.
    pub system_calls: u64,
}

/// An access that real hardware would refuse, or that would not do what it was meant to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    pub target: String,
    pub reason: &'static str,
}

/// A carry that will fall between two loads from a counter.
pub struct Tear {
    pub register: (usize, usize),
    pub loads_left: u32,
}

#[derive(Clone, Copy)]
pub enum OtherWriter {
    Kernel,
    Tool,
}

pub struct State {
    pub board: Board,
    pub load: Load,
    pub accesses: Accesses,
    pub rejections: Vec<Rejection>,
    pub tear: Option<Tear>,
    /// Files that a test has replaced or removed.
    pub overrides: BTreeMap<String, Option<Vec<u8>>>,
    /// msr-safe's write mask for each MSR that it allows.
    pub allowlist: BTreeMap<u32, u64>,
}

impl State {
    pub fn new(board: Board) -> State {
        let number = |word: &str| u64::from_str_radix(word.trim_start_matches("0x"), 16).ok();
        let entry = |line: &str| {
            let mut words = line.split('#').next()?.split_whitespace().map(number);
            Some((words.next()?? as u32, words.next()??))
        };
        let allowlist = board.spec.msr_safe.iter().flat_map(|text| text.lines()).filter_map(entry).collect();
        let mut state = State {
            board,
            load: Load::idle(),
            accesses: Accesses::default(),
            rejections: Vec::new(),
            tear: None,
            overrides: BTreeMap::new(),
            allowlist,
        };
        state.follow(Load::stream());
        state
    }

    pub fn follow(&mut self, load: Load) {
        let Board { meter, spec, seats, banks, .. } = &mut self.board;
        meter.follow(&load, spec, seats);
        for bank in banks {
            for (register, cell) in bank.design.registers.iter().zip(&mut bank.cells) {
                let below_limit = TJ_MAX.saturating_sub(load.celsius_of(bank.socket));
                let limited = u64::from(load.is_power_limited());
                match register.role {
                    // The upper bit of each pair is the sticky copy of the lower.
                    Role::Temperature => {
                        let log = cell.value & bit(11);
                        cell.value =
                            0x8800_0000 | u64::from(below_limit) << 16 | (limited * bits(11, 10)) | log;
                    }
                    Role::LimitReasons => {
                        cell.value = cell.value & bits(31, 16) | (limited * (bit(2) | bit(18)))
                    }
                    _ => {}
                }
            }
        }
        self.load = load;
    }

    pub fn reject(&mut self, target: String, reason: &'static str) -> Errno {
        let rejection = Rejection { target, reason };
        if self.rejections.len() < MOST_REJECTIONS && !self.rejections.contains(&rejection) {
            self.rejections.push(rejection);
        }
        Errno::EIO
    }

    fn read(&mut self, (bank, register): (usize, usize)) -> Result<u64, Errno> {
        let bank = &mut self.board.banks[bank];
        let failures = &mut bank.cells[register].failures;
        if *failures > 0 {
            *failures -= 1;
            return Err(Errno::EIO);
        }
        Ok(bank.read(register, &self.board.meter))
    }

    fn write(&mut self, (at, register): (usize, usize), value: u64) -> Result<(), Errno> {
        let bank = &self.board.banks[at];
        let (role, writable) =
            (bank.design.registers[register].role, bank.design.registers[register].writable);
        if writable == 0 || value & !writable != 0 {
            let reason = if writable == 0 { "it is read-only" } else { "reserved bits are set" };
            return Err(self.reject(format!("{} = {value:#x}", bank.name(register)), reason));
        }
        self.apply((at, register), value);
        self.board.banks[at].is_written = true;
        let bank = &self.board.banks[at];
        let mistake = match role {
            _ if bank.health == Health::Phantom => Some("this part has no such box"),
            Role::Selector(n) => bank.misuse(n),
            _ => None,
        };
        if let Some(reason) = mistake {
            self.reject(format!("{} = {value:#x}", bank.name(register)), reason);
        }
        Ok(())
    }

    /// A write that is not the program under test's, and so no change that it must undo.
    pub fn write_as(&mut self, writer: OtherWriter, (at, register): (usize, usize), value: u64) {
        let before = self.board.banks[at].cells.clone();
        self.apply((at, register), value);
        let Board { banks, meter, .. } = &mut self.board;
        let bank = &mut banks[at];
        if bank.design.registers[register].role.counts() {
            bank.set(register, value, meter);
        }
        for (position, ((cell, left), before)) in
            bank.cells.iter().zip(&mut bank.left).zip(before).enumerate()
        {
            if position == register || cell.value != before.value {
                match writer {
                    OtherWriter::Kernel => left.by_kernel = Some(cell.value),
                    OtherWriter::Tool => (left.expected, left.by_kernel) = (cell.value, None),
                }
            }
        }
    }

    /// A write with all its side effects and no checks.
    pub fn apply(&mut self, (at, register): (usize, usize), value: u64) {
        let Board { banks, meter, .. } = &mut self.board;
        let bank = &mut banks[at];
        if bank.design.registers[register].role != Role::SocketControl {
            return bank.write(register, value, meter);
        }
        let (frozen, freeze) = match bank.design.style {
            Style::LateUncore => (value & 1 == 1, bit(0)),
            _ => (value & bit(63) != 0 || bank.socket_frozen && value & bit(61) == 0, bit(63)),
        };
        bank.cells[register].value =
            value & bank.design.registers[register].held | (u64::from(frozen) * freeze);
        let socket = bank.socket;
        for bank in banks.iter_mut().filter(|bank| bank.socket == socket) {
            bank.socket_frozen = frozen && bank.design.style != Style::IntelCore;
            bank.rewire(meter);
        }
    }

    fn locate_msr(&mut self, cpu: usize, address: u32) -> Result<(usize, usize), Errno> {
        if !self.board.seats[cpu].online {
            return Err(Errno::ENXIO);
        }
        let found = self.board.msr(cpu, address);
        found.ok_or_else(|| self.reject(format!("MSR {address:#x}"), "there is no such register"))
    }

    pub fn read_msr(&mut self, cpu: usize, address: u32) -> Result<u64, Errno> {
        self.accesses.msr_reads += 1;
        let register = self.locate_msr(cpu, address)?;
        self.read(register)
    }

    pub fn write_msr(&mut self, cpu: usize, address: u32, value: u64) -> Result<(), Errno> {
        let register = self.locate_msr(cpu, address)?;
        self.accesses.msr_writes += 1;
        self.write(register, value)
    }

    /// The register that covers the dword at an address, and that dword's shift within it.
    fn locate(&self, physical: u64) -> Option<((usize, usize), u32)> {
        let window = self.board.window(physical)?;
        let (bank, offset) = (window.bank?, (physical - window.range.start) as u32);
        let registers = &self.board.banks[bank].design.registers;
        registers.iter().enumerate().find_map(|(at, register)| {
            match offset.checked_sub(register.offset?)? {
                0 => Some(((bank, at), 0)),
                4 if (register.writable | register.held) >> 32 != 0 => Some(((bank, at), 32)),
                _ => None,
            }
        })
    }

    /// What does not answer reads as all ones.
    pub fn load32(&mut self, physical: u64) -> u32 {
        self.accesses.loads += 1;
        let Some((register, shift)) = self.locate(physical) else { return self.constant(physical) };
        let value = self.read(register).unwrap_or(u64::MAX);
        self.carry_if_due(register);
        (value >> shift) as u32
    }

    pub fn load64(&mut self, physical: u64) -> u64 {
        self.accesses.loads += 1;
        if self.board.window(physical).is_some_and(|window| window.is_config) {
            self.reject(format!("load from {physical:#x}"), "config space takes 32 bits at a time");
            return u64::MAX;
        }
        match self.locate(physical) {
            Some((register, 0)) => self.read(register).unwrap_or(u64::MAX),
            _ => u64::from(self.constant(physical + 4)) << 32 | u64::from(self.constant(physical)),
        }
    }

    fn constant(&mut self, physical: u64) -> u32 {
        match self.board.window(physical) {
            Some(window) if !window.words.is_empty() => {
                let offset = (physical - window.range.start) as u32;
                window.words.binary_search_by_key(&offset, |word| word.0).map_or(0, |at| window.words[at].1)
            }
            Some(_) => {
                self.reject(format!("load from {physical:#x}"), "there is no such register");
                0
            }
            None => u32::MAX,
        }
    }

    pub fn store32(&mut self, physical: u64, dword: u32) {
        self.accesses.stores += 1;
        let Some(((bank, register), shift)) = self.locate(physical) else {
            self.reject(format!("store to {physical:#x}"), "there is no such register");
            return;
        };
        let other_half = self.board.banks[bank].read(register, &self.board.meter) & !(bits(31, 0) << shift);
        // A store has no way to fail, so a refusal shows only among the rejections.
        let _ = self.write((bank, register), other_half | u64::from(dword) << shift);
    }

    /// Lets time pass until the upper half of a counter changes, if a test has asked for that now.
    fn carry_if_due(&mut self, register: (usize, usize)) {
        let Some(tear) = self.tear.as_mut().filter(|tear| tear.register == register) else { return };
        tear.loads_left = tear.loads_left.saturating_sub(1);
        if tear.loads_left == 0 {
            self.tear = None;
            let Board { banks, meter, .. } = &mut self.board;
            let upper = |meter: &_| banks[register.0].read(register.1, meter) >> 32;
            let (before, start) = (upper(meter), meter.seconds());
            while upper(meter) == before && meter.seconds() < start + 600.0 {
                meter.advance(0.01);
            }
        }
    }
}
