//! A program's standard input, which is empty, and its output, whose lines are events of its host.

use core::cell::{Cell, RefCell};
use core::ffi::c_int;
use std::rc::Rc;

use crate::sched::sys::Result;
use crate::sim::kernel::{Host, Process};
use crate::sim::model::File;

/// A longer line is broken.
const LONGEST_LINE: usize = 1024;

pub struct Console {
    host: Rc<Host>,
    /// What has been written since the last end of a line.
    line: RefCell<Vec<u8>>,
    flags: Cell<c_int>,
}

impl Console {
    pub fn open_standard(process: &Process) -> Result<()> {
        (0..3).try_for_each(|_| {
            let (host, flags) = (process.host.clone(), Cell::new(libc::O_RDWR));
            process.install(Rc::new(Self { host, line: RefCell::default(), flags }), 0).map(drop)
        })
    }

    /// It has the device number of a terminal and is none. So libc flushes each line, and programs
    /// use no colours.
    pub fn describe(mut status: libc::stat) -> libc::stat {
        const PSEUDO_TERMINALS: u32 = 136;
        status.st_rdev = libc::makedev(PSEUDO_TERMINALS, 0);
        status
    }

    pub fn flush(&self) {
        let line = self.line.take();
        if !line.is_empty() {
            self.host.note_output(line.strip_suffix(b"\n").unwrap_or(&line));
        }
    }
}

impl File for Console {
    fn read(&self, _: &mut [u8]) -> Result<usize> {
        Ok(0)
    }

    fn write(&self, from: &[u8]) -> Result<usize> {
        for piece in
            from.split_inclusive(|&byte| byte == b'\n').flat_map(|it| it.chunks(LONGEST_LINE))
        {
            self.line.borrow_mut().extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.line.borrow().len() >= LONGEST_LINE {
                self.flush();
            }
        }
        Ok(from.len())
    }

    fn kind(&self) -> libc::mode_t {
        libc::S_IFCHR
    }

    fn flags(&self) -> &Cell<c_int> {
        &self.flags
    }

    /// Its lines are events already.
    fn is_real(&self) -> bool {
        true
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.flush();
    }
}
