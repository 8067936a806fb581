//! Latches
//!
//! A latch fires once and then stays ready, with the value it was set to as its payload. To use
//! it again, initialise it again.

use core::cell::Cell;
use core::mem::MaybeUninit;

use crate::ptr::{Out, Ptr, store};
use crate::wait::{Event, EventVtable, WaitList, Waiter};

/// Wait on `&latch.base`.
#[repr(C)]
pub struct Latch {
    pub base: Event,
    pub set: Cell<bool>,
    /// The payload, once set.
    pub value: Cell<usize>,
    pub waiters: WaitList,
}

#[unsafe(no_mangle)]
pub static xco__latch_vt: EventVtable = EventVtable::of(poll, unpark);

extern "C" fn poll(
    latch: Ptr<Latch>,
    out: Option<Out<usize>>,
    waiter: Option<Ptr<Waiter>>,
) -> bool {
    if !latch.set.get() {
        latch.waiters.park(waiter);
        return false;
    }
    store(out, latch.value.get());
    true
}

extern "C" fn unpark(latch: Ptr<Latch>, waiter: Ptr<Waiter>) {
    latch.waiters.unpark(waiter);
}

impl Latch {
    pub(crate) fn new() -> Self {
        // Zeroed as a whole: around the padding, the compiler would build it on the stack and copy.
        let mut latch = MaybeUninit::<Self>::zeroed();
        // SAFETY: zero is an unset latch with no waiters, once it has its vtable.
        unsafe {
            (&raw mut (*latch.as_mut_ptr()).base).write(Event::new(&xco__latch_vt));
            latch.assume_init()
        }
    }
}

impl Ptr<Latch> {
    #[cfg_attr(standalone, inline(never))]
    pub(crate) fn set(self, value: usize) {
        if !self.set.replace(true) {
            self.value.set(value);
            let round = self.waiters.take();
            round.fire(value);
        }
    }
}

/// Makes `latch` unset, with no waiters.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_latch_init(latch: Out<Latch>) {
    latch.write(Latch::new());
}

/// Sets the latch and fires every waiter with `value`. Does nothing if it is already set. A
/// callback may free the latch, once nobody will poll it or unpark from it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_latch_set(latch: Ptr<Latch>, value: usize) {
    latch.set(value);
}
