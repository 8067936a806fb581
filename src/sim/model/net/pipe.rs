//! Pipes.

use core::cell::{Cell, RefCell};
use core::ffi::{c_int, c_short};
use std::collections::VecDeque;
use std::rc::Rc;

use libc::{PIPE_BUF, POLLERR, POLLHUP, POLLIN, POLLOUT};

use super::{copy_front, when};
use crate::sched::sys::{Errno, Result};
use crate::sim::model::{File, Signal};

const CAPACITY: usize = 64 << 10;

#[derive(Default)]
struct Pipe {
    bytes: RefCell<VecDeque<u8>>,
    for_reader: Signal,
    for_writer: Signal,
}

struct PipeEnd {
    pipe: Rc<Pipe>,
    flags: Cell<c_int>,
}

/// The end for reading, and the end for writing.
pub fn pipe() -> [Rc<dyn File>; 2] {
    let pipe = Rc::new(Pipe::default());
    [libc::O_RDONLY, libc::O_WRONLY]
        .map(|mode| Rc::new(PipeEnd { pipe: pipe.clone(), flags: Cell::new(mode) }) as Rc<dyn File>)
}

impl PipeEnd {
    fn is_for_reading(&self) -> bool {
        self.flags.get() & libc::O_ACCMODE == libc::O_RDONLY
    }

    /// Whether the other end has been closed.
    fn is_alone(&self) -> bool {
        Rc::strong_count(&self.pipe) == 1
    }

    fn length(&self) -> usize {
        self.pipe.bytes.borrow().len()
    }
}

impl File for PipeEnd {
    fn read(&self, into: &mut [u8]) -> Result<usize> {
        let count = into.len().min(self.length());
        if !self.is_for_reading() {
            return Err(Errno(libc::EBADF));
        } else if count == 0 {
            return if into.is_empty() || self.is_alone() {
                Ok(0)
            } else {
                Err(Errno(libc::EAGAIN))
            };
        }
        copy_front(&self.pipe.bytes.borrow(), &mut into[..count]);
        self.pipe.bytes.borrow_mut().drain(..count);
        self.pipe.for_writer.notify();
        Ok(count)
    }

    fn write(&self, from: &[u8]) -> Result<usize> {
        let count = from.len().min(CAPACITY - self.length());
        match count {
            _ if self.is_for_reading() => return Err(Errno(libc::EBADF)),
            _ if from.is_empty() => return Ok(0),
            _ if self.is_alone() => return Err(Errno(libc::EPIPE)),
            // POSIX promises that a small write is never split.
            _ if count < from.len() && from.len() <= PIPE_BUF => return Err(Errno(libc::EAGAIN)),
            0 => return Err(Errno(libc::EAGAIN)),
            _ => {}
        }
        self.pipe.bytes.borrow_mut().extend(&from[..count]);
        self.pipe.for_reader.notify();
        Ok(count)
    }

    fn kind(&self) -> libc::mode_t {
        libc::S_IFIFO
    }

    fn flags(&self) -> &Cell<c_int> {
        &self.flags
    }

    fn ready(&self) -> c_short {
        if self.is_for_reading() {
            when(self.length() > 0, POLLIN) | when(self.is_alone(), POLLHUP)
        } else {
            when(self.length() + PIPE_BUF <= CAPACITY, POLLOUT) | when(self.is_alone(), POLLERR)
        }
    }

    fn signal(&self) -> Option<&Signal> {
        Some(if self.is_for_reading() { &self.pipe.for_reader } else { &self.pipe.for_writer })
    }

    fn unread(&self) -> Result<usize> {
        Ok(self.length())
    }
}

impl Drop for PipeEnd {
    fn drop(&mut self) {
        self.pipe.for_reader.notify();
        self.pipe.for_writer.notify();
    }
}
