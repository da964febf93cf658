//! The column codec for a block of samples.
//!
//! Each column becomes its first value, and then how far each step is from a guess: its own step before, or what
//! a sibling counter did at the same time. These small numbers are zigzag varints, with the first bytes of all in one plane, the
//! second bytes in the next, and so on: like bytes stand together, which is what zstd needs.

use hwtally_model::{Flag, Sample};

const PLANES: usize = 10;
/// The sequence number, the TSC, the wall time and `checked_through`. A delay for each timed unit follows.
const CLOCK_COLUMNS: usize = 4;
pub const MOST_SERIES: usize = 262_124;
pub const MOST_TIMED_UNITS: usize = 256;
/// The fewest rows that a full block has.
const FEWEST_ROWS: usize = 8;
/// Bounds what a block can make a reader allocate.
const MOST_VALUES: usize = FEWEST_ROWS * (CLOCK_COLUMNS + MOST_TIMED_UNITS + MOST_SERIES);
const MOST_ROWS: usize = 1024;
/// How many columns back a guide is sought: by a daemon, and by a writer with time to spare.
pub const NEAR: usize = 2;
pub const FAR: usize = 127;

/// Longer blocks compress better, but the writer holds one in memory and a reader decodes it whole.
pub fn rows_in_full_block(row: &Sample) -> usize {
    (80_000 / (CLOCK_COLUMNS + row.unit_delays.len() + row.values.len())).clamp(FEWEST_ROWS, MOST_ROWS)
}

fn timing(sample: &Sample, column: usize) -> u64 {
    match column {
        0 => sample.sequence.0,
        1 => sample.tsc.0,
        2 => sample.wall.0.cast_unsigned(),
        3 => sample.checked_through.0,
        _ => sample.unit_delays[column - CLOCK_COLUMNS].into(),
    }
}

fn set_timing(sample: &mut Sample, column: usize, value: u64) {
    match column {
        0 => sample.sequence.0 = value,
        1 => sample.tsc.0 = value,
        2 => sample.wall.0 = value.cast_signed(),
        3 => sample.checked_through.0 = value,
        _ => sample.unit_delays[column - CLOCK_COLUMNS] = value as u32,
    }
}

/// How a column's next step is guessed. An odd byte takes the step of an earlier column, and an even one adds the
/// change of that column's step to its own last step. 0 repeats its own last step.
#[derive(Clone, Copy)]
struct Predictor(u8);

impl Predictor {
    /// How many columns back its guide lies.
    fn distance(self) -> usize {
        usize::from(self.0).div_ceil(2)
    }

    /// The guess for a step, from the column's step before, and its guide's step before and at the same row.
    #[inline]
    fn guess(self, own: u64, [before, now]: [u64; 2]) -> u64 {
        match self.0 {
            0 => own,
            odd if odd % 2 == 1 => now,
            _ => own.wrapping_add(now).wrapping_sub(before),
        }
    }

    /// The zigzag errors of its guesses for all but the first row. Each of the `steps` begins with a 0.
    fn errors(self, steps: &[u64], guide: &[u64]) -> impl Iterator<Item = u64> {
        let pairs = steps.array_windows().zip(guide.array_windows());
        pairs.map(move |(&[before, now], &guide)| zigzag(now.wrapping_sub(self.guess(before, guide))))
    }
}

fn zigzag(number: u64) -> u64 {
    (number << 1) ^ (number.cast_signed() >> 63).cast_unsigned()
}

/// The steps of the latest few columns.
struct Steps {
    rows: usize,
    /// Column `n` lies at `n` modulo the number that are kept, which is a power of two.
    columns: Vec<u64>,
    mask: usize,
}

impl Steps {
    fn new(rows: usize, reach: usize) -> Steps {
        let kept = (reach + 1).next_power_of_two();
        Steps { rows, columns: vec![0; rows * kept], mask: kept - 1 }
    }

    fn start_of(&self, column: usize) -> usize {
        (column & self.mask) * self.rows
    }

    fn of(&self, column: usize) -> &[u64] {
        &self.columns[self.start_of(column)..][..self.rows]
    }

    /// Writes a column with whichever predictor within `reach` errs by the fewest bits.
    fn write(
        &mut self,
        planes: &mut [Vec<u8>; PLANES],
        column: usize,
        reach: usize,
        mut values: impl Iterator<Item = u64>,
    ) -> Predictor {
        let (start, first) = (self.start_of(column), values.next().unwrap_or(0));
        let mut last = first;
        for (step, value) in self.columns[start..].iter_mut().skip(1).zip(values) {
            *step = value.wrapping_sub(std::mem::replace(&mut last, value));
        }
        let errors = |it: Predictor| it.errors(self.of(column), self.of(column - it.distance()));
        // A guide has to gain more than its byte costs.
        let bits = |it: &Predictor| {
            errors(*it).map(|error| (error | 1).ilog2()).sum::<u32>() + 8 * u32::from(it.0 > 0)
        };
        let best = match reach.min(column) as u8 {
            0 => None,
            reach => (0..=2 * reach).map(Predictor).min_by_key(bits),
        };
        let best = best.unwrap_or(Predictor(0));
        put(planes, zigzag(first));
        errors(best).for_each(|error| put(planes, error));
        best
    }

