//! The calls that take and return only integers. They touch no memory of ours, so they are safe.

use core::ffi::{c_int, c_long, c_uint};

use super::{Result, c, check};

macro_rules! plain_calls {
    ($($(#[$condition:meta])* fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        $(#[$condition])*
        pub(crate) fn $name($($argument: $type),*) -> Result<$result> {
            // SAFETY: no argument is a pointer.
            check(unsafe { c::$name($($argument),*) })
        }
    )*};
}

plain_calls! {
    fn alarm(seconds: c_uint) -> c_uint;
    fn close(fd: c_int) -> c_int;
    #[cfg(not(kqueue))]
    fn epoll_create1(flags: c_int) -> c_int;
    #[cfg(not(kqueue))]
    fn eventfd(value: c_uint, flags: c_int) -> c_int;
    fn isatty(fd: c_int) -> c_int;
    fn kill(target: c::pid_t, signal: c_int) -> c_int;
    #[cfg(kqueue)]
    fn kqueue() -> c_int;
    fn listen(fd: c_int, backlog: c_int) -> c_int;
    fn lseek(fd: c_int, offset: c::off_t, origin: c_int) -> c::off_t;
    fn shutdown(fd: c_int, how: c_int) -> c_int;
    fn socket(family: c_int, style: c_int, protocol: c_int) -> c_int;
    fn sysconf(name: c_int) -> c_long;
    #[cfg(not(kqueue))]
    fn tee(from: c_int, to: c_int, length: usize, flags: c_uint) -> isize;
}
