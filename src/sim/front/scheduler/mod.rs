//! The simulator's side of `sched::seam`. The stand-in there, `real.rs`, says what each function
//! means.

mod driver;
mod perform;
mod system;

use core::cell::{Cell, RefCell};
use core::ffi::{CStr, c_int, c_void};
use core::sync::atomic::AtomicU32;

use crate::ptr::Ptr;
use crate::runtime::Waker;
use crate::sched::driver::descriptor::register;
use crate::sched::driver::{AnyDriver, Kind};
use crate::sched::scheduler::Sched;
use crate::sched::scheduler::options::SchedOptions;
use crate::sched::sys::guest::Steering;
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{
    self, FIRST, Process, Until, default_stack_size, is_real, with_process, with_simulation,
};

pub(crate) use self::driver::Simulated;
pub(crate) use self::system::system;
pub(crate) use super::posix::note_jump;
pub(crate) use crate::sim::kernel::{
    allocate_apart, free_apart, is_apart, is_inside as is_simulated, keeper_of_thread_state,
    outside, spare_stacks,
};

macro_rules! divert {
    ($name:ident $arguments:tt) => {
        if $crate::sched::seam::is_simulated() {
            return $crate::sim::front::posix::$name $arguments;
        }
    };
}
pub(crate) use divert;

pub fn new_scheduler(options: &SchedOptions) -> Option<Result<Ptr<Sched>>> {
    with_process(|process| {
        options.driver()?;
        let sched = Sched::with_driver(AnyDriver::Simulated(Simulated::new(process)), options)?;
        process.schedulers.add(sched);
        if let Some(recorder) = &process.host.world.recorder {
            field!(sched, observer).join(recorder.timeline(), process.host.index);
        }
        Ok(sched)
    })
}

/// A simulated fiber does that on a new thread, so that only the fiber is blocked meanwhile.
pub fn run_scheduler<R>(sched: Ptr<Sched>, run: impl FnOnce() -> Result<R>) -> Result<R> {
    let is_its_own = with_process(|process| process.schedulers.contains(sched));
    if !is_its_own.unwrap_or(!matches!(sched.reactor.driver, AnyDriver::Simulated(_))) {
        return Err(Errno::PERM);
    }
    if with_process(|process| process.caller().fiber()).flatten().is_none() {
        return run();
    }
    let (run, result) = (Cell::new(Some(run)), Cell::new(None));
    let body = || result.set(run.take().map(|run| run()));
    with_process(|process| process.run_on_new_thread("xco_sched_run", &body)).transpose()?;
    result.take().expect("the thread has run")
}

#[inline]
pub fn next_turn(candidates: &RefCell<Vec<Ptr<Waker>>>) -> Option<Ptr<Waker>> {
    with_process(|process| kernel::next_turn(process, candidates))?
}

pub fn has_stopped() -> bool {
    with_process(Process::is_dead) == Some(true)
}

pub fn refuse(what: &'static str) -> Result<()> {
    with_process(|process| process.refuse(what)).map_or(Ok(()), Err)
}

/// # Safety
/// `body` may be called with `argument`.
pub unsafe fn start_thread(
    body: extern "C" fn(*mut c_void) -> *mut c_void,
    argument: *mut c_void,
) -> Option<Result<::libc::pthread_t>> {
    // SAFETY: the caller's contract.
    let create =
        |it: &Process| unsafe { it.create_pthread((body, argument), default_stack_size(), false) };
    with_process(|process| create(process).map(|id| id as _))
}

pub fn join_thread(thread: ::libc::pthread_t) -> bool {
    with_process(|process| process.join_pthread(thread as c_int, Until::FOREVER)).is_some()
}

pub fn steer<'a>(name: impl FnOnce() -> &'a CStr, call: Steering) -> Option<bool> {
    with_process(|process| process.host.steer(name().to_bytes(), call))
}

pub fn note_overflow() {
    with_simulation(|it| (it.world.settings.before_dying)(kernel::Death::Overflow));
}

pub fn give_way() -> bool {
    with_process(Process::yield_now).is_some()
}

pub fn write_at_once(fd: c_int, bytes: &[u8]) -> Option<Result<()>> {
    // Symbols are read `outside`, so there may be no current process.
    let process =
        with_simulation(|it| it.world.thread()?.process.upgrade())?.filter(|_| !is_real(fd))?;
    let count = process.descriptors.get(fd).and_then(|file| file.write(bytes));
    Some(count.and_then(|count| if count == bytes.len() { Ok(()) } else { Err(Errno::AGAIN) }))
}

#[inline]
pub fn timeline_clock() -> Option<u64> {
    with_simulation(|it| Some(it.world.recorder.as_ref()?.read_clock(it.world.now())))?
}

/// The first simulated numbers change places with low ones, so that a host with a few descriptors
/// has small tables.
#[inline(always)]
pub fn table_index(fd: c_int) -> c_int {
    const SHIFT: c_int = FIRST - 3;
    match fd {
        3..FIRST => fd + SHIFT,
        FIRST.. if fd < FIRST + SHIFT => fd - SHIFT,
        _ => fd,
    }
}

#[inline(always)]
pub fn with_tag<R>(fd: c_int, action: impl FnOnce(&AtomicU32) -> R) -> Option<Option<R>> {
    #[cold]
    fn make_room(process: &Process, fd: c_int, index: usize) -> Option<()> {
        process.descriptors.serial(fd).ok()?;
        let length = (index + 1).next_multiple_of(32);
        process.schedulers.tags.borrow_mut().resize_with(length, Default::default);
        Some(())
    }
    with_process(|process| {
        let (index, tags) = (table_index(fd) as usize, &process.schedulers.tags);
        if index >= tags.borrow().len() {
            make_room(process, fd, index)?;
        }
        tags.borrow().get(index).map(action)
    })
}

pub fn catch_signals(set: u64) -> Option<Result<c_int>> {
    with_process(|process| Ok(register(process.catch_signals(set)?, Kind::Signals)))
}
