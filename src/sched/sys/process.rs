//! What the process knows about itself.

use core::ffi::{CStr, c_int, c_void};
use core::mem::zeroed;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use std::io::{Cursor, Write};

use super::{c, io};

/// Shows `read` an environment variable, or `None` if it is unset or empty.
pub(crate) fn with_setting<R>(name: &CStr, read: impl FnOnce(Option<&CStr>) -> R) -> R {
    // SAFETY: `getenv` returns null or a string.
    let value = unsafe {
        let value = c::getenv(name.as_ptr());
        (!value.is_null()).then(|| CStr::from_ptr(value))
    };
    read(value.filter(|value| !value.is_empty()))
}

/// Says on stderr what is wrong with an environment variable. It allocates nothing.
pub(crate) fn complain(name: &CStr, complaint: core::fmt::Arguments) {
    let mut line = Cursor::new([0; 256]);
    let _ = writeln!(line, "xco: {} {complaint}", name.to_str().unwrap_or("?"));
    let _ = io::write_all(io::STDERR_FILENO, &line.get_ref()[..line.position() as usize]);
}

/// What the dynamic linker knows of the code at `address`. The file's name is a C string.
fn look_up(address: usize) -> Option<c::Dl_info> {
    // SAFETY: all zeros is a valid `Dl_info`.
    unsafe {
        let mut info: c::Dl_info = zeroed();
        let is_known = c::dladdr(address as *const c_void, &mut info) != 0;
        (is_known && !info.dli_fname.is_null()).then_some(info)
    }
}

/// Shows `read` the name of the file whose code lies at `address`, and the offset in that file.
pub(crate) fn with_code_file<R>(address: usize, read: impl FnOnce(&CStr, usize) -> R) -> Option<R> {
    let info = look_up(address)?;
    // SAFETY: the promise of `look_up`.
    Some(read(unsafe { CStr::from_ptr(info.dli_fname) }, address - info.dli_fbase.addr()))
}

/// Keeps `dlclose` from unmapping the file that holds this library, which may be a plugin. Our
/// handlers cannot be taken out again, since a later handler may have kept their addresses.
pub(crate) fn stay_loaded() {
    static IS_SETTLED: AtomicBool = AtomicBool::new(false);
    if IS_SETTLED.load(Relaxed) {
        return;
    }
    let plugin = look_up(stay_loaded as *const () as usize).filter(|ours| !is_the_program(ours));
    // SAFETY: the name is a C string. The file is loaded already, so none of its code is run.
    let hold = |file: c::Dl_info| unsafe {
        !c::dlopen(file.dli_fname, c::RTLD_LAZY | c::RTLD_NOLOAD | c::RTLD_NODELETE).is_null()
    };
    IS_SETTLED.store(plugin.is_none_or(hold), Relaxed);
}

/// Linux knows the program by its `argv[0]`, which `dlopen` would search for.
#[cfg(target_os = "linux")]
fn is_the_program(file: &c::Dl_info) -> bool {
    // SAFETY: no preconditions.
    let headers = unsafe { c::getauxval(c::AT_PHDR) };
    look_up(headers as usize).is_some_and(|program| program.dli_fbase == file.dli_fbase)
}

#[cfg(not(target_os = "linux"))]
fn is_the_program(_: &c::Dl_info) -> bool {
    false
}

/// Whether the caller is a handler that `exit` or `pthread_exit` is running. No system call tells,
/// and a handler of our own might run later than the program's, so this looks at a backtrace.
pub(crate) fn is_inside_exit() -> bool {
    let is_exit = |frame: &backtrace::Frame| {
        // The address serves in a static program, where the dynamic linker knows no names.
        let name = look_up(frame.ip().addr().wrapping_sub(1)).map(|info| info.dli_sname);
        // SAFETY: `dladdr` gives a C string or null.
        let name = name.filter(|name| !name.is_null()).map(|name| unsafe { CStr::from_ptr(name) });
        frame.symbol_address().addr() == c::exit as *const () as usize
            || name.is_some_and(|name| [c"exit", c"quick_exit", c"pthread_exit"].contains(&name))
    };
    let mut is_found = false;
    // SAFETY: the system's unwinder needs no lock.
    unsafe {
        backtrace::trace_unsynchronized(|frame| {
            is_found = is_exit(frame);
            !is_found
        });
    }
    is_found
}

/// Whether `RLIMIT_AS` or `RLIMIT_DATA` is set, which count a mapping even if it is never touched.
pub(crate) fn has_address_space_limit() -> bool {
    is_limited(c::RLIMIT_AS as c_int) || is_limited(c::RLIMIT_DATA as c_int)
}

/// Whether a write could raise `SIGXFSZ`.
pub(crate) fn has_file_size_limit() -> bool {
    is_limited(c::RLIMIT_FSIZE as c_int)
}

fn is_limited(resource: c_int) -> bool {
    let mut limit = c::rlimit { rlim_cur: c::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: `limit` is writable.
    unsafe { c::getrlimit(resource as _, &mut limit) };
    limit.rlim_cur != c::RLIM_INFINITY
}
