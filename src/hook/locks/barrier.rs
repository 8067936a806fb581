//! Barriers. libc's has no way to arrive without blocking, so threads wait in the table too.

use core::ffi::{c_int, c_uint};

use libc::PTHREAD_BARRIER_SERIAL_THREAD;

use super::begin_waiting;
use crate::hook::errno;
use crate::hook::scheduler::{self, FOREVER, Subject, waiters};

/// The start of glibc's `pthread_barrier_t`.
#[repr(C)]
pub(crate) struct Barrier {
    /// libc counts every arrival there has been, and moves `round_start` up after each round. The
    /// hooks leave both alone, since the length of the line says how many have arrived.
    arrived: c_uint,
    round_start: c_uint,
    pub(crate) size: c_uint,
    is_shared: c_int,
}

hooks! {
    fn pthread_barrier_wait(barrier: *mut Barrier) -> c_int {
        always errno::keeping(|| match begin_waiting("pthread_barrier_wait") {
            call if (*barrier).is_shared == 0 => meet(call, barrier, (*barrier).size as usize),
            Some(call) => call.caller.on_own_thread(|| real::pthread_barrier_wait(barrier)),
            None => real::pthread_barrier_wait(barrier),
        })
    }
}

/// Nobody looks at the barrier once the round is complete, so anybody may then destroy it.
fn meet(call: Option<crate::hook::call::Call>, barrier: *mut Barrier, size: usize) -> c_int {
    let must_wait = |line: &waiters::Line| {
        let is_complete = line.length() >= size;
        line.release_oldest(if is_complete { size - 1 } else { 0 });
        !is_complete
    };
    let (subject, caller) = (Subject::new("barrier", barrier), call.map(|call| call.caller));
    let waited = scheduler::in_line(subject, caller, |place| {
        place.wait(must_wait, |place| place.sleep_regardless(FOREVER))
    });
    if waited.is_ok() { 0 } else { PTHREAD_BARRIER_SERIAL_THREAD }
}
