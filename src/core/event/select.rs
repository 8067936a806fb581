//! Select and all-of
//!
//! A select is an event that fires when the first of its inputs does; an all-of, when the last
//! does. Wait on `&select.done.base`. The payload is the index of the input that ended the wait,
//! and `inputs[i].value` holds what input `i` delivered. Selects nest.

use core::cell::Cell;

use super::Latch;
use crate::ptr::{Link, Ptr, Size};
use crate::wait::{Event, Waiter};

/// Storage for one input. Only `value` is for the caller to read.
#[repr(C)]
pub struct SelectInput {
    pub w: Waiter,
    pub src: Ptr<Event>,
    /// NULL unless `w` is parked on `src`.
    pub parent: Link<SelectEvent>,
    /// The input's payload, once it has fired.
    pub value: Cell<usize>,
}

/// A select or an all-of.
#[repr(C)]
pub struct SelectEvent {
    pub done: Latch,
    pub inputs: *mut SelectInput,
    pub n: Size,
    /// How many more inputs must fire.
    pub remaining: Cell<Size>,
}

fn input_fired(input: Ptr<SelectInput>, value: usize) {
    if let Some(select) = input.parent.take() {
        select.accept(input, value);
    }
}

impl Ptr<SelectEvent> {
    /// # Safety
    /// The select is not in use. `inputs` and `sources` are arrays of `n`, and `inputs` lives as
    /// long as the select.
    unsafe fn init(
        self,
        inputs: *mut SelectInput,
        n: usize,
        sources: *const Ptr<Event>,
        needed: usize,
    ) {
        // SAFETY: the caller's contract.
        unsafe {
            self.write(SelectEvent { done: Latch::new(), inputs, n, remaining: Cell::new(needed) });
            for (index, input) in self.inputs().enumerate() {
                input.write(SelectInput {
                    w: Waiter::new(Some(callback!(SelectInput, w, input_fired))),
                    src: sources.add(index).read(),
                    parent: Cell::new(None),
                    value: Cell::new(0),
                });
            }
        }
    }

    fn inputs(self) -> impl Iterator<Item = Ptr<SelectInput>> {
        let inputs = self.inputs;
        // SAFETY: the contract of `init`.
        (0..self.n).map(move |index| unsafe { Ptr::from_raw(inputs.add(index)) })
    }

    /// Takes from or parks on each input in turn, until enough have fired.
    fn arm(self) {
        for input in self.inputs() {
            if self.remaining.get() == 0 {
                break;
            }
            input.parent.set(Some(self));
            if let Some(value) = input.src.take(Some(field!(input, w))) {
                input.parent.set(None);
                self.accept(input, value);
            }
        }
    }

    fn accept(self, input: Ptr<SelectInput>, value: usize) {
        input.value.set(value);
        let Some(remaining) = self.remaining.get().checked_sub(1) else { return };
        self.remaining.set(remaining);
        if remaining == 0 {
            self.disarm();
            let index = (input.as_raw().addr() - self.inputs.addr()) / size_of::<SelectInput>();
            field!(self, done).set(index);
        }
    }

    pub(crate) fn deinit(self) {
        if self.remaining.get() != 0 {
            self.disarm();
        }
    }

    /// Leaves alone the events of inputs that have fired: they may be gone.
    fn disarm(self) {
        for input in self.inputs() {
            if input.parent.take().is_some() {
                input.src.unpark(field!(input, w));
            }
        }
    }
}

/// Makes `select` wait for any one of the `n` events in `sources`, which may repeat. If some are
/// ready, the lowest index wins at once. Only the winner gives anything up: the others are
/// disarmed before `done` fires. With no inputs it never fires.
///
/// # Safety
/// `inputs` is storage for `n` records. It, the select and the events stay in place until the
/// select has fired or is deinitialised. The array `sources` is not kept.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_select_event_init(
    select: Ptr<SelectEvent>,
    inputs: *mut SelectInput,
    n: Size,
    sources: *const Ptr<Event>,
) {
    // SAFETY: the caller's contract.
    unsafe { select.init(inputs, n, sources, 1) };
    // Try them all before parking on any. A ready poll can run callbacks, and if one of those
    // fired an input that was already parked, there would be two winners.
    for input in select.inputs() {
        if let Some(value) = input.src.take(None) {
            return select.accept(input, value);
        }
    }
    select.arm();
}

/// Makes `select` wait for all of the `n` events in `sources`, taking from each as it becomes
/// ready. With no inputs it fires at once, with payload 0.
///
/// # Safety
/// As for `xco_select_event_init`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_allof_event_init(
    select: Ptr<SelectEvent>,
    inputs: *mut SelectInput,
    n: Size,
    sources: *const Ptr<Event>,
) {
    // SAFETY: the caller's contract.
    unsafe { select.init(inputs, n, sources, n) };
    select.done.set.set(n == 0);
    select.arm();
}

/// Unparks the inputs that are still waiting. Required before an unfired select goes away, and
/// harmless after it has fired. What an all-of has already taken stays in `inputs[i].value`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_select_event_deinit(select: Ptr<SelectEvent>) {
    select.deinit();
}
