//! A column as its first value, and then how far each step is from a guess: its own step before, or what a sibling
//! counter did at the same time.

use hwtally_model::Sample;

use super::bits::{NumberWriter, length_of};

/// How a step is guessed. 0 repeats the column's last step. Any other byte names one of three rules, and a *guide*:
/// a column up to 85 before it.
#[derive(Clone, Copy, PartialEq)]
pub struct Predictor(pub u8);

const RULES: u8 = 3;
pub const FURTHEST_GUIDE: usize = (u8::MAX / RULES) as usize;

impl Predictor {
    /// How many columns back its guide lies.
    fn distance(self) -> usize {
        self.0.div_ceil(RULES).into()
    }

    /// From the column's step before, and its guide's step before and at the same row. Steps are signed.
    #[inline(always)]
    fn guess(self, own: u64, [before, now]: [u64; 2]) -> u64 {
        let real = |step: u64| step.cast_signed() as f64;
        match self.0 % RULES {
            _ if self.0 == 0 => own,
            2 => own.wrapping_add(now).wrapping_sub(before),
            0 if before != 0 => ((real(own) * real(now) / real(before)) as i64).cast_unsigned(),
            _ => now,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Coding {
    pub predictor: Predictor,
    /// All steps of the column are multiples of this, as bytes are of a page, and are coded divided by it.
    pub divisor: i64,
}

pub const PLAIN: Coding = Coding { predictor: Predictor(0), divisor: 1 };

/// The first value and the steps of the latest few columns that were written.
pub struct Columns {
    rows: usize,
    /// Column `n` has the slot `n` modulo their number, which is a power of two. Its first step is 0.
    steps: Vec<u64>,
    firsts: Vec<u64>,
}

impl Columns {
    pub fn new(rows: usize, reach: usize) -> Columns {
        let kept = (reach + 1).next_power_of_two();
        Columns { rows, steps: vec![0; rows * kept], firsts: vec![0; kept] }
    }

    fn slot(&self, column: usize) -> usize {
        column & (self.firsts.len() - 1)
    }

    fn of(&self, column: usize) -> &[u64] {
        &self.steps[self.slot(column) * self.rows..][..self.rows]
    }

    /// What the first value of a column is coded as a difference from.
    fn base(&self, column: usize, predictor: Predictor) -> u64 {
        if predictor.0 == 0 { 0 } else { self.firsts[self.slot(column - predictor.distance())] }
    }

    fn errors(&self, column: usize, predictor: Predictor) -> impl Iterator<Item = u64> {
        let pairs =
            self.of(column).array_windows().zip(self.of(column - predictor.distance()).array_windows());
        pairs.map(move |(&[before, now], &guide)| now.wrapping_sub(predictor.guess(before, guide)))
    }

    /// Takes whichever predictor within `reach` errs by the fewest bits.
    pub fn write(
        &mut self,
        out: &mut NumberWriter,
        column: usize,
        reach: usize,
        mut values: impl Iterator<Item = u64>,
    ) -> Coding {
        let (slot, first) = (self.slot(column), values.next().unwrap_or(0));
        let (steps, mut last) = (&mut self.steps[slot * self.rows..][..self.rows], first);
        for (step, value) in steps.iter_mut().skip(1).zip(values) {
            *step = value.wrapping_sub(std::mem::replace(&mut last, value));
        }
        let mut coding = PLAIN;
        if reach > 0 {
            coding.divisor = divide(steps);
            // A guide has to gain more than its byte costs.
            let bits = |it: &Predictor| {
                self.errors(column, *it).map(length_of).sum::<u32>() + 8 * u32::from(it.0 > 0)
            };
            let predictors = (0..=RULES * reach.min(column) as u8).map(Predictor);
            coding.predictor = predictors.min_by_key(bits).unwrap_or(PLAIN.predictor);
        }
        out.put(first.wrapping_sub(self.base(column, coding.predictor)));
        self.errors(column, coding.predictor).for_each(|error| out.put(error));
        self.firsts[slot] = first;
        coding
    }
}

/// Gives each of `rows` its value in `column`. `numbers` has a number for each row of each column. Those of earlier
/// columns have been turned into their first values and steps, as this column's will be.
#[inline(always)]
pub fn read_column(
    numbers: &mut [u64],
    (column, Coding { predictor, divisor }): (usize, Coding),
    rows: &mut [Sample],
    set: impl Fn(&mut Sample, u64),
) -> Option<()> {
    let (earlier, rest) = numbers.split_at_mut_checked(column * rows.len())?;
    let (first, errors) = rest.get_mut(..rows.len())?.split_first_mut()?;
    let mut step = 0;
    if predictor.0 == 0 {
        for error in errors.iter_mut() {
            step = error.wrapping_add(step);
            *error = step;
        }
    } else {
        let (base, guide) =
            earlier[column.checked_sub(predictor.distance())? * rows.len()..].split_first()?;
        *first = first.wrapping_add(*base);
        let mut before = 0;
        for (error, &now) in errors.iter_mut().zip(guide) {
            step = error.wrapping_add(predictor.guess(step, [before, now]));
            (*error, before) = (step, now);
        }
    }
    let (mut value, (first_row, rows)) = (*first, rows.split_first_mut()?);
    set(first_row, value);
    for (row, step) in rows.iter_mut().zip(errors) {
        value = value.wrapping_add(step.wrapping_mul(divisor.cast_unsigned()));
        set(row, value);
    }
    Some(())
}

/// Divides `steps`, which are signed, by their greatest common divisor, and gives that.
fn divide(steps: &mut [u64]) -> i64 {
    let with = |so_far: u64, step: &u64| {
        Some(num_integer::gcd(so_far, step.cast_signed().unsigned_abs())).filter(|&it| it != 1)
    };
    let Some(divisor @ 2..) = steps.iter().try_fold(0, with).map(u64::cast_signed) else { return 1 };
    steps.iter_mut().for_each(|step| *step = (step.cast_signed() / divisor).cast_unsigned());
    divisor
}
