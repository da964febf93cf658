//! One live bank of registers: which counters run, and on what.

use std::sync::Arc;

use crate::{
    Quantity,
    design::{COUNTER, Design, Role, Style},
    mask::{bit, bits},
    meter::{Meter, Portion, Tap},
};

/// The NMI watchdog reloads its counter after this many cycles.
const WATCHDOG_PERIOD: u64 = 21_000_000_000;
const KERNEL_SHARE: u8 = 1;
/// What is left of a count that the hardware gets wrong.
const SPOILED: Portion = Portion::Below(17);
const ENABLE: u64 = bit(22);
/// A box control holds only the one of these that freezes it.
const FREEZE: u64 = bit(0) | bit(8);

#[derive(Clone, Copy, Default)]
pub struct Cell {
    /// For a counter, what it shows less the total of its tap.
    pub value: u64,
    tap: Tap,
    /// How many more reads fail.
    pub failures: u32,
}

/// What others have left in a register. It is apart from the cell, which every read touches.
#[derive(Clone, Copy)]
pub struct Left {
    /// What it held at the start, or what another tool last left in it.
    pub expected: u64,
    /// What the kernel left in it, if the kernel has written it since.
    pub by_kernel: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Sound,
    /// Takes writes and reads 0, like the CHAs that a part does not have.
    Phantom,
    Garbage,
}

pub struct Bank {
    pub design: Arc<Design>,
    pub socket: u32,
    pub index: u32,
    /// The meter's place for its events.
    pub place: u32,
    pub health: Health,
    pub socket_frozen: bool,
    /// The register that the NMI watchdog reloads.
    pub watchdog: Option<usize>,
    /// Whether the program under test has written any of its registers.
    pub is_written: bool,
    pub cells: Box<[Cell]>,
    pub left: Box<[Left]>,
}

impl Bank {
    pub fn new(design: &Arc<Design>, socket: u32, index: u32, place: u32) -> Bank {
        let cell = |initial| Cell { value: initial, ..Cell::default() };
        Bank {
            design: Arc::clone(design),
            socket,
            index,
            place,
            health: Health::Sound,
            socket_frozen: false,
            watchdog: None,
            is_written: false,
            cells: design.registers.iter().map(|register| cell(register.initial)).collect(),
            left: design.registers.iter().map(|it| Left { expected: it.initial, by_kernel: None }).collect(),
        }
    }

    /// Such as `core.5.ctl0` or `cha.1.23.ctr2`.
    pub fn name(&self, register: usize) -> String {
        let (unit, name) = (self.design.name, &self.design.registers[register].name);
        match self.design.style {
            Style::IntelCore | Style::AmdCore => format!("{unit}.{}.{name}", self.index),
            _ => format!("{unit}.{}.{}.{name}", self.socket, self.index),
        }
    }

    fn control(&self, role: Role) -> Option<u64> {
        self.design.position(role).map(|at| self.cells[at].value)
    }

    pub fn read(&self, at: usize, meter: &Meter) -> u64 {
        let (register, cell) = (&self.design.registers[at], &self.cells[at]);
        let count = cell.value.wrapping_add(meter.total(cell.tap));
        match register.role {
            _ if self.health == Health::Phantom => 0,
            role if self.health == Health::Garbage && role.counts() => {
                fastrand::Rng::with_seed(meter.tsc ^ at as u64).u64(..) & register.held
            }
            _ if self.watchdog == Some(at) => COUNTER - WATCHDOG_PERIOD + count % WATCHDOG_PERIOD,
            Role::Counter(_) if self.design.style == Style::Umc && count > COUNTER => bit(48) | COUNTER,
            Role::FullWidth(n) => self.design.position(Role::Counter(n)).map_or(0, |at| self.read(at, meter)),
            Role::Tsc => meter.tsc,
            Role::PerfMetrics => self.perf_metrics(meter),
            Role::InUse => self.in_use(),
            _ => count & register.held,
        }
    }

