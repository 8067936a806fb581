//! A position in the caller's buffers, for a call that takes several system calls to finish.

use core::ffi::{c_int, c_void};
use core::slice;

use libc::iovec;

pub(super) fn one(buffer: *const c_void, length: usize) -> iovec {
    iovec { iov_base: buffer.cast_mut(), iov_len: length }
}

#[derive(Clone)]
pub(super) struct Buffers<'a> {
    /// Those that are not finished. The first is not empty.
    rest: &'a [iovec],
    /// How much of the first is finished.
    offset: usize,
    done: usize,
    /// Room for the window when that is only a piece of a buffer.
    piece: iovec,
}

impl<'a> Buffers<'a> {
    pub(super) fn new(parts: &'a [iovec]) -> Self {
        let mut buffers =
            Self { rest: parts, offset: 0, done: 0, piece: one(core::ptr::null(), 0) };
        buffers.advance(0);
        buffers
    }

    /// `None` if the kernel would refuse the array, or there are no bytes to move. The real call
    /// then does not block.
    ///
    /// # Safety
    /// `parts` is null, or has `count` entries that outlive the result.
    pub(super) unsafe fn from_c(parts: *const iovec, count: c_int) -> Option<Self> {
        if parts.is_null() || !(1..=libc::UIO_MAXIOV).contains(&count) {
            return None;
        }
        // SAFETY: the caller's contract.
        let buffers = Self::new(unsafe { slice::from_raw_parts(parts, count as usize) });
        let is_valid = buffers.rest.iter().all(|part| isize::try_from(part.iov_len).is_ok());
        (is_valid && !buffers.is_finished()).then_some(buffers)
    }

    pub(super) fn is_finished(&self) -> bool {
        self.rest.is_empty()
    }

    /// The buffers that are not finished, the first of them whole.
    pub(super) fn unfinished(&self) -> &'a [iovec] {
        self.rest
    }

    /// How many bytes have been moved.
    pub(super) fn done(&self) -> isize {
        self.done as isize
    }

    pub(super) fn advance(&mut self, count: isize) {
        self.done += count as usize;
        self.offset += count as usize;
        while let Some((first, others)) = self.rest.split_first()
            && self.offset >= first.iov_len
        {
            self.offset -= first.iov_len;
            self.rest = others;
        }
    }

    /// What to give the next system call: as much of the rest as needs no copy of the array, and at
    /// most `limit` bytes. There must be some left.
    pub(super) fn window(&mut self, limit: usize) -> &[iovec] {
        if self.offset == 0 && length_of(self.rest) <= limit {
            return self.rest;
        }
        let first = self.rest[0];
        let start = first.iov_base.wrapping_byte_add(self.offset);
        self.piece = one(start, limit.min(first.iov_len - self.offset));
        slice::from_ref(&self.piece)
    }
}

pub(super) fn length_of(parts: &[iovec]) -> usize {
    parts.iter().fold(0, |total, part| part.iov_len.saturating_add(total))
}
