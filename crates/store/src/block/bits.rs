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

pub struct NumberReader {
    /// Zeros follow, so that a whole word can be loaded from anywhere.
    bits: Vec<u8>,
    position: usize,
}

impl NumberReader {
    /// `None` unless `bits` has just what the numbers of these `lengths` need.
    pub fn new(lengths: &[u8], bits: &[u8]) -> Option<Self> {
        let needed: usize = lengths.iter().map(|length| usize::from(length.saturating_sub(1))).sum();
        let is_sound =
            lengths.iter().fold(0, |most, &it| it.max(most)) <= 64 && needed.div_ceil(8) == bits.len();
        is_sound.then(|| NumberReader { bits: [bits, &[0; size_of::<u128>()]].concat(), position: 0 })
    }

    /// Takes those lengths in order.
    pub fn take(&mut self, length: u8) -> u64 {
        let mut number = [0];
        self.take_each(&[length], &mut number);
        number[0]
    }

    #[inline]
    pub fn take_each(&mut self, lengths: &[u8], numbers: &mut [u64]) {
        let (bits, mut position) = (&self.bits[..], self.position);
        for (number, &length) in numbers.iter_mut().zip(lengths) {
            let word = bits[position / 8..].first_chunk().map_or(0, |&word| u128::from_le_bytes(word));
            let (below, word) = (length.saturating_sub(1), (word >> (position % 8)) as u64);
            let highest = u64::from(length > 0) << below;
            position += usize::from(below);
            *number = unzigzag(word & highest.saturating_sub(1) | highest);
        }
        self.position = position;
    }
}
