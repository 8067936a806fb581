//! Machines
//!
//! A machine is a function that runs one step at a time: a word goes in, and a word comes out
//! with a status that says whether there is more. Coroutines are machines. So is any struct that
//! starts with an `xco_mach_t` and supplies a step function:
//!
//! ```c
//! typedef struct { xco_mach_t base; uintptr_t sum; } adder_t;
//!
//! static xco_step_result_t add(xco_mach_t *mach, uintptr_t value) {
//!     adder_t *adder = (adder_t *)mach;
//!     adder->sum += value;
//!     return (xco_step_result_t){adder->sum, value ? XCO_STEP_SUSPENDED : XCO_STEP_DEAD};
//! }
//!
//! adder_t adder = {.base = {add, XCO_STEP_INIT}};
//! ```

use core::cell::Cell;

use crate::ptr::{FromC, Ptr};

/// Where a machine is in its life.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MachStatus {
    /// Not stepped yet.
    XCO_STEP_INIT,
    /// A coroutine that is running, or has resumed another.
    XCO_STEP_RUNNING,
    /// Waiting for its next step.
    XCO_STEP_SUSPENDED,
    /// Finished: it must not be stepped again.
    XCO_STEP_DEAD,
}

/// What one step produced.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct StepResult {
    pub value: usize,
    pub status: FromC<MachStatus>,
}

/// Runs `mach` until it next suspends or finishes.
pub type StepFn = unsafe extern "C" fn(mach: Ptr<Mach>, value: usize) -> StepResult;

/// The first member of every machine.
#[repr(C)]
pub struct Mach {
    pub step: Cell<StepFn>,
    /// The status of the last step, as recorded by `xco_step`.
    pub status: Cell<FromC<MachStatus>>,
}

impl Mach {
    pub(crate) fn new(step: StepFn) -> Self {
        Self { step: Cell::new(step), status: Cell::new(FromC::new(MachStatus::XCO_STEP_INIT)) }
    }

    pub(crate) fn set_status(&self, status: MachStatus) {
        self.status.set(FromC::new(status));
    }
}

impl Ptr<Mach> {
    pub(crate) fn step(self, value: usize) -> StepResult {
        // SAFETY: a step function accepts the machine that holds it.
        let result = unsafe { self.step.get()(self, value) };
        self.status.set(result.status);
        result
    }
}

/// Runs one step of `mach` with `value`, and records the resulting status in it.
///
/// # Safety
/// `mach` is new or suspended, and must outlive the call: a step cannot free its own machine.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_step(mach: Ptr<Mach>, value: usize) -> StepResult {
    mach.step(value)
}

/// The machine's status, without stepping it.
#[unsafe(no_mangle)]
pub extern "C" fn xco_mach_status(mach: &Mach) -> FromC<MachStatus> {
    mach.status.get()
}
