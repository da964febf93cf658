//! An open group of events, and the arithmetic of multiplexing.

use std::io;

use hwtally_hw::perf::{self, Attributes, Perf, READING_HEAD, Target};
use hwtally_model::Flag;

use crate::source::Readings;

/// A group that has waited this long for counters is too large for what other programs leave free.
const STARVED_NS: u64 = 250_000_000;

/// What a read showed of a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Good,
    /// It cannot get its counters.
    Starved,
    /// Its CPU has been offline, after which it never counts again.
    Dead,
}

struct Seat {
    /// `None` for an event that is there only for the others' sake.
    column: Option<usize>,
    last: u64,
}

pub struct Group {
    handle: Box<dyn perf::Group>,
    seats: Vec<Seat>,
    /// Whether it takes any of the PMU's counters.
    pub competes: bool,
    words: Vec<u64>,
    enabled: u64,
    running: u64,
    waited: u64,
}

impl Group {
    pub fn open(
        perf: &dyn Perf,
        (leader, column): (&Attributes, Option<usize>),
        target: Target,
        competes: bool,
        pinned: bool,
    ) -> io::Result<Group> {
        Ok(Group {
            handle: perf.open(leader, target, competes && pinned)?,
            seats: vec![Seat { column, last: 0 }],
            competes,
            words: vec![0; READING_HEAD + 1],
            enabled: 0,
            running: 0,
            waited: 0,
        })
    }

    pub fn add(&mut self, (member, column): (&Attributes, Option<usize>)) -> io::Result<()> {
        self.handle.add(member)?;
        self.seats.push(Seat { column, last: 0 });
        self.words.push(0);
        Ok(())
    }

    pub fn size(&self) -> usize {
        self.seats.len()
    }

    pub fn columns(&self) -> impl Iterator<Item = usize> + '_ {
        self.seats.iter().filter_map(|seat| seat.column)
    }

    pub fn renumber(&mut self, new: &[Option<usize>]) {
        self.seats.iter_mut().for_each(|seat| seat.column = seat.column.and_then(|old| new[old]));
    }

    pub fn set_enabled(&mut self, enabled: bool) -> io::Result<()> {
        self.handle.set_enabled(enabled)
    }

    pub fn has_lost_its_pin(&mut self) -> bool {
        matches!(self.handle.read(&mut self.words), Ok(0))
    }

    /// Adds what each event has counted since the last read to its reading.
    pub fn read(&mut self, readings: &mut Readings<'_>) -> Health {
        let (flag, health) = match self.handle.read(&mut self.words) {
            Ok(words) if words == self.words.len() => self.accumulate(readings.raw),
            Ok(0) => (Flag::NOT_SCHEDULED, Health::Starved),
            Ok(_) => (Flag::OFFLINE, Health::Dead),
            Err(_) => (Flag::READ_FAILED, Health::Good),
        };
        if flag != Flag::OK {
            self.columns().for_each(|column| readings.flags[column] = flag);
        }
        health
    }

    fn accumulate(&mut self, raw: &mut [u64]) -> (Flag, Health) {
        let enabled = advance(&mut self.enabled, self.words[1]);
        let running = advance(&mut self.running, self.words[2]);
        let whole = running >= enabled || !self.competes;
        for (seat, &count) in self.seats.iter_mut().zip(&self.words[READING_HEAD..]) {
            let step = advance(&mut seat.last, count);
            if let Some(column) = seat.column {
                raw[column] =
                    raw[column].wrapping_add(if whole { step } else { scale(step, enabled, running) });
            }
        }
        self.waited = if whole || running > 0 { 0 } else { self.waited + enabled };
        match running {
            _ if whole => (Flag::OK, Health::Good),
            0 => (Flag::NOT_SCHEDULED, if self.waited > STARVED_NS { Health::Starved } else { Health::Good }),
            _ => (Flag::multiplexed(scale(100, running, enabled) as u8), Health::Good),
        }
    }
}

/// How far `now` is past `last`. The kernel's top-down shares can step back a little, and later make it up.
fn advance(last: &mut u64, now: u64) -> u64 {
    let step = now.saturating_sub(*last);
    *last += step;
    step
}

fn scale(count: u64, numerator: u64, denominator: u64) -> u64 {
    (u128::from(count) * u128::from(numerator)).checked_div(denominator.into()).unwrap_or(0) as u64
}
