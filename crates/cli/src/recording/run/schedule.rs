//! Which runs to make, and in what order.

use std::time::Duration;

use hwtally_model::{Labels, Window};

#[derive(clap::Args)]
pub struct Schedule {
    /// Run the command this many times, and summarise the runs
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    pub repeat: u32,
    /// First make this many runs that statistics leave out
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub warmup: u32,
    /// Wait this long between runs
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    pub cooldown: Option<Duration>,
    /// Where events do not fit the counters, repeat the runs for each set of them, so that counts are exact
    #[arg(long, conflicts_with = "rotate")]
    pub set_per_run: bool,
}

/// One run to make: its event set, and what its window says about it.
pub struct Turn {
    pub set: usize,
    pub labels: Labels,
}

impl Schedule {
    pub fn is_once(&self) -> bool {
        (self.repeat, self.warmup, self.set_per_run) == (1, 0, false)
    }

    /// The sets alternate, so that a drift over the runs touches all of them alike.
    pub fn turns(&self, sets: usize) -> impl Iterator<Item = Turn> + use<> {
        let &Schedule { warmup, repeat, .. } = self;
        let label = |key: &str, number: usize| (key.to_owned(), number.to_string());
        let warmups = (1..=warmup as usize)
            .map(move |number| Turn { set: 0, labels: [label(Window::WARMUP, number)].into() });
        let measured = (1..=repeat as usize).flat_map(move |number| {
            (0..sets).map(move |set| {
                let labels =
                    [(repeat > 1).then(|| label("repeat", number)), (sets > 1).then(|| label("set", set))];
                Turn { set, labels: labels.into_iter().flatten().collect() }
            })
        });
        warmups.chain(measured)
    }
}
