//! The bytes that wait in one direction of a stream.

use core::mem::MaybeUninit;

use crate::sched::sys::{Result, find_byte, keeping_errno};
use crate::sched::util::unlikely;

/// Up to this many bytes are cheap enough to move in any call.
const FEW_BYTES: usize = 4096;
/// More are moved only once that frees this fraction of their number, so the cost of moving them is
/// in proportion to the bytes that pass through.
const LEAST_GAIN: usize = 8;

/// A queue of bytes in one allocation. That has the usual size, or for a while a larger one.
pub(super) struct Buffer {
    storage: Vec<u8>,
    /// How many bytes at the front of `storage` have been consumed.
    consumed: usize,
    /// How many bytes after those are known to hold no newline.
    searched: usize,
    usual_size: usize,
}

impl Buffer {
    /// It allocates nothing yet. `usual_size` is at least 1.
    pub(super) fn new(usual_size: usize) -> Self {
        Self { storage: Vec::new(), consumed: 0, searched: 0, usual_size }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.storage[self.consumed..]
    }

    /// The index of the first newline among the first `limit` bytes. No byte is searched twice.
    #[inline]
    pub(super) fn find_newline(&mut self, limit: usize) -> Option<usize> {
        let fresh = self.bytes().get(self.searched..self.bytes().len().min(limit))?;
        let found = find_byte(fresh, b'\n');
        self.searched += found.unwrap_or(fresh.len());
        found.map(|_| self.searched)
    }

    #[inline(always)]
    pub(super) fn consume(&mut self, count: usize) {
        self.consumed += count;
        self.searched = self.searched.saturating_sub(count);
        if unlikely(self.consumed == self.storage.len()) {
            self.clear();
        }
    }

    #[inline(never)]
    fn clear(&mut self) {
        self.storage.clear();
        self.consumed = 0;
        if self.storage.capacity() > self.usual_size {
            keeping_errno(|| self.storage = Vec::new());
        }
    }

    /// Whether `count` more bytes would keep it within its usual size.
    pub(super) fn has_room_for(&self, count: usize) -> bool {
        self.bytes().len().saturating_add(count) <= self.usual_size
    }

    /// Adds all of `bytes`, or none.
    #[inline(always)]
    pub(super) fn append(&mut self, bytes: &[u8]) -> Result<()> {
        if unlikely(self.storage.spare_capacity_mut().len() < bytes.len()) {
            self.make_room(bytes.len(), self.bytes().len() + bytes.len())?;
        }
        self.storage.extend_from_slice(bytes);
        Ok(())
    }

    /// Room for at least one more byte, on the way to holding `goal`, which is more than it holds.
    /// It only doubles, so a peer that announces a huge message must send it to use up memory.
    pub(super) fn room(&mut self, goal: usize) -> Result<&mut [MaybeUninit<u8>]> {
        self.make_room(1, goal.min(2 * self.bytes().len()))?;
        Ok(self.storage.spare_capacity_mut())
    }

    /// # Safety
    /// The first `count` bytes of the last `room` have been written, and nothing has changed since.
    pub(super) unsafe fn commit(&mut self, count: usize) {
        // SAFETY: the caller's contract.
        unsafe { self.storage.set_len(self.storage.len() + count) }
    }

    /// Makes room for `count` more bytes. If it has to grow for that, it grows to hold `size` in
    /// all.
    #[inline(never)]
    fn make_room(&mut self, count: usize, size: usize) -> Result<()> {
        let held = self.bytes().len();
        if held <= FEW_BYTES || self.consumed >= held / LEAST_GAIN {
            self.storage.drain(..self.consumed);
            self.consumed = 0;
        }
        if self.storage.spare_capacity_mut().len() >= count {
            return Ok(());
        }
        // With this much to spare, a move will be worth its cost before the room runs out again.
        let spare = if self.consumed > 0 { held / LEAST_GAIN } else { 0 };
        let more = (size.max(self.usual_size) - held).saturating_add(spare);
        Ok(keeping_errno(|| self.storage.try_reserve_exact(more))?)
    }
}
