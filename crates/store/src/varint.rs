//! Numbers of varying length, one after another.

use integer_encoding::VarInt;

pub fn put(bytes: &mut Vec<u8>, number: impl VarInt) {
    let mut spelt = [0; 10];
    let length = number.encode_var(&mut spelt);
    bytes.extend(&spelt[..length]);
}

#[inline]
pub fn take<T: VarInt>(bytes: &mut &[u8]) -> Option<T> {
    let (number, length) = T::decode_var(bytes)?;
    bytes.split_off(..length).map(|_| number)
}
