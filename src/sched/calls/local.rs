//! Fiber-local values
//!
//! Each fiber has its own `errno`, which a blocking call leaves as it found it, and its own C++
//! exceptions. Thread-local variables are shared by the fibers of a thread, so these calls keep a
//! pointer for one fiber. A key is any address, usually that of a static variable.

use core::ffi::{c_int, c_void};
use core::ptr::null_mut;

use crate::sched::fiber::{Fiber, Value};
use crate::sched::sys::{Errno, ToC};

/// Sets the calling fiber's value for `key`. NULL removes it. The value that it replaces is not
/// destroyed. Fails with `-ENOMEM`, or outside a fiber with `-EPERM`.
///
/// When the fiber's function has returned, `destroy`, which may be NULL, is called with the value,
/// for the newest key first. It runs on the fiber, which has not ended yet, and may block.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_fiber_set_local(
    key: *const c_void,
    value: *mut c_void,
    destroy: Option<unsafe extern "C" fn(value: *mut c_void)>,
) -> c_int {
    // SAFETY: the caller's contract.
    let value = unsafe { Value::new(value, destroy) };
    Fiber::current().ok_or(Errno::PERM).and_then(|fiber| fiber.locals.set(key, value)).to_c()
}

/// The calling fiber's value for `key`. NULL if it has none, and outside a fiber.
#[unsafe(no_mangle)]
pub extern "C" fn xco_fiber_get_local(key: *const c_void) -> *mut c_void {
    let value = Fiber::current().and_then(|fiber| fiber.locals.get(key));
    value.map_or(null_mut(), Value::pointer)
}
