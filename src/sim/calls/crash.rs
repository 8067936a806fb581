//! Noticing that the process is about to die of a crash.
//!
//! A program may survive a fault, so a signal is reported only when it gets to its default action.
//! The hooks install `die` wherever the program asks for that.

use core::ffi::{c_char, c_int, c_void};
use core::mem::{transmute, zeroed};
use core::ptr::{null, null_mut};
use core::sync::atomic::Ordering::Release;

use libc::sighandler_t;

use super::death;
use crate::hook::{modules, real, signals};
use crate::sim::kernel::{Death, STUCK, outside, with_simulation};

const CRASHES: [c_int; 6] =
    [libc::SIGABRT, libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP];

/// The hooks have this call each handler.
///
/// # Safety
/// The context is null, or that of the running handler.
unsafe fn around(number: c_int, handler: sighandler_t, context: *mut c_void, call: &dyn Fn()) {
    // SAFETY: the caller's contract.
    let report = || unsafe { death::report(Death::Signal(number), context) };
    let is_raised =
        with_simulation(|it| it.world.is_raising.take()).filter(|_| CRASHES.contains(&number));
    if handler == die as *const () as sighandler_t {
        report();
    } else if is_raised.is_some() {
        with_simulation(|it| it.world.last_crash.set(Some(number)));
        // Linux may have taken the handler away, for `SA_RESETHAND`.
        crate::hook::errno::keeping(|| intercept(number, true));
    }
    call();
    // `abort` goes on to the default action, past the hooks.
    if number == libc::SIGABRT && is_raised == Some(false) {
        report();
    }
}

/// Stands in for the default action.
extern "C" fn die(number: c_int) {
    // SAFETY: no preconditions. The signal is blocked until the handler returns.
    outside(|| unsafe {
        real::signal(number, libc::SIG_DFL);
        libc::raise(number);
    });
}

/// Sees to it that the signal comes through the hooks. Installing the program's own handler again
/// does that too.
fn intercept(number: c_int, keeps_handler: bool) {
    signals::STAND_INS[number as usize].store(die as *const () as sighandler_t, Release);
    // SAFETY: all zeros is the default action.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        if keeps_handler {
            libc::sigaction(number, null(), &mut action);
        }
        if action.sa_sigaction == libc::SIG_DFL {
            action.sa_flags = libc::SA_ONSTACK;
        }
        libc::sigaction(number, &action, null_mut());
    }
}

/// Has every crash of a simulation reported from now on.
pub fn watch() {
    extern "C" fn on_finding() {
        death::before_dying(Death::Sanitizer);
    }
    signals::AROUND.get_or_init(|| {
        CRASHES.into_iter().for_each(|number| intercept(number, true));
        // A sanitizer ends the process by its own means, and each may have a library of its own.
        modules::for_each(|module| {
            let set = module.function(c"__sanitizer_set_death_callback");
            // SAFETY: that is the function's type.
            set.inspect(|&set| unsafe {
                transmute::<usize, extern "C" fn(extern "C" fn())>(set)(on_finding)
            });
        });
        around
    });
}

/// A sanitizer opens files when it first needs a symbol, and in a simulation would find none.
pub fn let_sanitizer_read_symbols() {
    type Symbolize = unsafe extern "C" fn(*const c_void, *const c_char, *mut c_char, usize);
    if let Some(function) = modules::find_map(|module| module.function(c"__sanitizer_symbolize_pc"))
    {
        let mut name = [0; 64];
        // SAFETY: that is the function's type, and the buffer is that long.
        unsafe {
            transmute::<usize, Symbolize>(function)(
                die as _,
                c"%f".as_ptr(),
                name.as_mut_ptr(),
                name.len(),
            )
        };
    }
}

/// For the process of a seed, which gets a signal from the explorer if it hangs.
pub fn watch_for_hangs() {
    intercept(STUCK, false);
}
