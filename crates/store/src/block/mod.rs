//! The codec for a block of samples, column by column.

mod bits;
mod columns;
pub mod format_1;

use std::borrow::Cow;

use bits::{NumberWriter, read_numbers};
use columns::{Coding, Columns, FURTHEST_GUIDE, PLAIN, Predictor, read_column};
use hwtally_model::{Flag, Sample};

use crate::{
    Result,
    frame::{Effort, compress, decompress},
    varint,
};

/// The sequence number, the TSC, the wall time and `checked_through`. A delay for each timed unit follows.
const CLOCK_COLUMNS: usize = 4;
pub const MOST_SERIES: usize = 262_124;
pub const MOST_TIMED_UNITS: usize = 256;
/// The fewest rows that a full block has.
const FEWEST_ROWS: usize = 8;
/// Bounds what a block can make a reader allocate.
const MOST_VALUES: usize = FEWEST_ROWS * (CLOCK_COLUMNS + MOST_TIMED_UNITS + MOST_SERIES);
const MOST_ROWS: usize = 1024;
/// How many columns back a daemon seeks a guide.
const NEAR: usize = 2;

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

/// Encodes `rows`, which all have the same series and delays. With no `effort`, nothing is compressed.
pub fn encode_block(rows: &[Sample], effort: Option<Effort>) -> Result<Vec<u8>> {
    let (series, delays) = rows.first().map_or((0, 0), |row| (row.values.len(), row.unit_delays.len()));
    let reach = effort.map_or(0, |effort| if effort == Effort::Tight { FURTHEST_GUIDE } else { NEAR });
    let mut columns = Columns::new(rows.len(), reach);
    let mut out = NumberWriter::new(rows.len() * (CLOCK_COLUMNS + delays + series));
    for column in 0..CLOCK_COLUMNS + delays {
        columns.write(&mut out, column, 0, rows.iter().map(|row| timing(row, column)));
    }
    let write = |column| columns.write(&mut out, column, reach, rows.iter().map(|row| row.values[column]));
    let codings: Vec<Coding> = (0..series).map(write).collect();
    let [mut symbols, bits] = out.finish();
    rows.iter().for_each(|row| symbols.extend(row.flags.iter().map(|flag| flag.0)));
    if let Some(effort) = effort {
        symbols.extend(codings.iter().map(|coding| coding.predictor.0));
        codings.iter().for_each(|coding| varint::put(&mut symbols, coding.divisor));
        symbols = compress(&symbols, effort)?;
    }
    let sizes = [rows.len(), series, delays, effort.is_some().into(), symbols.len()];
    let mut block = Vec::with_capacity(4 * sizes.len() + symbols.len() + bits.len());
    sizes.into_iter().for_each(|size| varint::put(&mut block, size));
    [symbols, bits].iter().for_each(|part| block.extend(part));
    Ok(block)
}

/// Decodes a block of `series` series into `rows`, reusing their memory. `None` if it is malformed.
pub fn decode_block(mut bytes: &[u8], series: usize, rows: &mut Vec<Sample>) -> Option<()> {
    let mut size = || varint::take::<u32>(&mut bytes).map(|size| size as usize);
    let (count, its_series, delays, is_compressed, stored) =
        (size()?, size()?, size()?, size()? == 1, size()?);
    let stored = bytes.split_off(..stored).filter(|_| its_series == series)?;
    let symbols = if is_compressed { Cow::Owned(decompress(stored, &[])?) } else { Cow::Borrowed(stored) };
    let mut symbols = &symbols[..];
    let lengths = symbols.split_off(..count.checked_mul(CLOCK_COLUMNS + delays + series)?)?;
    shape_rows(rows, [count, series, delays], symbols.split_off(..count * series)?)?;
    let predictors = symbols.split_off(..if is_compressed { series } else { 0 })?;

    let mut numbers = read_numbers(lengths, bytes)?;
    let (timings, values) = numbers.split_at_mut(count * (CLOCK_COLUMNS + delays));
    for column in 0..CLOCK_COLUMNS + delays {
        read_column(timings, (column, PLAIN), rows, |row, value| set_timing(row, column, value))?;
    }
    for column in 0..series {
        let coding = match predictors.get(column) {
            Some(&byte) => Coding { predictor: Predictor(byte), divisor: varint::take(&mut symbols)? },
            None => PLAIN,
        };
        read_column(values, (column, coding), rows, |row, value| row.values[column] = value)?;
    }
    Some(())
}

/// Makes room in `rows`, and gives them their `flags`. `None` if that is more than a block may hold.
fn shape_rows(rows: &mut Vec<Sample>, [count, series, delays]: [usize; 3], mut flags: &[u8]) -> Option<()> {
    let is_bounded =
        (1..=MOST_ROWS).contains(&count) && count * (CLOCK_COLUMNS + delays + series) <= MOST_VALUES;
    if !is_bounded || flags.len() != count * series {
        return None;
    }
    rows.resize_with(count, Sample::default);
    for row in rows {
        row.unit_delays.resize(delays, 0);
        row.values.resize(series, 0);
        row.flags.clear();
        row.flags.extend(flags.split_off(..series)?.iter().map(|&byte| Flag(byte)));
    }
    Some(())
}
