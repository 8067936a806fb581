//! Futexes. Those that inherit priorities are not simulated.

use core::ffi::c_int;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::SeqCst;

use libc::{FUTEX_CLOCK_REALTIME, FUTEX_PRIVATE_FLAG, timespec};

use crate::hook::times::limit_of;
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{ANY, Process, Purpose, Until, readable};
use crate::sim::model::fail_if;

/// # Safety
/// The address is null or that of a word which lasts as long as the result is used.
unsafe fn word_at<'a>(address: *mut u32) -> Result<&'a AtomicU32> {
    fail_if(!address.is_aligned(), libc::EINVAL)?;
    // SAFETY: the caller's contract.
    unsafe { readable(address.cast::<AtomicU32>(), 1) }.map(|words| &words[0])
}

/// Changes the word as `FUTEX_WAKE_OP` is asked to, and tells whether its old value passes the test.
fn operate(word: &AtomicU32, code: u32) -> Result<bool> {
    let twelve_bits = |shift: u32| ((code << (20 - shift)) as i32) >> 20;
    let (argument, wanted) = (twelve_bits(12) as u32, twelve_bits(0));
    let argument = if code >> 31 != 0 { 1 << (argument % 32) } else { argument };
    let old = match (code >> 28 & 7) as c_int {
        libc::FUTEX_OP_SET => word.swap(argument, SeqCst),
        libc::FUTEX_OP_ADD => word.fetch_add(argument, SeqCst),
        libc::FUTEX_OP_OR => word.fetch_or(argument, SeqCst),
        libc::FUTEX_OP_ANDN => word.fetch_and(!argument, SeqCst),
        libc::FUTEX_OP_XOR => word.fetch_xor(argument, SeqCst),
        _ => return Err(Errno::NOSYS),
    } as i32;
    let tests =
        [old == wanted, old != wanted, old < wanted, old <= wanted, old > wanted, old >= wanted];
    tests.get((code >> 24 & 15) as usize).copied().ok_or(Errno::NOSYS)
}

impl Process {
    /// `time` is a second count for the operations that take two words.
    ///
    /// # Safety
    /// As for the system call.
    pub unsafe fn futex(
        &self,
        (address, operation, value): (*mut u32, c_int, u32),
        time: *const timespec,
        (other, bits): (*mut u32, u32),
    ) -> Result<usize> {
        let command = operation & !(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME);
        let has_bits = matches!(command, libc::FUTEX_WAIT_BITSET | libc::FUTEX_WAKE_BITSET);
        let mask = if has_bits { bits } else { ANY };
        fail_if(mask == 0 || !address.is_aligned(), libc::EINVAL)?;
        // Linux wakes one waiter even if it is asked for none.
        let count = |value: usize| (value as c_int).max(1) as usize;
        let wake = |at: *mut u32, most| self.host.world.wake_at(at.addr(), most, mask);
        self.synchronise();
        // SAFETY: the caller's contract.
        let woken = unsafe {
            match command {
                libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET => {
                    let until = match (has_bits, operation & FUTEX_CLOCK_REALTIME) {
                        (false, _) => Until::Monotonic(self.deadline(limit_of(time)?)),
                        (true, 0) => Until::Monotonic(limit_of(time)?),
                        (true, _) => Until::Calendar(limit_of(time)?),
                    };
                    fail_if(word_at(address)?.load(SeqCst) != value, libc::EAGAIN)?;
                    return self.wait_on_futex(address.addr(), mask, until).map(|()| 0);
                }
                libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET => wake(address, count(value as usize)),
                // A waiter is not moved to the other futex, but woken, which it must allow for.
                libc::FUTEX_REQUEUE | libc::FUTEX_CMP_REQUEUE => {
                    let (woken, moved) = (value as c_int, time.addr() as c_int);
                    fail_if(woken < 0 || moved < 0, libc::EINVAL)?;
                    let must_match = command == libc::FUTEX_CMP_REQUEUE;
                    fail_if(must_match && word_at(address)?.load(SeqCst) != bits, libc::EAGAIN)?;
                    wake(address, woken as usize + moved as usize)
                }
                libc::FUTEX_WAKE_OP => {
                    let passes = operate(word_at(other)?, bits)?;
                    let first = wake(address, count(value as usize));
                    first + if passes { wake(other, count(time.addr())) } else { 0 }
                }
                _ => return Err(self.refuse("this operation of futex")),
            }
        };
        self.synchronise();
        Ok(woken)
    }

    /// As with xco-hook, a fiber's cancel or pushed deadline gives `EINTR`.
    fn wait_on_futex(&self, address: usize, mask: u32, until: Until) -> Result<()> {
        match self.wait_at("futex", (address, Purpose::Futex(mask)), until) {
            Err(Errno::TIMEDOUT) if self.host.reading_for(until) < until.time() => Err(Errno::INTR),
            Err(Errno::CANCELED) => Err(Errno::INTR),
            result => result,
        }
    }
}
