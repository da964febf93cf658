//! The blocks of format 1. A column is its first value, its first step and then the changes of its step, as zigzag
//! varints whose first bytes all lie in one plane, their second bytes in the next, and so on.

use hwtally_model::Sample;

use super::{CLOCK_COLUMNS, bits::unzigzag, set_timing, shape_rows};

const PLANES: usize = 10;

fn read_column(
    planes: &mut [&[u8]; PLANES],
    rows: &mut [Sample],
    mut set: impl FnMut(&mut Sample, u64),
) -> Option<()> {
    let (mut last, mut step) = (None, 0);
    for row in rows {
        let mut zigzag = 0;
        for plane in 0.. {
            let byte = *planes.get_mut(plane)?.split_off_first()?;
            zigzag |= u64::from(byte & 0x7f) << (7 * plane);
            if byte < 0x80 {
                break;
            }
        }
        let value = unzigzag(zigzag).wrapping_add(last.unwrap_or(0)).wrapping_add(step);
        step = last.replace(value).map_or(0, |last| value.wrapping_sub(last));
        set(row, value);
    }
    Some(())
}

pub fn decode(mut bytes: &[u8], series: usize, rows: &mut Vec<Sample>) -> Option<()> {
    let (sizes, _) = bytes.split_off(..4 * (2 + PLANES))?.as_chunks();
    let size = |at: usize| u32::from_le_bytes(sizes[at]) as usize;
    let mut planes: [&[u8]; PLANES] = Default::default();
    for (at, plane) in planes.iter_mut().enumerate() {
        *plane = bytes.split_off(..size(2 + at))?;
    }
    // Each value has one byte in the first plane.
    let (count, values) = (size(0), planes[0].len());
    let delays = values.checked_div(count)?.checked_sub(CLOCK_COLUMNS + series)?;
    if size(1) != series || !values.is_multiple_of(count) {
        return None;
    }
    shape_rows(rows, [count, series, delays], bytes)?;
    for column in 0..CLOCK_COLUMNS + delays {
        read_column(&mut planes, rows, |row, value| set_timing(row, column, value))?;
    }
    (0..series).try_for_each(|column| read_column(&mut planes, rows, |row, value| row.values[column] = value))
}
