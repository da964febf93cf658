//! A block of samples, which a recording hides behind compression, is refused or survives a round trip.
#![no_main]

use hwtally_model::{Sample, Sequence, Tsc};
use hwtally_store::{NEAR, decode_block, encode_block};

libfuzzer_sys::fuzz_target!(|input: (Vec<[u64; 4]>, Vec<(u16, u8)>)| {
    let (rows, damage) = input;
    let sample = |&[sequence, tsc, a, b]: &[u64; 4]| Sample {
        sequence: Sequence(sequence),
        tsc: Tsc(tsc),
        values: vec![a, b],
        ..Sample::zeroed(2)
    };
    let rows: Vec<Sample> = rows.iter().map(sample).collect();
    let (mut block, mut decoded) = (encode_block(&rows, NEAR), Vec::new());
    if !rows.is_empty() {
        assert_eq!(decode_block(&block, 2, &mut decoded).map(|()| &decoded), Some(&rows));
    }
    for (at, byte) in damage {
        let at = usize::from(at) % block.len();
        block[at] = byte;
    }
    decode_block(&block, 2, &mut decoded);
});
