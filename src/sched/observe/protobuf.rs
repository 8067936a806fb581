//! Writing the wire format of Protocol Buffers, with one allocation that can fail.

use core::ffi::c_int;

use crate::sched::sys::Result;
use crate::sched::sys::io::write_all;

const BUFFER: usize = 64 << 10;
/// No field of the outermost message is longer than this.
pub(super) const LONGEST_FIELD: usize = 8 << 10;

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const DELIMITED: u64 = 2;

/// Each `write` ends with a whole field of the outermost message. So several writers can append to
/// one file, and the result is still one message.
pub(super) struct Writer {
    fd: c_int,
    buffer: Vec<u8>,
}

impl Writer {
    pub(super) fn new(fd: c_int) -> Result<Self> {
        let mut buffer = Vec::new();
        buffer.try_reserve_exact(BUFFER)?;
        Ok(Self { fd, buffer })
    }

    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.buffer.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.buffer.push(value as u8);
    }

    pub(super) fn number(&mut self, field: u64, value: u64) {
        self.varint(field << 3 | VARINT);
        self.varint(value);
    }

    pub(super) fn fixed(&mut self, field: u64, value: u64) {
        self.varint(field << 3 | FIXED_64);
        self.buffer.extend(value.to_le_bytes());
    }

    pub(super) fn bytes(&mut self, field: u64, value: &[u8]) {
        self.varint(field << 3 | DELIMITED);
        self.varint(value.len() as u64);
        self.buffer.extend(value);
    }

    /// The length comes first but is known last, so it always takes two bytes.
    pub(super) fn message(&mut self, field: u64, fill: impl FnOnce(&mut Self)) {
        self.varint(field << 3 | DELIMITED);
        self.buffer.extend([0, 0]);
        let start = self.buffer.len();
        fill(self);
        let length = self.buffer.len() - start;
        debug_assert!(length < LONGEST_FIELD);
        self.buffer[start - 2..start].copy_from_slice(&[length as u8 | 0x80, (length >> 7) as u8]);
    }

    pub(super) fn outer_message(&mut self, field: u64, fill: impl FnOnce(&mut Self)) -> Result<()> {
        self.message(field, fill);
        if self.buffer.len() + LONGEST_FIELD > BUFFER { self.flush() } else { Ok(()) }
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        let result = write_all(self.fd, &self.buffer);
        self.buffer.clear();
        result
    }
}
