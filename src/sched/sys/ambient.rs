//! What the C and C++ runtimes keep for each thread, and a fiber needs for itself: `errno`, and the
//! exceptions that are in flight or being handled.

use core::cell::Cell;
use core::ffi::{c_int, c_uint};

use super::errno::errno;
use crate::ptr::Ptr;

/// The start of `__cxa_eh_globals`, as the Itanium C++ ABI lays it out.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(crate) struct Exceptions {
    caught: usize,
    uncaught: c_uint,
}

/// The calling thread's variables.
#[derive(Clone, Copy)]
pub(crate) struct Ambient {
    pub(crate) has_cxx_runtime: bool,
    pub(crate) errno: Ptr<Cell<c_int>>,
    /// Without a C++ runtime, this leads to a record that is always empty.
    pub(crate) exceptions: Ptr<Cell<Exceptions>>,
}

type GetGlobals = unsafe extern "C" fn() -> *mut Cell<Exceptions>;

#[cfg(target_os = "linux")]
fn find_runtime() -> Option<GetGlobals> {
    mod weak {
        include!("../../../platform/weak.rs");
        weak_hooks! {
            xco_cxx_hooks;
            get_globals = "__cxa_get_globals": fn() -> *mut super::Cell<super::Exceptions>;
        }
    }
    weak::hooks().get_globals
}

#[cfg(not(target_os = "linux"))]
fn find_runtime() -> Option<GetGlobals> {
    use super::c;
    static FOUND: std::sync::OnceLock<Option<GetGlobals>> = std::sync::OnceLock::new();
    // SAFETY: the symbol, if there is one, is a function of that type.
    *FOUND.get_or_init(|| unsafe {
        core::mem::transmute(c::dlsym(c::RTLD_DEFAULT, c"__cxa_get_globals".as_ptr()))
    })
}

impl Ambient {
    pub(crate) fn of_this_thread() -> Self {
        std::thread_local! {
            static NONE: Cell<Exceptions> = const { Cell::new(Exceptions { caught: 0, uncaught: 0 }) };
        }
        let none = || NONE.with(|none| (&raw const *none).cast_mut());
        let runtime = find_runtime();
        // SAFETY: either record lives as long as the thread.
        let exceptions = unsafe { Ptr::from_raw(runtime.map_or_else(none, |get| get())) };
        Self { has_cxx_runtime: runtime.is_some(), errno: errno(), exceptions }
    }

    #[inline(always)]
    pub(crate) fn has_exceptions(self) -> bool {
        let Exceptions { caught, uncaught } = self.exceptions.get();
        caught | uncaught as usize != 0
    }
}
