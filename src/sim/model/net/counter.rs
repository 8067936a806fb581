//! The descriptors of `eventfd`, with which libraries wake their own event loops.

use core::cell::Cell;
use core::ffi::{c_int, c_short};

use super::when;
use crate::sched::sys::{Errno, Result};
use crate::sim::model::{File, Signal};

const LARGEST: u64 = u64::MAX - 1;

pub struct Counter {
    value: Cell<u64>,
    /// Whether a read takes 1, and not the whole value.
    is_semaphore: bool,
    flags: Cell<c_int>,
    signal: Signal,
}

impl Counter {
    pub fn new(value: u64, is_semaphore: bool) -> Self {
        let flags = Cell::new(libc::O_RDWR);
        Self { value: Cell::new(value), is_semaphore, flags, signal: Signal::default() }
    }

    fn change_to(&self, value: u64, edge: c_short) -> Result<usize> {
        self.value.set(value);
        self.signal.notify_of(edge);
        Ok(size_of::<u64>())
    }
}

impl File for Counter {
    fn read(&self, into: &mut [u8]) -> Result<usize> {
        let into = into.first_chunk_mut().ok_or(Errno(libc::EINVAL))?;
        let taken = match self.value.get() {
            0 => return Err(Errno(libc::EAGAIN)),
            _ if self.is_semaphore => 1,
            all => all,
        };
        *into = taken.to_ne_bytes();
        self.change_to(self.value.get() - taken, libc::POLLOUT)
    }

    fn write(&self, from: &[u8]) -> Result<usize> {
        match from.first_chunk().copied().map(u64::from_ne_bytes) {
            None | Some(u64::MAX) => Err(Errno(libc::EINVAL)),
            Some(more) if more > LARGEST - self.value.get() => Err(Errno(libc::EAGAIN)),
            Some(more) => self.change_to(self.value.get() + more, libc::POLLIN),
        }
    }

    fn kind(&self) -> libc::mode_t {
        0
    }

    fn flags(&self) -> &Cell<c_int> {
        &self.flags
    }

    fn ready(&self) -> c_short {
        when(self.value.get() > 0, libc::POLLIN) | when(self.value.get() < LARGEST, libc::POLLOUT)
    }

    fn signal(&self) -> Option<&Signal> {
        Some(&self.signal)
    }
}
