//! How a simulated libc function is defined, and how its arguments and result are converted.

use core::ffi::c_int;
use core::ptr::null_mut;

use crate::hook::errno;
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::with_process;

/// Defines libc functions that are simulated for the current process, and libc's own elsewhere.
/// Each name after `also` is another spelling of the same function. The body is one of these, where
/// `RESULT` may use `?`, and becomes C's return value and `errno`:
///
/// | Body | In a simulation, the call is simulated |
/// |---|---|
/// | `\|process\| RESULT` | always |
/// | `on fd \|process\| RESULT` | unless `fd` is standard input, output or error |
/// | `if CONDITION, \|process\| RESULT` | if the condition holds |
macro_rules! simulated {
    ($(
        fn $name:ident $arguments:tt -> $result:ty $(, also $($other:ident)+)? { $($body:tt)* }
    )*) => {
        simulated!(@spell $([$name $($($other)+)?] ($arguments $result { $($body)* }))*);
    };
    (@spell $([$($name:ident)+] $rest:tt)*) => {
        simulated!(@define $($($name $rest)+)*);
    };
    (@define $(
        $name:ident (($($argument:ident: $type:ty),* $(,)?) $result:ty { $($body:tt)* })
    )*) => {
        hooks! {$(
            fn $name($($argument: $type),*) -> $result {
                forward simulate_or!(real::$name($($argument),*), $($body)*)
            }
        )*}
    };
}

/// As `simulated!`, for names that xco-hook exports. In a simulation its hooks call these. The
/// types are those that the hook has declared.
macro_rules! diverted {
    ($(fn $name:ident $arguments:tt $(, also $($other:ident)+)? { $($body:tt)* })*) => {
        diverted!(@spell $([$name $($($other)+)?] ($arguments { $($body)* }))*);
    };
    (@spell $([$($name:ident)+] $rest:tt)*) => {
        diverted!(@define $($($name $rest)+)*);
    };
    (@define $($name:ident (($($argument:ident),*) { $($body:tt)* }))*) => {$(
        #[allow(non_upper_case_globals)]
        // SAFETY: the caller keeps the contract of the libc function with this name.
        pub(crate) const $name: $crate::hook::real::$name = |$($argument),*| unsafe {
            simulate_or!($crate::hook::real::$name($($argument),*), $($body)*)
        };
    )*};
}

/// Defines functions that fail with ENOSYS in a simulation, returning -1 or null. Their arguments
/// are only passed on, and integers and pointers travel in the same registers, so each is declared
/// as one word. They are in a module of their own, since a module has room for one `simulated!`.
macro_rules! refused {
    (@each $($name:ident($($argument:ident),*) $result:ty;)*) => {
        mod refusals {
            #[allow(unused_imports)]
            use core::ffi::{c_int, c_void};

            simulated! {$(
                fn $name($($argument: usize),*) -> $result {
                    |process| Err::<$result, _>(process.refuse(stringify!($name)))
                }
            )*}
        }
    };
    ($($($name:ident),+: $arguments:tt -> $result:ty;)*) => {
        refused!(@each $($($name $arguments $result;)+)*);
    };
}

/// One of the bodies that `simulated!` describes. `real` is libc's own call.
macro_rules! simulate_or {
    ($real:expr, on $fd:ident $($rest:tt)*) => {
        simulate_or!($real, if !$crate::sim::kernel::is_real($fd), $($rest)*)
    };
    ($real:expr, $(if $condition:expr,)? |$process:pat_param| $value:expr) => {
        $crate::sim::kernel::with_process(|$process| {
            (true $(&& $condition)?).then(|| $crate::sim::front::posix::define::reply(|| $value))
        })
        .flatten()
        .unwrap_or_else(|| $real)
    };
}

/// A C return type, and how it shows a failure or a success of type `T`.
pub trait Returned<T> {
    const FAILURE: Self;
    fn success(value: T) -> Self;

    fn error(_value: &T) -> Option<Errno> {
        None
    }
}

/// For a function that may set `errno` although its result is not -1.
pub struct OrErrno<C>(pub C, pub Option<Errno>);

impl<C: Returned<C>> Returned<OrErrno<C>> for C {
    const FAILURE: Self = <C as Returned<C>>::FAILURE;
    fn success(value: OrErrno<C>) -> Self {
        value.0
    }

    fn error(value: &OrErrno<C>) -> Option<Errno> {
        value.1
    }
}

impl Returned<()> for () {
    const FAILURE: Self = ();
    fn success((): ()) {}
}

impl Returned<()> for c_int {
    const FAILURE: Self = -1;
    fn success((): ()) -> Self {
        0
    }
}

macro_rules! returned_as_number {
    ($($type:ty => $c:ty),*) => {$(
        impl Returned<$type> for $c {
            const FAILURE: Self = !0;
            fn success(value: $type) -> Self {
                value as Self
            }
        }
    )*};
}
returned_as_number!(c_int => c_int, usize => isize, isize => isize);
returned_as_number!(u64 => i64, u32 => u32, u64 => u64);

impl<T> Returned<*mut T> for *mut T {
    const FAILURE: Self = null_mut();
    fn success(value: Self) -> Self {
        value
    }
}

/// Makes a call, and gives its result in libc's way. A success leaves `errno` as it was, whatever
/// other hosts did while the call waited.
pub fn reply<T, C: Returned<T>>(call: impl FnOnce() -> Result<T>) -> C {
    errno::reply(|| match call() {
        Ok(value) => {
            let error = C::error(&value);
            (C::success(value), error)
        }
        Err(error) => {
            // A killed fiber that holds a lock may retry for ever, and its time must run out.
            with_process(|process| process.is_dead().then(|| process.spend()));
            (C::FAILURE, Some(error))
        }
    })
}

/// For the functions that return their error.
pub fn as_code(result: Result<()>) -> Result<c_int> {
    Ok(result.map_or_else(|error| error.0, |()| 0))
}
