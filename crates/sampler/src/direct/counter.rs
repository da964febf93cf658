//! One event on one counter, and whether it is ours at the moment.

use hwtally_events::fit::Placement;
use hwtally_model::Flag;

use super::site::Field;

/// The most checks to sit out before taking back a counter that keeps being taken.
const LONGEST_BACKOFF: u32 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Counting,
    /// Wanted, but not ours for now. The flag says why.
    Waiting(Flag),
    /// Not wanted for now.
    Idle(Flag),
}

pub struct Counter {
    /// `None` for one that only shows whether the socket is frozen.
    pub column: Option<usize>,
    /// `None` where there is nothing to read but the fields.
    pub placement: Option<Placement>,
    pub fields: Vec<Field>,
    /// The event sets in which it is wanted.
    pub sets: Vec<usize>,
    pub state: State,
    /// Checks still to sit out, and how many after the next loss.
    wait: u32,
    backoff: u32,
}

impl Counter {
    pub fn new(
        column: Option<usize>,
        placement: Option<Placement>,
        fields: Vec<Field>,
        sets: Vec<usize>,
    ) -> Self {
        Counter {
            column,
            placement,
            fields,
            sets,
            state: State::Idle(Flag::NOT_MEASURED),
            wait: 0,
            backoff: 0,
        }
    }

    pub fn is_counting(&self) -> bool {
        self.state == State::Counting
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self.state, State::Waiting(_))
    }

    pub fn is_due(&self) -> bool {
        self.is_waiting() && self.wait == 0
    }

    pub fn sit_out_a_check(&mut self) {
        self.wait = self.wait.saturating_sub(1);
    }

    /// Moves between wanted and not, with no memory of earlier losses.
    pub fn start_over(&mut self, state: State) {
        (self.state, self.wait, self.backoff) = (state, 0, 0);
    }

    /// Puts off the next try, for twice as long as the last time.
    pub fn back_off(&mut self) {
        self.wait = self.backoff;
        self.backoff = (2 * self.backoff).clamp(1, LONGEST_BACKOFF);
    }
}
