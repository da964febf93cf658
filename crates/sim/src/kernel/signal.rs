//! What a perf event follows.

use crate::{board::Board, meter::Tap};

#[derive(Clone, Copy)]
pub enum Signal {
    /// The tap's total times a factor.
    Tap(Tap, f64),
    /// The sum over so many `places` in a row, of which `first` taps the first, times a factor.
    Sum { first: Tap, places: u32, factor: u64 },
    /// So many counts a second.
    Clock(f64),
    /// A counter, by the positions of its bank and of itself there.
    Register { bank: usize, register: usize },
}

impl Signal {
    pub const NOTHING: Signal = Signal::Clock(0.0);

    pub fn total(self, board: &Board) -> u64 {
        let meter = &board.meter;
        match self {
            Signal::Register { bank, register } => board.banks[bank].unwrapped(register, meter),
            Signal::Tap(tap, factor) if factor >= 1.0 => meter.total(tap).wrapping_mul(factor as u64),
            Signal::Tap(tap, factor) => (meter.total(tap) as f64 * factor) as u64,
            Signal::Sum { first, places, factor } => {
                (0..places).map(|at| meter.total(Tap { place: first.place + at, ..first }) * factor).sum()
            }
            Signal::Clock(rate) => (meter.seconds() * rate).round() as u64,
        }
    }
}
