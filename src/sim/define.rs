//! How a simulated libc function is defined, and how its arguments and result are converted.

use core::ffi::{CStr, c_char, c_int};
use core::ptr::null_mut;

use super::{Errno, Result};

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

/// As `simulated!`, for names that xco-hook exports. In a simulation its hooks call these.
macro_rules! diverted {
    ($(
        fn $name:ident $arguments:tt -> $result:ty $(, also $($other:ident)+)? { $($body:tt)* }
    )*) => {
        diverted!(@spell $([$name $($($other)+)?] ($arguments $result { $($body)* }))*);
    };
    (@spell $([$($name:ident)+] $rest:tt)*) => {
        diverted!(@define $($($name $rest)+)*);
    };
    (@define $(
        $name:ident (($($argument:ident: $type:ty),* $(,)?) $result:ty { $($body:tt)* })
    )*) => {$(
        pub(crate) unsafe fn $name($($argument: $type),*) -> $result {
            // SAFETY: the caller keeps the contract of the libc function with this name.
            unsafe { simulate_or!($crate::hook::real::$name($($argument),*), $($body)*) }
        }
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
        simulate_or!($real, if !$crate::sim::define::is_real($fd), $($rest)*)
    };
    ($real:expr, $(if $condition:expr,)? |$process:pat_param| $value:expr) => {
        match $crate::sim::current() {
            Some($process) $(if $condition)? => $crate::sim::define::reply(|| $value),
            _ => $real,
        }
    };
}

pub fn is_real(fd: c_int) -> bool {
    (0..=2).contains(&fd)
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
    let before = Errno::last();
    let (Errno(errno), value) = match call() {
        Ok(value) => (C::error(&value).unwrap_or(before), C::success(value)),
        Err(error) => {
            // A killed fiber that holds a lock may retry for ever, and its time must run out.
            super::current().filter(|process| process.is_dead()).inspect(|process| process.spend());
            (error, C::FAILURE)
        }
    };
    // SAFETY: libc returns this thread's `errno`.
    unsafe { *libc::__errno_location() = errno };
    value
}

pub fn fail_if(condition: bool, errno: c_int) -> Result<()> {
    if condition { Err(Errno(errno)) } else { Ok(()) }
}

/// # Safety
/// `text` is null, or a C string that lasts as long as the result is used.
pub(super) unsafe fn bytes_of<'a>(text: *const c_char) -> Result<&'a [u8]> {
    fail_if(text.is_null(), libc::EFAULT)?;
    // SAFETY: the caller's contract.
    Ok(unsafe { CStr::from_ptr(text) }.to_bytes())
}

/// # Safety
/// `start` is null, or has `count` elements that stay readable as long as the result is used.
pub(super) unsafe fn readable<'a, T>(start: *const T, count: usize) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    fail_if(start.is_null() || isize::try_from(count).is_err(), libc::EFAULT)?;
    // SAFETY: the caller's contract.
    Ok(unsafe { std::slice::from_raw_parts(start, count) })
}

/// # Safety
/// As `readable`, and nothing else uses the bytes meanwhile.
pub(super) unsafe fn writable<'a>(start: *mut u8, count: usize) -> Result<&'a mut [u8]> {
    if count == 0 {
        return Ok(&mut []);
    }
    fail_if(start.is_null() || isize::try_from(count).is_err(), libc::EFAULT)?;
    // SAFETY: the caller's contract.
    Ok(unsafe { std::slice::from_raw_parts_mut(start, count) })
}

/// # Safety
/// `out` is null or writable.
pub(super) unsafe fn store<T>(out: *mut T, value: T) -> Result<()> {
    fail_if(out.is_null(), libc::EFAULT)?;
    // SAFETY: the caller's contract.
    unsafe { out.write(value) };
    Ok(())
}

pub fn offset_of(offset: libc::off_t) -> Result<u64> {
    u64::try_from(offset).map_err(|_| Errno::INVAL)
}
