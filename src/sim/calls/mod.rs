//! The functions of `xco_sim.h`, and exploring and reports behind them.

mod chaos;
mod copy_out;
mod crash;
mod death;
mod disks;
mod environment;
mod escapes;
mod explore;
mod faults;
mod hosts;
mod programs;
mod report;
mod run;
mod scoreboard;

use crate::sched::sys::ToC;
use core::ffi::{c_char, c_int};
use std::rc::Rc;

use super::kernel::{Host, Process, Simulation, bytes_of, with_process, with_simulation};
use crate::sched::sys::{Errno, Result};

/// Makes a call that changes the world. It must not wait while it owns a host.
fn changing(call: impl FnOnce(&Simulation, &Process) -> Result<()>) -> c_int {
    let call = |process: &Process| {
        with_simulation(|it| process.check_alive().and_then(|()| call(it, process)))
    };
    with_process(call).flatten().unwrap_or(Err(Errno::PERM)).to_c()
}

impl Simulation {
    /// The host with this name, or `None` for NULL.
    ///
    /// # Safety
    /// `name` is NULL or a C string.
    unsafe fn host_or_all(&self, name: *const c_char) -> Result<Option<Rc<Host>>> {
        // SAFETY: the caller's contract.
        unsafe { bytes_of(name) }.ok().map(|name| self.host(name)).transpose()
    }

    /// # Safety
    /// `name` is NULL or a C string.
    unsafe fn named_host(&self, name: *const c_char) -> Result<Rc<Host>> {
        // SAFETY: the caller's contract.
        unsafe { self.host_or_all(name) }?.ok_or(Errno::INVAL)
    }
}
