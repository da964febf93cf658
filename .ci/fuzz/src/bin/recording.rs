//! A segment file is read to its end, whatever it holds.
#![no_main]

use crc32c::crc32c;
use hwtally_model::Sequence;
use hwtally_store::{Fraction, Intervals, Recording, Result, Sum, Verification};

const FRAME_MAGIC: &[u8] = b"\xF5HW\xF7";
const HEAD: usize = 50;

/// Makes every frame's checksums right, so that mutations reach the decoders behind them.
fn reseal(file: &mut [u8]) {
    for start in (0..file.len()).rev() {
        let Some((head, rest)) = file[start..].split_at_mut_checked(HEAD) else { continue };
        let length = u32::from_le_bytes([head[6], head[7], head[8], head[9]]) as usize;
        if head.starts_with(FRAME_MAGIC) {
            head[10..14].copy_from_slice(&crc32c(rest.get(..length).unwrap_or_default()).to_le_bytes());
            let (body, checksum) = head.split_at_mut(HEAD - 4);
            checksum.copy_from_slice(&crc32c(body).to_le_bytes());
        }
    }
}

fn read(file: &[u8]) -> Result<()> {
    let mut recording = Recording::from_bytes(file)?;
    recording.overviews_from = 0;
    let mut samples = recording.samples(..);
    while let Some((header, sample)) = samples.advance()? {
        assert_eq!([sample.values.len(), sample.flags.len()], [header.series.len(); 2]);
    }
    for overviews in [Vec::new(), recording.overviews(Sequence(0)..=Sequence::MAX)?] {
        let mut intervals = Intervals::new(&recording, ..).with_overviews(overviews);
        while let Some(interval) = intervals.advance()? {
            Sum::new(interval.header.series.len()).add(&interval, Fraction::WHOLE);
        }
    }
    recording.windows_open_during(Sequence(2)..=Sequence(3))?;
    recording.count_named("call")?;
    for window in recording.windows()?.iter().take(4) {
        samples.at_or_before(window.start.run, window.start.tsc)?;
    }
    recording.remarks(..)?;
    for run in recording.runs() {
        recording.doubts(run.id)?;
    }
    Verification::of_recording(&recording).map(drop)
}

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let mut resealed = file.to_vec();
    reseal(&mut resealed);
    let _ = (read(file), read(&resealed));
});
