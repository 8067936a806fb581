//! Futexes, which C++ futures and many libraries use through `syscall`. A fiber waits in the table,
//! and a wake goes there first and then to the kernel.

use core::ffi::{c_int, c_long};
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicU32, fence};

use libc::{FUTEX_CLOCK_REALTIME, FUTEX_PRIVATE_FLAG, timespec};

use super::{Until, begin_waiting};
use crate::hook::call::{Call, Pauses, Waited};
use crate::hook::descriptor::Unclaimed;
use crate::hook::errno::{Errno, Result};
use crate::hook::handlers::OnSignal;
use crate::hook::scheduler::{FOREVER, Subject, page_size, waiters};
use crate::hook::times::Time;
use crate::hook::{allocator, real};

const ANY: u32 = u32::MAX;
/// A wait that is not marked private asks after this long whether another process could end it.
const FIRST_LOOK: u64 = 1_000_000;
/// tcmalloc's locks sleep for less than this at a time.
const LONGEST_NAP: u64 = 50_000_000;
const MOST_NAPS: u8 = 32;

/// # Safety
/// The arguments are valid for the system call.
pub(in crate::hook) unsafe fn futex(arguments: [usize; 6]) -> c_long {
    let [address, operation, value, time, other, bits] = arguments;
    // SAFETY: the caller's contract.
    let kernel = |value: usize| unsafe {
        real::syscall(libc::SYS_futex, address, operation, value, time, other, bits)
    };
    let command = operation as c_int & !(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME);
    let has_bits = matches!(command, libc::FUTEX_WAIT_BITSET | libc::FUTEX_WAKE_BITSET);
    let bits = if has_bits { bits as u32 } else { ANY };
    if address == 0 || address % 4 != 0 || bits == 0 {
        return kernel(value);
    }
    // The kernel wakes one waiter even if it is asked for none.
    let count = |value: usize| (value as c_int).max(1) as usize;
    let after_kernel = |wakes: [(usize, usize); 2]| match kernel(value) {
        -1 => -1,
        woken => {
            woken + wakes.iter().map(|&(it, most)| wake(it, most, ANY) as c_long).sum::<c_long>()
        }
    };
    match command {
        libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET => {
            let wait = Wait { address, operation: operation as c_int, value: value as u32, bits };
            // SAFETY: the caller's contract.
            unsafe { wait.run(time as *const timespec) }.unwrap_or_else(|| kernel(value))
        }
        libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET => match wake(address, count(value), bits) {
            0 => kernel(value),
            woken if woken == count(value) => woken as c_long,
            woken => woken as c_long + kernel(count(value) - woken).max(0),
        },
        // A fiber is not moved to the other futex, but woken, which its caller must allow for.
        libc::FUTEX_REQUEUE | libc::FUTEX_CMP_REQUEUE => {
            after_kernel([(address, value as u32 as usize), (address, time as u32 as usize)])
        }
        libc::FUTEX_WAKE_OP => after_kernel([(address, count(value)), (other, count(time))]),
        _ => kernel(value),
    }
}

/// Returns how many fibers it has woken.
fn wake(address: usize, most: usize, bits: u32) -> usize {
    fence(SeqCst);
    if !waiters::may_have_waiters(address) {
        return 0;
    }
    let mut left = most;
    let choose = |tag: u32| {
        let is_chosen = (left > 0).then_some(tag & bits != 0)?;
        left -= usize::from(is_chosen);
        Some(is_chosen)
    };
    waiters::with_line_from_anywhere(address, |line| line.release(choose)).unwrap_or(0)
}

#[derive(Clone, Copy)]
struct Wait {
    address: usize,
    operation: c_int,
    value: u32,
    bits: u32,
}

impl Wait {
    /// `None` if the call is to block the thread.
    ///
    /// # Safety
    /// The word is readable, and so is the time unless it is null.
    unsafe fn run(self, time: *const timespec) -> Option<c_long> {
        let is_relative = self.operation & libc::FUTEX_WAIT_BITSET == libc::FUTEX_WAIT;
        let is_calendar = self.operation & FUTEX_CLOCK_REALTIME != 0;
        let clock = if is_calendar { libc::CLOCK_REALTIME } else { libc::CLOCK_MONOTONIC };
        // SAFETY: the caller's contract.
        unsafe {
            let timeout = time.as_ref().map_or(Some(FOREVER), Time::nanoseconds)?;
            let call = begin_waiting("futex").filter(|&call| !self.may_be_nap(call, timeout))?;
            let deadline = if is_relative {
                call.deadline(timeout)
            } else {
                Until { clock, time }.deadline(call).ok()?
            };
            Some(call.run(|call| self.in_line(call, deadline).map(|()| 0)))
        }
    }

    /// Whether an allocator that is linked into the program may be waiting for its lock. One wait
    /// in a long run of them is taken for something else, which may need another fiber to run.
    fn may_be_nap(self, call: Call, timeout: u64) -> bool {
        allocator::is_in_program() && timeout < LONGEST_NAP && {
            let (naps, is_in_same_turn) =
                (&call.caller.state().naps, call.caller.is_in_same_turn());
            naps.update(|count| if is_in_same_turn { count.wrapping_add(1) } else { 1 });
            naps.get() <= MOST_NAPS
        }
    }

    /// # Safety
    /// The word is readable.
    unsafe fn in_line(self, call: Call, deadline: u64) -> Result<()> {
        /// Ends the wait as if it had been woken.
        const WOKEN: Errno = Errno(0);
        // SAFETY: the caller's contract.
        let word = unsafe { AtomicU32::from_ptr(self.address as *mut u32) };
        let is_unchanged = || word.load(SeqCst) == self.value;
        let mut is_shared = (self.operation & FUTEX_PRIVATE_FLAG != 0).then_some(false);
        let mut pauses = Pauses::new(call);

        let sleep = |place: crate::ptr::Ptr<waiters::Place>| {
            let end = match is_shared {
                None => call.deadline(FIRST_LOOK).min(deadline),
                Some(true) => pauses.next_end(deadline),
                Some(false) => deadline,
            };
            match call.wait(end, OnSignal::for_deadline(deadline), |until| place.sleep(until)) {
                Ok(Waited::Ready) => Err(WOKEN),
                Ok(Waited::Expired) if end == deadline => Err(Errno::TIMEDOUT),
                Ok(Waited::Expired) => {
                    let is_shared = *is_shared.get_or_insert_with(|| may_be_shared(self.address));
                    if is_shared && !is_unchanged() { Err(WOKEN) } else { Ok(()) }
                }
                Err(Errno::CANCELED | Errno::TIMEDOUT) => Err(Errno::INTR),
                Err(error) => Err(error),
            }
        };
        let subject = Subject { tag: self.bits, ..Subject::new("futex", word) };
        match call.caller.in_line(subject, |place| place.wait(|_| is_unchanged(), sleep)) {
            Err(WOKEN) => Ok(()),
            result => result,
        }
    }
}

/// False if the address is in memory that no other process has.
fn may_be_shared(address: usize) -> bool {
    const IS_PRESENT: u64 = 1 << 63;
    const IS_FILE_OR_SHARED: u64 = 1 << 61;
    let mut entry = [0; 8];
    let map = Unclaimed::open(c"/proc/self/pagemap", libc::O_RDONLY);
    let _ = map.and_then(|map| map.read_at(&mut entry, address / page_size() * 8));
    u64::from_ne_bytes(entry) & (IS_PRESENT | IS_FILE_OR_SHARED) != IS_PRESENT
}
