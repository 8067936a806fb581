//! Small parts that several layers use, and that have nothing to do with the operating system.

mod list;
mod map;

pub(crate) use list::List;
pub(crate) use map::AddressMap;

use crate::hint::rarely;
use crate::ptr::Ptr;

/// What `callback!` makes for a field of type `T`.
pub(crate) type Callback<T> = unsafe extern "C" fn(Ptr<T>, usize);

/// Keeps what one thread writes off the cache lines that another does.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Apart<T>(pub(crate) T);

/// A condition that is nearly always false.
#[inline(always)]
pub(crate) fn unlikely(condition: bool) -> bool {
    if condition {
        rarely();
    }
    condition
}

/// An option that is nearly always `Some`.
#[inline(always)]
pub(crate) fn usually<T>(option: Option<T>) -> Option<T> {
    match option {
        Some(value) => Some(value),
        None => {
            rarely();
            None
        }
    }
}
