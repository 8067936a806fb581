//! Cancellation
//!
//! A cancellation token is a latch. Setting it only tells those who wait on it: nothing is unwound
//! and no value is dropped. The cancelled code cleans up for itself and returns.

use core::ffi::c_int;

use super::select::xco_select_event_init;
use super::{Latch, SelectEvent, SelectInput};
use crate::ptr::{Out, Ptr};
use crate::wait::Event;

pub type Cancel = Latch;

/// The event fired, and `inputs[0].value` holds its payload.
pub const XCO_WAIT_OK: c_int = 0;
/// The token was set first.
#[allow(dead_code)] // for the header
pub const XCO_WAIT_CANCELLED: c_int = 1;

/// Makes `cancel` a token that is not set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_cancel_init(cancel: Out<Cancel>) {
    cancel.write(Latch::new());
}

/// Sets the token and fires its waiters. Setting it again does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_cancel_set(cancel: Ptr<Cancel>) {
    cancel.set(0);
}

/// Whether the token has been set.
#[unsafe(no_mangle)]
pub extern "C" fn xco_cancel_is_set(cancel: &Cancel) -> bool {
    cancel.set.get()
}

/// The event to wait on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_cancel_event(cancel: Ptr<Cancel>) -> Ptr<Event> {
    field!(cancel, base)
}

/// Makes `select` a select over `event` and `cancel`, whose payload is `XCO_WAIT_OK` or
/// `XCO_WAIT_CANCELLED`. If both are ready the event wins. End it with `xco_select_event_deinit`.
///
/// # Safety
/// `inputs` is storage for two records.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_wait_or_cancel(
    select: Ptr<SelectEvent>,
    inputs: *mut SelectInput,
    event: Ptr<Event>,
    cancel: Ptr<Cancel>,
) {
    let sources = [event, field!(cancel, base)];
    // SAFETY: the caller's contract.
    unsafe { xco_select_event_init(select, inputs, sources.len(), sources.as_ptr()) }
}
