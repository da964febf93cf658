//! The little of protocol buffers, and of Perfetto's `trace_packet.proto`, that a trace needs.

use integer_encoding::VarInt;

/// A protocol buffer message.
#[derive(Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    fn varint(mut self, number: u64) -> Self {
        let mut bytes = [0; 10];
        let length = number.encode_var(&mut bytes);
        self.0.extend(&bytes[..length]);
        self
    }

    pub fn number(self, field: u64, number: u64) -> Self {
        self.varint(field << 3).varint(number)
    }

    pub fn double(self, field: u64, number: f64) -> Self {
        let mut message = self.varint(field << 3 | 1);
        message.0.extend(number.to_le_bytes());
        message
    }

    pub fn bytes(self, field: u64, bytes: impl AsRef<[u8]>) -> Self {
        let mut message = self.varint(field << 3 | 2).varint(bytes.as_ref().len() as u64);
        message.0.extend(bytes.as_ref());
        message
    }
}

pub mod field {
    pub const PACKET: u64 = 1;
    // TracePacket
    pub const TIMESTAMP: u64 = 8;
    pub const SEQUENCE: u64 = 10;
    pub const TRACK_EVENT: u64 = 11;
    pub const TRACK_DESCRIPTOR: u64 = 60;
    // TrackDescriptor
    pub const UUID: u64 = 1;
    pub const TRACK_NAME: u64 = 2;
    pub const PARENT: u64 = 5;
    pub const COUNTER: u64 = 8;
    pub const CHILD_ORDERING: u64 = 11;
    pub const RANK: u64 = 12;
    // CounterDescriptor
    pub const UNIT_NAME: u64 = 6;
    // TrackEvent
    pub const ANNOTATION: u64 = 4;
    pub const TYPE: u64 = 9;
    pub const TRACK: u64 = 11;
    pub const EVENT_NAME: u64 = 23;
    pub const DOUBLE_COUNTER: u64 = 44;
    // DebugAnnotation
    pub const DOUBLE_VALUE: u64 = 5;
    pub const STRING_VALUE: u64 = 6;
    pub const ANNOTATION_NAME: u64 = 10;
}

pub const SLICE_BEGIN: u64 = 1;
pub const SLICE_END: u64 = 2;
pub const COUNTER_VALUE: u64 = 4;
pub const ORDER_BY_RANK: u64 = 3;
