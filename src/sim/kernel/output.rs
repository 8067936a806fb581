//! Text for people. Nothing here allocates, so the handler of a fatal signal may use it.

use core::ffi::c_int;
use core::fmt::{self, Write};

use super::outside;
use crate::sched::report::output::Output;
use crate::sched::sys::{Result, check};

pub fn write_all(fd: c_int, mut rest: &[u8]) -> Result<()> {
    while !rest.is_empty() {
        // SAFETY: the pointer and the length are a slice's.
        let count =
            outside(|| unsafe { libc::syscall(libc::SYS_write, fd, rest.as_ptr(), rest.len()) });
        rest = &rest[check(count)? as usize..];
    }
    Ok(())
}

/// Lets `body` write to a real descriptor.
pub fn print(fd: c_int, body: impl FnOnce(&mut dyn Write) -> fmt::Result) {
    let mut out = Output::through(write_all, fd);
    let _ = (body(&mut out), out.flush());
}

/// Writes one line to the real stderr.
pub fn complain(message: fmt::Arguments) {
    print(libc::STDERR_FILENO, |out| writeln!(out, "xco-sim: {message}"));
}
