//! The calls that open, flush and close a `FILE`.

use core::ffi::{c_char, c_int};

use libc::{AT_FDCWD, FILE, O_ACCMODE, O_APPEND, O_CREAT, O_RDONLY, O_RDWR, O_WRONLY};

use super::streams::{descriptor_of, idle_streams, new_stream, wait_to_write};
use crate::sched::sys::{Errno, Result, check};
use crate::sim::kernel::{Process, bytes_of};
use crate::sim::model::fail_if;

unsafe extern "C" {
    fn __flbf(file: *mut FILE) -> c_int;
    static stdout: *mut FILE;
    static stderr: *mut FILE;
}

/// The flags of `open` for a mode of `fopen`.
fn flags_of(mode: &[u8]) -> Result<c_int> {
    let mut flags = match mode.first() {
        Some(b'r') => O_RDONLY,
        Some(b'w') => O_WRONLY | O_CREAT | libc::O_TRUNC,
        Some(b'a') => O_WRONLY | O_CREAT | O_APPEND,
        _ => return Err(Errno::INVAL),
    };
    for letter in mode.iter().take_while(|&&letter| letter != b',') {
        flags = match letter {
            b'+' => flags & !O_ACCMODE | O_RDWR,
            b'x' => flags | libc::O_EXCL,
            b'e' => flags | libc::O_CLOEXEC,
            _ => flags,
        };
    }
    Ok(flags)
}

fn open_stream(process: &Process, path: &[u8], flags: c_int, mode: u32) -> Result<*mut FILE> {
    let fd = process.openat(AT_FDCWD, path, flags, mode)?;
    new_stream(process, fd, flags).inspect_err(|_| _ = process.close(fd))
}

fn adopt(process: &Process, fd: c_int, flags: c_int) -> Result<*mut FILE> {
    let file = process.descriptors.get(fd)?;
    let has = file.flags().get();
    fail_if(has & O_ACCMODE != O_RDWR && has & O_ACCMODE != flags & O_ACCMODE, libc::EINVAL)?;
    file.flags().set(has | flags & O_APPEND);
    new_stream(process, fd, flags)
}

/// Flushes the streams of one process, as `exit` does. False if any of them fails.
pub fn flush_streams(process: &Process) -> bool {
    flush_chosen(process, |_| true)
}

fn flush_chosen(process: &Process, is_chosen: impl Fn(*mut FILE) -> bool) -> bool {
    let files = idle_streams(process);
    // SAFETY: each was open when it was looked up, just before.
    files.filter(|&file| is_chosen(file) && unsafe { real::fflush(file) } != 0).count() == 0
}

/// libc's own `fflush(NULL)` would also flush the streams of the other hosts.
fn flush_all(process: &Process) -> Result<c_int> {
    // SAFETY: the standard streams are open.
    let standard = check(unsafe { real::fflush(stdout) | real::fflush(stderr) });
    if flush_streams(process) { standard } else { Err(Errno::last()) }
}

simulated! {
    fn fopen(path: *const c_char, mode: *const c_char) -> *mut FILE, also fopen64 {
        |process| open_stream(process, bytes_of(path)?, flags_of(bytes_of(mode)?)?, 0o666)
    }
    fn setmntent(path: *const c_char, mode: *const c_char) -> *mut FILE {
        |process| {
            let flags = flags_of(bytes_of(mode)?)? | libc::O_CLOEXEC;
            open_stream(process, bytes_of(path)?, flags, 0o666)
        }
    }
    fn fdopen(fd: c_int, mode: *const c_char) -> *mut FILE {
        |process| adopt(process, fd, flags_of(bytes_of(mode)?)?)
    }
    fn tmpfile() -> *mut FILE, also tmpfile64 {
        |process| open_stream(process, b"/tmp", O_RDWR | libc::O_TMPFILE, 0o600)
    }
    fn fileno(file: *mut FILE) -> c_int, also fileno_unlocked {
        |process| match descriptor_of(process, file) {
            Some(fd) => Ok(fd),
            None => check(real::fileno(file)),
        }
    }
    fn fflush(file: *mut FILE) -> c_int, also fflush_unlocked {
        |process| {
            if file.is_null() {
                return flush_all(process);
            }
            wait_to_write(process, file)?;
            check(real::fflush(file))
        }
    }
    // glibc's only flushes the streams too.
    fn fcloseall() -> c_int { |process| flush_all(process) }
    fn _flushlbf() -> () {
        |process| {
            if __flbf(stdout) != 0 {
                real::fflush(stdout);
            }
            flush_chosen(process, |file| __flbf(file) != 0);
            Ok(())
        }
    }
    fn fclose(file: *mut FILE) -> c_int {
        |process| {
            wait_to_write(process, file)?;
            check(real::fclose(file))
        }
    }
}
