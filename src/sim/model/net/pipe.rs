//! Pipes. As on Linux, one holds a number of pages, which small writes need not fill.

use core::cell::{Cell, RefCell};
use core::ffi::{c_int, c_short};
use core::ops::Range;
use std::collections::VecDeque;
use std::rc::Rc;

use libc::{POLLERR, POLLHUP, POLLIN, POLLOUT};

use super::{READABLE, WRITABLE, copy_front, when};
use crate::sched::sys::{Errno, Result};
use crate::sim::model::{File, Signal, fail_if};

const PAGE: usize = libc::PIPE_BUF;
const DEFAULT_PAGES: usize = 16;
/// What /proc/sys/fs/pipe-max-size allows.
const LARGEST: usize = 1 << 20;

#[derive(Default)]
struct Pipe {
    bytes: RefCell<VecDeque<u8>>,
    /// The part of each page that has yet to be read.
    pages: RefCell<VecDeque<Range<usize>>>,
    most_pages: Cell<usize>,
    for_reader: Signal,
    for_writer: Signal,
}

struct PipeEnd {
    pipe: Rc<Pipe>,
    flags: Cell<c_int>,
}

/// The end for reading, and the end for writing.
pub fn pipe() -> [Rc<dyn File>; 2] {
    let pipe = Rc::new(Pipe { most_pages: Cell::new(DEFAULT_PAGES), ..Pipe::default() });
    [libc::O_RDONLY, libc::O_WRONLY]
        .map(|mode| Rc::new(PipeEnd { pipe: pipe.clone(), flags: Cell::new(mode) }) as Rc<dyn File>)
}

impl Pipe {
    fn is_full(&self) -> bool {
        self.pages.borrow().len() >= self.most_pages.get()
    }

    /// Finds room for up to `length` bytes, and returns for how many. What does not fill a page
    /// goes into the last one if it fits there whole, so a write of up to `PIPE_BUF` is never
    /// split.
    fn reserve(&self, length: usize) -> usize {
        let (mut pages, mut count) = (self.pages.borrow_mut(), 0);
        if let Some(last) = pages.back_mut().filter(|last| last.end + length % PAGE <= PAGE) {
            count = length % PAGE;
            last.end += count;
        }
        while count < length && pages.len() < self.most_pages.get() {
            let part = PAGE.min(length - count);
            pages.push_back(0..part);
            count += part;
        }
        count
    }

    fn discard(&self, mut count: usize) {
        self.bytes.borrow_mut().drain(..count);
        let mut pages = self.pages.borrow_mut();
        while let Some(page) = pages.front().filter(|page| page.len() <= count) {
            count -= page.len();
            pages.pop_front();
        }
        pages.front_mut().into_iter().for_each(|page| page.start += count);
    }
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
        let was_full = self.pipe.is_full();
        self.pipe.discard(count);
        if was_full && !self.pipe.is_full() {
            self.pipe.for_writer.notify_of(WRITABLE);
        }
        Ok(count)
    }

    fn write(&self, from: &[u8]) -> Result<usize> {
        fail_if(self.is_for_reading(), libc::EBADF)?;
        if from.is_empty() {
            return Ok(0);
        }
        fail_if(self.is_alone(), libc::EPIPE)?;
        let count = self.pipe.reserve(from.len());
        fail_if(count == 0, libc::EAGAIN)?;
        self.pipe.bytes.borrow_mut().extend(&from[..count]);
        self.pipe.for_reader.notify_of(READABLE);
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
            when(!self.pipe.is_full(), POLLOUT) | when(self.is_alone(), POLLERR)
        }
    }

    fn signal(&self) -> Option<&Signal> {
        Some(if self.is_for_reading() { &self.pipe.for_reader } else { &self.pipe.for_writer })
    }

    fn unread(&self) -> Result<usize> {
        Ok(self.length())
    }

    fn pipe_size(&self, wanted: Option<usize>) -> Result<usize> {
        if let Some(size) = wanted {
            fail_if(size > 1 << 31, libc::EINVAL)?;
            fail_if(size > LARGEST, libc::EPERM)?;
            let pages = size.div_ceil(PAGE).next_power_of_two();
            fail_if(pages < self.pipe.pages.borrow().len(), libc::EBUSY)?;
            self.pipe.most_pages.set(pages);
            self.pipe.for_writer.notify();
        }
        Ok(self.pipe.most_pages.get() * PAGE)
    }
}

impl Drop for PipeEnd {
    fn drop(&mut self) {
        self.pipe.for_reader.notify();
        self.pipe.for_writer.notify();
    }
}
