//! The most flops and the most memory bandwidth that the cores reach together.

use std::num::NonZeroU64;

use crate::{Cpus, Error, Pages, arch, pages::Buffer, team};

const TRIALS: usize = 5;
/// About a tenth of a second, which is long enough for the clock to settle.
const TURNS: NonZeroU64 = NonZeroU64::new(40_000_000).unwrap();
/// Each thread reads this many bytes, and all together at least so many: far more than the caches hold.
const BYTES_EACH: usize = 128 << 20;
const BYTES_IN_ALL: usize = 1 << 30;
const PASSES: usize = 3;

pub struct Measured {
    pub threads: usize,
    /// Each a second.
    pub flops: f64,
    pub bytes: f64,
}

/// The best of several trials, with one thread on each of the default CPUs.
pub fn measure(cpus: &Cpus) -> Result<Measured, Error> {
    let (threads, ready) = (cpus.default_threads, || Ok(()));
    let cpus = cpus.take(threads)?;
    let doubles = BYTES_EACH.max(BYTES_IN_ALL / threads) / size_of::<f64>();
    let mut buffer = Buffer::new(threads * doubles, Pages::Small)?;
    // Each thread touches its part first, which puts it on its own NUMA node.
    team::run(&cpus, buffer.doubles().chunks_mut(doubles), ready, |part| part.fill(1.0))?;
    let mut best = Measured { threads, flops: 0.0, bytes: 0.0 };
    for _ in 0..TRIALS {
        let arithmetic = team::run(&cpus, 0.., ready, |_| arch::multiply_and_add(TURNS))?;
        best.flops = best.flops.max(arithmetic.results.iter().sum::<f64>() / arithmetic.seconds);
        let read = |part: &[f64]| (0..PASSES).for_each(|_| arch::load(part.as_chunks().0));
        let reading = team::run(&cpus, buffer.doubles().chunks(doubles), ready, read)?;
        best.bytes = best.bytes.max((PASSES * threads * doubles * size_of::<f64>()) as f64 / reading.seconds);
    }
    Ok(best)
}
