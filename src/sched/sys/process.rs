//! What the process knows about itself.

use core::ffi::{CStr, c_void};
use core::mem::zeroed;

use super::c;

/// Shows `read` an environment variable, or `None` if it is unset or empty.
pub(crate) fn with_setting<R>(name: &CStr, read: impl FnOnce(Option<&CStr>) -> R) -> R {
    // SAFETY: `getenv` returns null or a string.
    let value = unsafe {
        let value = c::getenv(name.as_ptr());
        (!value.is_null()).then(|| CStr::from_ptr(value))
    };
    read(value.filter(|value| !value.is_empty()))
}

/// Shows `read` the name of the file whose code lies at `address`, and the offset in that file.
pub(crate) fn with_code_file<R>(address: usize, read: impl FnOnce(&CStr, usize) -> R) -> Option<R> {
    // SAFETY: all zeros is a valid `Dl_info`, and `dladdr` gives a C string or null.
    let (file, base) = unsafe {
        let mut info: c::Dl_info = zeroed();
        if c::dladdr(address as *const c_void, &mut info) == 0 || info.dli_fname.is_null() {
            return None;
        }
        (CStr::from_ptr(info.dli_fname), info.dli_fbase.addr())
    };
    Some(read(file, address - base))
}
