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

#[derive(Default)]
pub struct NumberWriter {
    lengths: Vec<u8>,
    /// Each number's bits below its highest 1, lowest first.
    bits: Vec<u8>,
    waiting: u128,
    waiting_bits: u32,
}

impl NumberWriter {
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

pub struct NumberReader<'a> {
    bits: &'a [u8],
    position: usize,
}

impl<'a> NumberReader<'a> {
    /// `None` unless `bits` has just what the numbers of these `lengths` need.
    pub fn new(lengths: &[u8], bits: &'a [u8]) -> Option<Self> {
        let needed: usize = lengths.iter().map(|length| usize::from(length.saturating_sub(1))).sum();
        let is_sound = lengths.iter().max() <= Some(&64) && needed.div_ceil(8) == bits.len();
        is_sound.then_some(NumberReader { bits, position: 0 })
    }

    /// Takes those lengths in order.
    #[inline(always)]
    pub fn take(&mut self, length: u8) -> u64 {
        let rest = &self.bits[self.position / 8..];
        let word = rest
            .first_chunk()
            .copied()
            .unwrap_or_else(|| std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0)));
        let (below, word) =
            (length.saturating_sub(1), (u128::from_le_bytes(word) >> (self.position % 8)) as u64);
        self.position += usize::from(below);
        unzigzag(word & !(u64::MAX << below) | u64::from(length > 0) << below)
    }
}
