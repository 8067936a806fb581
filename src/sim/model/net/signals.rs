//! The descriptor of `xco_io_catch_signals`. Each byte that is read from it is a signal's number.

use core::cell::{Cell, RefCell};
use core::ffi::{c_int, c_short};
use std::collections::VecDeque;

use super::when;
use crate::sched::sys::{Errno, Result};
use crate::sim::model::{File, Signal};

/// With more than this many waiting, a signal that is among them is merged.
const MOST_REPEATS: usize = 64;

#[derive(Default)]
pub struct Signals {
    /// Bit 0 stands for signal 1.
    set: u64,
    pending: RefCell<VecDeque<u8>>,
    flags: Cell<c_int>,
    signal: Signal,
}

impl Signals {
    pub fn new(set: u64) -> Self {
        Self { set, ..Self::default() }
    }

    /// False if the signal is not in its set.
    pub fn offer(&self, number: c_int) -> bool {
        let is_wanted = (1..=64).contains(&number) && self.set >> (number - 1) & 1 != 0;
        let mut pending = self.pending.borrow_mut();
        if is_wanted && (pending.len() < MOST_REPEATS || !pending.contains(&(number as u8))) {
            pending.push_back(number as u8);
            self.signal.notify();
        }
        is_wanted
    }
}

impl File for Signals {
    fn read(&self, into: &mut [u8]) -> Result<usize> {
        let Some(first) = into.first_mut() else { return Ok(0) };
        *first = self.pending.borrow_mut().pop_front().ok_or(Errno::AGAIN)?;
        Ok(1)
    }

    fn write(&self, _: &[u8]) -> Result<usize> {
        Err(Errno::BADF)
    }

    fn kind(&self) -> libc::mode_t {
        libc::S_IFIFO
    }

    fn flags(&self) -> &Cell<c_int> {
        &self.flags
    }

    fn ready(&self) -> c_short {
        when(!self.pending.borrow().is_empty(), libc::POLLIN)
    }

    fn signal(&self) -> Option<&Signal> {
        Some(&self.signal)
    }
}
