//! How a simulated libc function is defined, and how its arguments and result are converted.

use core::ffi::c_int;
use core::ptr::null_mut;

use crate::hook::errno;
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Process, RESTART, with_process};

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

/// Defines libc functions that are the system calls of the same names. Their arguments are declared
/// as `refused!` does, and they too are in a module of their own.
macro_rules! forwarded {
    ($($name:ident($($argument:ident),*) -> $result:ty $(, also $($other:ident)+)?;)*) => {
        pub(super) mod system_calls {
            use core::ffi::c_int;

            simulated! {$(
                fn $name($($argument: usize),*) -> $result $(, also $($other)+)? {
                    |process| system_call!(process, $name($($argument),*))
                }
            )*}
        }
    };
}

/// As `forwarded!`, for names that xco-hook exports.
macro_rules! handed_on {
    ($($name:ident($($argument:ident),*);)*) => {
        diverted! {$(
            fn $name($($argument),*) { |process| system_call!(process, $name($($argument),*)) }
        )*}
    };
}

/// As `handed_on!`, for calls that need not wait and yet are cancellation points.
macro_rules! cancellation_points {
    ($($name:ident($($argument:ident),*);)*) => {
        diverted! {$(
            fn $name($($argument),*) {
                |it| it.test_cancel().and_then(|()| system_call!(it, $name($($argument),*)))
            }
        )*}
    };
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
returned_as_number!(usize => c_int, usize => u32, usize => i64);
returned_as_number!(u64 => i64, u32 => u32, u64 => u64);

impl<T> Returned<*mut T> for *mut T {
    const FAILURE: Self = null_mut();
    fn success(value: Self) -> Self {
        value
    }
}

/// Makes a call, and gives its result in libc's way. A success leaves `errno` as it was, whatever
/// other hosts did while the call waited. Signal handlers run before it returns, and a cancel of the
/// pthread takes effect.
#[inline]
pub fn reply<T, C: Returned<T>>(mut call: impl FnMut() -> Result<T>) -> C {
    errno::reply(|| {
        loop {
            // Freeing a process fires the waiters of its operations, whose callbacks can do nothing.
            let result = with_process(Process::check_alive).unwrap_or(Ok(())).and_then(|()| call());
            let restarts = with_process(finish_call) != Some(false);
            return match result {
                Ok(value) => {
                    let error = C::error(&value);
                    (C::success(value), error)
                }
                Err(RESTART) if restarts => continue,
                Err(RESTART) => (C::FAILURE, Some(Errno::INTR)),
                Err(error) => (C::FAILURE, Some(error)),
            };
        }
    })
}

/// Gives what `Process::take_signals` does.
#[inline]
fn finish_call(process: &Process) -> bool {
    const CANCELED: isize = -1;
    let restarts = process.take_signals();
    if process.must_end_for_cancel() {
        super::unwinding::exit(process, CANCELED as _);
    }
    restarts
}

/// For the functions that return their error.
pub fn as_code(result: Result<()>) -> Result<c_int> {
    Ok(result.map_or_else(|error| error.0, |()| 0))
}
