//! The bytes that wait in one direction of a stream.

use core::mem::MaybeUninit;

use crate::sched::sys::Result;

/// A queue of bytes in one allocation. That has the usual size, or for a while a larger one.
pub(super) struct Buffer {
    storage: Vec<u8>,
    /// How many bytes at the front of `storage` have been consumed.
    consumed: usize,
    usual_size: usize,
}

impl Buffer {
    /// It allocates nothing yet. `usual_size` is at least 1.
    pub(super) fn new(usual_size: usize) -> Self {
        Self { storage: Vec::new(), consumed: 0, usual_size }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.storage[self.consumed..]
    }

    pub(super) fn consume(&mut self, count: usize) {
        self.consumed += count;
        if self.bytes().is_empty() && self.storage.capacity() > self.usual_size {
            *self = Self::new(self.usual_size);
        }
    }

    /// Whether `count` more bytes would keep it within its usual size.
    pub(super) fn has_room_for(&self, count: usize) -> bool {
        self.bytes().len().saturating_add(count) <= self.usual_size
    }

    /// Adds all of `bytes`, or none.
    pub(super) fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.make_room(self.bytes().len() + bytes.len())?;
        self.storage.extend_from_slice(bytes);
        Ok(())
    }

    /// Room for at least one more byte, on the way to holding `goal`, which is more than it holds.
    /// It only doubles, so a peer that announces a huge message must send it to use up memory.
    pub(super) fn room(&mut self, goal: usize) -> Result<&mut [MaybeUninit<u8>]> {
        let held = self.bytes().len();
        let is_full = held == self.storage.capacity();
        self.make_room(if is_full { goal.min(2 * held) } else { held })?;
        Ok(self.storage.spare_capacity_mut())
    }

    /// # Safety
    /// The first `count` bytes of the last `room` have been written, and nothing has changed since.
    pub(super) unsafe fn commit(&mut self, count: usize) {
        // SAFETY: the caller's contract.
        unsafe { self.storage.set_len(self.storage.len() + count) }
    }

    /// Moves the bytes to the front of an allocation of at least `size`, which they do not exceed.
    fn make_room(&mut self, size: usize) -> Result<()> {
        self.storage.drain(..self.consumed);
        self.consumed = 0;
        Ok(self.storage.try_reserve_exact(size.max(self.usual_size) - self.storage.len())?)
    }
}
