//! A signed number as its length, which compresses well, and its other bits, which are noise.

fn zigzag(number: u64) -> u64 {
    (number << 1) ^ (number.cast_signed() >> 63).cast_unsigned()
}

pub fn unzigzag(zigzag: u64) -> u64 {
    (zigzag >> 1) ^ (zigzag & 1).wrapping_neg()
}

pub fn length_of(number: u64) -> u32 {
    u64::BITS - zigzag(number).leading_zeros()
}

pub struct NumberWriter {
    lengths: Vec<u8>,
    /// Each number's bits below its highest 1, lowest first.
    bits: Vec<u8>,
    waiting: u128,
    waiting_bits: u32,
}

impl NumberWriter {
    /// With room for about this many.
    pub fn new(numbers: usize) -> Self {
        let room = || Vec::with_capacity(2 * numbers + 128);
        NumberWriter { lengths: room(), bits: room(), waiting: 0, waiting_bits: 0 }
    }

    pub fn put(&mut self, number: u64) {
        let length = length_of(number);
        let below = length.saturating_sub(1);
        self.lengths.push(length as u8);
        self.waiting |= u128::from(zigzag(number) & !(1 << below)) << self.waiting_bits;
        self.waiting_bits += below;
        if self.waiting_bits >= u64::BITS {
            self.bits.extend((self.waiting as u64).to_le_bytes());
            (self.waiting, self.waiting_bits) = (self.waiting >> u64::BITS, self.waiting_bits - u64::BITS);
        }
    }

    /// The lengths, and the bits.
    pub fn finish(mut self) -> [Vec<u8>; 2] {
        self.bits.extend(&self.waiting.to_le_bytes()[..self.waiting_bits.div_ceil(8) as usize]);
        [self.lengths, self.bits]
    }
}

/// The numbers of these `lengths`. `None` unless `bits` has just what they need.
pub fn read_numbers(lengths: &[u8], bits: &[u8]) -> Option<Vec<u64>> {
    /// For each length, the highest 1 and the bits below it.
    const MASKS: [[u64; 2]; 65] = {
        let (mut masks, mut length) = ([[0; 2]; 65], 1);
        while length < masks.len() {
            masks[length] = [1 << (length - 1), (1 << (length - 1)) - 1];
            length += 1;
        }
        masks
    };
    // With zeros after them, a whole word can be loaded from anywhere.
    let (padded, mut position) = ([bits, &[0; size_of::<u128>()]].concat(), 0);
    let mut numbers = vec![0; lengths.len()];
    for (number, &length) in numbers.iter_mut().zip(lengths) {
        let word = u128::from_le_bytes(*padded.get(position / 8..)?.first_chunk()?) >> (position % 8);
        let [highest, below] = MASKS.get(usize::from(length))?;
        *number = unzigzag(word as u64 & below | highest);
        position += usize::from(length.saturating_sub(1));
    }
    (position.div_ceil(8) == bits.len()).then_some(numbers)
}
