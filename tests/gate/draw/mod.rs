//! Draws a history from a seed.

mod config;
mod jobs;
mod node;
mod steps;

use std::{collections::BTreeSet, time::Duration};

use fastrand::Rng;

use crate::history::{Damage, Fault, History};

/// The generator, and the kinds of fault that this history may have.
struct Dice {
    rng: Rng,
    faults: BTreeSet<Fault>,
}

impl Dice {
    fn allows(&self, fault: Fault) -> bool {
        self.faults.contains(&fault)
    }

    fn one_in(&mut self, times: u32) -> bool {
        self.rng.u32(..times) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }
}

pub fn history(seed: u64) -> History {
    let mut dice = Dice { rng: Rng::with_seed(seed), faults: BTreeSet::new() };
    // Seeds take each kind of fault in turn, so that a few histories cover them all. Some have none.
    if let Some(&first) = Fault::ALL.get(seed as usize % (Fault::ALL.len() + 4)) {
        let more = dice.pick(&[0, 1, 2, 2, 3, 5]);
        dice.faults = (0..more).map(|_| dice.pick(Fault::ALL)).chain([first]).collect();
    }
    // Rotation stops and starts the counters of every CPU, so it often meets one that is offline.
    if dice.allows(Fault::Rotation) && dice.rng.bool() {
        dice.faults.insert(Fault::OfflineCpu);
    }
    let spec = node::draw(&mut dice);
    let cpus = spec.seats().len() as u32;
    let visible_cpus = dice.allows(Fault::HiddenCpu).then(|| dice.rng.u32(1..cpus));
    let steps = steps::draw(&mut dice, &spec, visible_cpus);

    let mut damage = Vec::new();
    if dice.allows(Fault::CutFile) {
        damage.push(Damage::Cut { file: dice.rng.usize(..1000), length: dice.rng.usize(..1 << 20) });
    }
    if dice.allows(Fault::MissingFile) {
        damage.push(Damage::Missing { file: dice.rng.usize(..1000) });
    }
    let keep_bytes = match (dice.allows(Fault::Thinning), dice.allows(Fault::Expiry)) {
        (true, _) => Some(dice.rng.u64(30_000..70_000)),
        (false, true) => Some(dice.rng.u64(8_000..30_000)),
        (false, false) => None,
    };
    let has_many_files = !damage.is_empty() || keep_bytes.is_some() || dice.one_in(4);
    let segment_age = Duration::from_secs(if has_many_files { dice.rng.u64(2..5) } else { 3600 });
    let jobs = jobs::draw(&mut dice, &spec);
    History { seed, jobs, faults: dice.faults, spec, visible_cpus, segment_age, keep_bytes, steps, damage }
}