    /// A counter as the kernel follows it, which reads often enough to see every wrap.
    pub fn unwrapped(&self, at: usize, meter: &Meter) -> u64 {
        let count = self.cells[at].value.wrapping_add(meter.total(self.cells[at].tap));
        if self.design.style == Style::Umc { count.min(COUNTER) } else { count }
    }

    fn perf_metrics(&self, meter: &Meter) -> u64 {
        let roles = || self.design.registers.iter().map(|register| register.role).enumerate();
        let slots = roles().find(|(_, role)| matches!(role, Role::Fixed(3, ..)));
        let slots = slots.map_or(0, |(at, _)| self.read(at, meter)).max(1) as f64;
        let metrics = roles().filter(|(_, role)| matches!(role, Role::Metric(..)));
        let bytes = metrics.map(|(at, _)| (self.read(at, meter) as f64 * 255.0 / slots).round() as u8);
        bytes.rev().fold(0, |word, byte| word << 8 | u64::from(byte))
    }

    fn in_use(&self) -> u64 {
        let fixed_control = self.control(Role::FixedControl).unwrap_or(0);
        let claims =
            self.design.registers.iter().zip(&self.cells).map(|(register, cell)| match register.role {
                Role::Selector(n) => u64::from(cell.value & 0xFF != 0) << n,
                Role::Fixed(n, ..) => u64::from(fixed_control >> (4 * n) & 3 != 0) << (32 + n),
                _ => 0,
            });
        claims.sum()
    }

    /// Sets a register to exactly this value, with no side effect.
    pub fn set(&mut self, at: usize, value: u64, meter: &Meter) {
        let cell = &mut self.cells[at];
        cell.value = value.wrapping_sub(meter.total(cell.tap));
    }

    fn clear(&mut self, meter: &Meter, chosen: impl Fn(Role) -> bool) {
        for at in 0..self.cells.len() {
            if chosen(self.design.registers[at].role) {
                self.set(at, 0, meter);
            }
        }
    }

    /// A write whose bits have been checked.
    pub fn write(&mut self, at: usize, value: u64, meter: &Meter) {
        let register = &self.design.registers[at];
        let (role, style) = (register.role, self.design.style);
        self.set(at, value & register.held, meter);
        let has = |position| value & bit(position) != 0;
        match (role, style) {
            // The legacy address takes 32 bits and extends their sign.
            (Role::Counter(_), Style::IntelCore) => self.set(at, value as i32 as u64 & COUNTER, meter),
            (Role::FullWidth(n), _) => {
                self.design.position(Role::Counter(n)).into_iter().for_each(|at| self.set(at, value, meter));
            }
            (Role::PerfMetrics, _) => self.clear(meter, |role| matches!(role, Role::Metric(..))),
            (Role::Selector(n), Style::EarlyUncore) if has(17) => {
                self.clear(meter, |role| role == Role::Counter(n));
            }
            (Role::FixedControl, Style::EarlyUncore | Style::LateUncore) if has(19) => {
                self.clear(meter, |role| matches!(role, Role::Fixed(..)));
            }
            (Role::BoxControl, _) => {
                let first = if style == Style::LateUncore { 8 } else { 0 };
                self.clear(meter, |role| match role {
                    Role::Selector(_) => has(first),
                    Role::Counter(_) => has(first + 1),
                    _ => false,
                });
            }
            _ => {}
        }
        self.rewire(meter);
    }

    /// Connects each counter to what the controls now select.
    pub fn rewire(&mut self, meter: &Meter) {
        for at in 0..self.cells.len() {
            let role = self.design.registers[at].role;
            if role.counts() {
                let tap = self.tap(role).filter(|_| self.health == Health::Sound).unwrap_or_default();
                let cell = &mut self.cells[at];
                cell.value = cell.value.wrapping_add(meter.total(cell.tap)).wrapping_sub(meter.total(tap));
                cell.tap = tap;
            }
        }
    }

