//! The three standard descriptors of a child that is about to start.

use core::ffi::c_int;

use super::options::IoProcessOptions;
use crate::sched::driver::descriptor::{Kind, register};
use crate::sched::scheduler::disown;
use crate::sched::sys::child::{Source, is_inherited, make_blocking};
use crate::sched::sys::io::copy_above_standard;
use crate::sched::sys::{Errno, Owned, Result, native};

const INPUT: usize = 0;
const OUTPUT: usize = 1;
const ERRORS: usize = 2;

/// Dropping it closes all that it has opened.
pub(super) struct Stdio {
    pub(super) sources: [Source; 3],
    /// What was opened only for the child to copy.
    childs: [Option<Owned>; 3],
    /// The parent's ends of the pipes.
    parents: [Option<Owned>; 3],
}

fn pipe_slots(options: &IoProcessOptions) -> [*mut c_int; 3] {
    [options.input, options.output, options.errors]
}

impl Stdio {
    /// # Safety
    /// `options.stdio` is null, or points to three descriptors.
    pub(super) unsafe fn prepare(options: &IoProcessOptions) -> Result<Self> {
        let slots = pipe_slots(options);
        if !slots[INPUT].is_null() && slots[OUTPUT..].contains(&slots[INPUT]) {
            return Err(Errno::INVAL);
        }
        // SAFETY: the caller's contract.
        let given = unsafe { options.stdio.cast::<[c_int; 3]>().as_ref().copied() };
        let mut stdio = Self {
            sources: [Source::Null; 3],
            childs: Default::default(),
            parents: Default::default(),
        };

        // The program's descriptors are looked at before anything is opened. A new one could get
        // the number of one that is closed, and pass for it.
        for index in (INPUT..=ERRORS).filter(|&index| slots[index].is_null()) {
            stdio.sources[index] = match given.map(|given| given[index]) {
                None if is_inherited(index as c_int)? => Source::Inherited,
                None | Some(-1) => Source::Null,
                Some(fd) => {
                    // One of ours becomes blocking, as the child expects. The flags of any other
                    // may be shared with processes that rely on them.
                    disown(fd)?;
                    Source::Copy(fd)
                }
            };
        }
        for (index, slot) in slots.into_iter().enumerate() {
            if index == ERRORS && !slot.is_null() && slot == slots[OUTPUT] {
                stdio.sources[ERRORS] = stdio.sources[OUTPUT];
            } else if !slot.is_null() {
                stdio.open_pipe(index)?;
            }
            // The child's 0, 1 and 2 are replaced in turn, so none of them can be a source.
            if let Source::Copy(fd @ 0..=2) = stdio.sources[index] {
                stdio.give(index, copy_above_standard(fd)?);
            }
        }
        Ok(stdio)
    }

    fn open_pipe(&mut self, index: usize) -> Result<()> {
        let [reader, writer] = native::pipe()?;
        let (childs, parents) = if index == INPUT { (reader, writer) } else { (writer, reader) };
        make_blocking(childs.0)?;
        self.give(index, childs);
        self.parents[index] = Some(parents);
        Ok(())
    }

    fn give(&mut self, index: usize, fd: Owned) {
        self.sources[index] = Source::Copy(fd.0);
        self.childs[index] = Some(fd);
    }

    /// Gives the program its ends of the pipes.
    ///
    /// # Safety
    /// The options are those of `prepare`, and their places for pipes are writable.
    pub(super) unsafe fn hand_over(self, options: &IoProcessOptions) {
        for (end, slot) in self.parents.into_iter().zip(pipe_slots(options)) {
            if let Some(end) = end {
                // SAFETY: the caller's contract.
                unsafe { slot.write(register(end.release(), Kind::Stream)) }
            }
        }
    }
}
