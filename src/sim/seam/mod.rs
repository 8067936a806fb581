//! Where the simulator and the scheduler meet. The scheduler uses nothing else of the simulator,
//! and the simulator reaches fibers, stacks and schedulers only through here and the driver.

mod fibers;
mod schedulers;
mod stacks;

use core::cell::{Cell, RefCell};
use core::ffi::{c_int, c_void};
use core::sync::atomic::AtomicU32;
use std::rc::{Rc, Weak};

pub(crate) use self::fibers::next_turn;
pub(super) use self::fibers::*;
pub(super) use self::schedulers::*;
pub(crate) use self::schedulers::{new_scheduler, run_scheduler};
pub(super) use self::stacks::ThreadStack;
pub(crate) use self::stacks::spare_stacks;
use super::define::is_real;
use super::descriptors::FIRST;
pub(crate) use super::driver::Simulated;
use super::net::Signals;
use super::posix::create_pthread;
pub(crate) use super::process::outside;
pub(crate) use super::system::system;
pub(crate) use super::timeline::clock as timeline_clock;
use super::{Errno, Process, Result, current};
use crate::sched::driver::Kind;
use crate::sched::driver::descriptor::register;

#[inline(always)]
pub(crate) fn is_active() -> bool {
    current().is_some()
}

/// `ENOSYS` in a simulation, for what the scheduler cannot do there.
pub(crate) fn refuse(what: &'static str) -> Result<()> {
    current().map_or(Ok(()), |process| Err(process.refuse(what)))
}

/// Starts a thread of the scheduler's own as a simulated pthread. `None` outside a simulation.
///
/// # Safety
/// `body` may be called with `argument`.
pub(crate) unsafe fn start_thread(
    body: extern "C" fn(*mut c_void) -> *mut c_void,
    argument: *mut c_void,
) -> Option<Result<libc::pthread_t>> {
    let (process, mut id) = (current()?, 0);
    // SAFETY: the caller's contract.
    Some(
        unsafe { create_pthread(process, &mut id, core::ptr::null(), body, argument) }.map(|()| id),
    )
}

/// Lets other simulated threads run, where a real one would spin. False outside a simulation.
pub(crate) fn give_way() -> bool {
    current().inspect(|process| process.yield_now()).is_some()
}

/// Writes part of a dump to a simulated descriptor, which must have room. `None` for a real one.
pub(crate) fn write_at_once(fd: c_int, bytes: &[u8]) -> Option<Result<()>> {
    // Symbols are read `outside`, so there may be no current process.
    let thread = super::world::active().filter(|_| !is_real(fd))?.running.get()?;
    let file = thread.process.descriptors.get(fd);
    let count = file.and_then(|file| file.write(bytes));
    Some(count.and_then(|count| if count == bytes.len() { Ok(()) } else { Err(Errno::AGAIN) }))
}

/// Where a descriptor lies in a scheduler's tables. The first simulated numbers change places with
/// low ones, so that a host with a few descriptors has small tables. Twice is the identity.
#[inline(always)]
pub(crate) fn table_index(fd: c_int) -> c_int {
    const SHIFT: c_int = FIRST - 3;
    match fd {
        3..FIRST => fd + SHIFT,
        FIRST.. if fd < FIRST + SHIFT => fd - SHIFT,
        _ => fd,
    }
}

const TAGS_PER_BLOCK: usize = 32;

/// What the scheduler would keep in globals, for one process.
#[derive(Default)]
pub(super) struct Globals {
    /// A tag is handed out by reference, so each block stays where it is.
    #[allow(clippy::vec_box)]
    tags: RefCell<Vec<Box<[AtomicU32; TAGS_PER_BLOCK]>>>,
    subscribers: RefCell<Vec<Weak<Signals>>>,
    /// To the scheduler, all of a process's threads are one.
    pub thread_number: Cell<usize>,
}

/// The current process's tag for a descriptor number, or `None` outside a simulation.
#[inline]
pub(crate) fn tag_of(fd: c_int) -> Option<Option<&'static AtomicU32>> {
    let process = current()?;
    let (index, mut blocks) = (table_index(fd) as usize, process.globals.tags.borrow_mut());
    if index / TAGS_PER_BLOCK >= blocks.len() {
        crate::hint::rarely();
        if process.descriptors.serial(fd).is_err() {
            return Some(None);
        }
        blocks.resize_with(index / TAGS_PER_BLOCK + 1, Default::default);
    }
    let tag = &raw const blocks[index / TAGS_PER_BLOCK][index % TAGS_PER_BLOCK];
    // SAFETY: the block lasts as long as the process.
    Some(unsafe { tag.as_ref() })
}

/// `xco_io_catch_signals` in a simulation, where only `raise` and `kill` send any. `None`
/// elsewhere.
pub(crate) fn catch_signals(set: u64) -> Option<Result<c_int>> {
    let (process, signals) = (current()?, Rc::new(Signals::new(set)));
    if set & (1 << (libc::SIGKILL - 1) | 1 << (libc::SIGSTOP - 1)) != 0 {
        return Some(Err(Errno::INVAL));
    }
    process.globals.subscribers.borrow_mut().push(Rc::downgrade(&signals));
    let fd = process.install(signals, libc::O_NONBLOCK | libc::O_CLOEXEC);
    Some(fd.map(|fd| register(fd, Kind::Signals)))
}

/// False if the process does not catch the signal.
pub(super) fn deliver_signal(process: &Process, number: c_int) -> bool {
    let mut subscribers = process.globals.subscribers.borrow_mut();
    subscribers.retain(|signals| signals.strong_count() > 0);
    subscribers.iter().filter_map(Weak::upgrade).filter(|signals| signals.offer(number)).count() > 0
}