    #[inline]
    fn read(
        &mut self,
        planes: &mut [&[u8]; PLANES],
        column: usize,
        predictor: Predictor,
        rows: &mut [Sample],
        mut set: impl FnMut(&mut Sample, u64),
    ) -> Option<()> {
        let (start, guide) =
            (self.start_of(column), self.start_of(column.checked_sub(predictor.distance())?));
        let (first, rest) = rows.split_first_mut()?;
        let (mut value, mut step) = (take(planes)?, 0);
        set(first, value);
        for (at, row) in rest.iter_mut().enumerate() {
            step = predictor
                .guess(step, [self.columns[guide + at], self.columns[guide + at + 1]])
                .wrapping_add(take(planes)?);
            (self.columns[start + at + 1], value) = (step, value.wrapping_add(step));
            set(row, value);
        }
        Some(())
    }
}

#[inline]
fn put(planes: &mut [Vec<u8>; PLANES], mut rest: u64) {
    let mut plane = 0;
    while rest > 0x7f {
        planes[plane].push(rest as u8 | 0x80);
        (rest, plane) = (rest >> 7, plane + 1);
    }
    planes[plane].push(rest as u8);
}

/// The next number, with its zigzag undone.
#[inline]
fn take(planes: &mut [&[u8]; PLANES]) -> Option<u64> {
    let mut zigzag = 0;
    for (plane, shift) in planes.iter_mut().zip((0..).step_by(7)) {
        let byte = *plane.split_off_first()?;
        zigzag |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some((zigzag >> 1) ^ (zigzag & 1).wrapping_neg());
        }
    }
    None
}

/// Encodes `rows`, which all have the same series and delays, before compression. A series may be guessed
/// from one of the `reach` before it; format 1 has a reach of 0.
pub fn encode_block(rows: &[Sample], reach: usize) -> Vec<u8> {
    let (series, delays) = rows.first().map_or((0, 0), |row| (row.values.len(), row.unit_delays.len()));
    let mut planes: [Vec<u8>; PLANES] = Default::default();
    let reach = reach.min(FAR);
    let mut steps = Steps::new(rows.len(), reach);
    for column in 0..CLOCK_COLUMNS + delays {
        steps.write(&mut planes, column, 0, rows.iter().map(|row| timing(row, column)));
    }
    let write = |column| steps.write(&mut planes, column, reach, rows.iter().map(|row| row.values[column])).0;
    let predictors: Vec<u8> = (0..series).map(write).collect();
    let sizes = [rows.len(), series].into_iter().chain(planes.iter().map(Vec::len));
    let mut bytes: Vec<u8> = sizes.flat_map(|size| (size as u32).to_le_bytes()).collect();
    bytes.reserve_exact(planes.iter().map(Vec::len).sum::<usize>() + (rows.len() + 1) * series);
    planes.into_iter().for_each(|plane| bytes.extend(plane));
    rows.iter().for_each(|row| bytes.extend(row.flags.iter().map(|flag| flag.0)));
    if predictors.iter().any(|&predictor| predictor != 0) {
        bytes.extend(predictors);
    }
    bytes
}

/// Decodes a block of `series` series into `rows`, reusing their memory. `None` if it is malformed.
pub fn decode_block(mut bytes: &[u8], series: usize, rows: &mut Vec<Sample>) -> Option<()> {
    let (sizes, _) = bytes.split_off(..4 * (2 + PLANES))?.as_chunks();
    let size = |at: usize| u32::from_le_bytes(sizes[at]) as usize;
    let count = size(0);
    let mut planes: [&[u8]; PLANES] = Default::default();
    for (at, plane) in planes.iter_mut().enumerate() {
        *plane = bytes.split_off(..size(2 + at))?;
    }
    // Each value has one byte in the first plane.
    let values = planes[0].len();
    let delays = values.checked_div(count)?.checked_sub(CLOCK_COLUMNS + series)?;
    let is_bounded = count <= MOST_ROWS && values <= MOST_VALUES;
    if size(1) != series || !is_bounded || !values.is_multiple_of(count) {
        return None;
    }
    let predictors = bytes.split_off(count * series..).filter(|it| it.is_empty() || it.len() == series)?;
    let mut steps = Steps::new(count, Predictor(predictors.iter().copied().max().unwrap_or(0)).distance());
    rows.resize_with(count, Sample::default);
    for row in rows.iter_mut() {
        row.unit_delays.resize(delays, 0);
        row.values.resize(series, 0);
        row.flags.clear();
        row.flags.extend(bytes.split_off(..series)?.iter().map(|&byte| Flag(byte)));
    }
    for column in 0..CLOCK_COLUMNS + delays {
        steps.read(&mut planes, column, Predictor(0), rows, |row, value| set_timing(row, column, value))?;
    }
    (0..series).try_for_each(|column| {
        let predictor = Predictor(predictors.get(column).copied().unwrap_or(0));
        steps.read(&mut planes, column, predictor, rows, |row, value| row.values[column] = value)
    })
}