    fn tap(&self, role: Role) -> Option<Tap> {
        let enabled =
            |position: u8| self.control(Role::GlobalControl).is_none_or(|all| all >> position & 1 == 1);
        let frozen =
            self.socket_frozen || self.control(Role::BoxControl).is_some_and(|control| control & FREEZE != 0);
        let own = |quantity, portion| Tap { portion, ..Tap::of(self.place, quantity) };
        match (role, self.design.style) {
            (Role::Free(quantity, skip), _) => Some(Tap::of(self.place_after(skip), quantity)),
            (Role::Metric(quantity, portion), _) => {
                let slots_run = enabled(35) && self.control(Role::FixedControl)? >> 12 & 3 != 0;
                (enabled(48) && slots_run).then(|| own(quantity, portion))
            }
            (Role::Fixed(n, quantity, _), Style::IntelCore) if enabled(32 + n) => {
                let mode = self.control(Role::FixedControl)? >> (4 * n);
                Some(own(quantity, rings(mode & 2 != 0, mode & 1 != 0)?))
            }
            (Role::Fixed(_, quantity, portion), Style::EarlyUncore | Style::LateUncore) => {
                // PCM leaves the UBox frozen, and still reads its clock.
                let stopped = if quantity == Quantity::UncoreCycles { self.socket_frozen } else { frozen };
                (!stopped && self.control(Role::FixedControl)? & ENABLE != 0).then(|| own(quantity, portion))
            }
            (Role::Counter(n), _) if enabled(n) && !frozen => self.programmed(n),
            _ => None,
        }
    }

    pub fn place_after(&self, skip: u8) -> u32 {
        self.place + u32::from(skip)
    }

    fn is_on(&self, selector: u64) -> bool {
        match self.design.style {
            Style::LateUncore => selector != 0,
            Style::Umc => selector & bit(31) != 0,
            _ => selector & ENABLE != 0,
        }
    }

    fn programmed(&self, n: u8) -> Option<Tap> {
        let selector = self.control(Role::Selector(n)).filter(|&selector| self.is_on(selector))?;
        let filters = [0, 1].map(|filter| self.control(Role::Filter(filter)).unwrap_or(0));
        let (skip, mut tap) = self.design.codes.decode(selector, filters)?;
        tap.place = self.place_after(skip);
        if matches!(self.design.style, Style::IntelCore | Style::AmdCore) {
            tap.portion = rings(selector & bit(16) != 0, selector & bit(17) != 0)?;
        }
        if self.misuse(n).is_some() || self.is_merged_wrongly(n, selector) {
            tap.portion = SPOILED;
        }
        Some(tap)
    }

    /// AMD's flop event counts right only with the merge event on the next counter, and any other only without.
    fn is_merged_wrongly(&self, n: u8, selector: u64) -> bool {
        let event = bits(35, 32) | bits(7, 0);
        let merges = |next: u64| n.is_multiple_of(2) && next & (event | ENABLE) == event | ENABLE;
        self.design.style == Style::AmdCore
            && (selector & event == 0x03) != self.control(Role::Selector(n + 1)).is_some_and(merges)
    }

    /// Why counter `n` cannot count what its selector asks for.
    pub fn misuse(&self, n: u8) -> Option<&'static str> {
        let selector = self.control(Role::Selector(n)).filter(|&selector| self.is_on(selector))?;
        if (self.design.codes.counters)(selector) >> n & 1 == 0 {
            return Some("this event cannot run on this counter");
        }
        (n == 3 && self.control(Role::ForceAbort) == Some(0)).then_some("TSX microcode spoils counter 3")
    }
}

pub fn rings(user: bool, kernel: bool) -> Option<Portion> {
    match (user, kernel) {
        (true, true) => Some(Portion::Whole),
        (true, false) => Some(Portion::Above(KERNEL_SHARE)),
        (false, true) => Some(Portion::Below(KERNEL_SHARE)),
        (false, false) => None,
    }
}
