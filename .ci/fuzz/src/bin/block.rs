//! A block of samples is refused or survives a round trip.
#![no_main]

use hwtally_model::{Sample, Sequence, Tsc};
use hwtally_store::{Effort, decode_block, encode_block};

libfuzzer_sys::fuzz_target!(|input: (Vec<[u64; 4]>, Vec<(u16, u8)>, bool)| {
    let (rows, damage, is_compressed) = input;
    let sample = |&[sequence, tsc, a, b]: &[u64; 4]| Sample {
        sequence: Sequence(sequence),
        tsc: Tsc(tsc),
        values: vec![a, b],
        ..Sample::zeroed(2)
    };
    let rows: Vec<Sample> = rows.iter().map(sample).collect();
    let (mut block, mut decoded) =
        (encode_block(&rows, is_compressed.then_some(Effort::Quick)).unwrap(), Vec::new());
    if !rows.is_empty() {
        assert_eq!(decode_block(&block, 2, &mut decoded).map(|()| &decoded), Some(&rows));
    }
    for (at, byte) in damage {
        let at = usize::from(at) % block.len();
        block[at] = byte;
    }
    decode_block(&block, 2, &mut decoded);
});
