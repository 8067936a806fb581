//! Installing signal handlers. Each is called through one of ours, so that the hooks know of it.
//! The program never sees ours: it gets its own back when it asks.

use core::ffi::{c_int, c_void};
use core::mem::transmute;
use core::ptr::null_mut;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::OnceLock;

use libc::{SIG_DFL, SIG_ERR, SIG_IGN, sighandler_t, siginfo_t};

use super::{fork, handlers, scheduler};

/// `signal` has several names.
macro_rules! signal_hooks {
    ($($install:ident)*) => {
        hooks! {
            fn sigaction(
                number: c_int, new: *const libc::sigaction, old: *mut libc::sigaction,
            ) -> c_int {
                forward set_action(number, new, old)
            }
            $(fn $install(number: c_int, handler: sighandler_t) -> sighandler_t {
                forward {
                    let earlier = Handlers::of(number);
                    earlier.unwrap(real::$install(number, wrap(number, handler, false)))
                }
            })*
        }
    };
}

signal_hooks! { signal bsd_signal sysv_signal __sysv_signal }

/// The program's handlers for each signal: without `SA_SIGINFO`, and with it. They are kept apart
/// so that a signal which comes during a change never gives a handler the wrong arguments.
static HANDLERS: [[AtomicUsize; 2]; 65] = [const { [const { AtomicUsize::new(0) }; 2] }; _];

/// For each signal, the handler that is installed in place of its default action, or `SIG_DFL`.
pub(crate) static STAND_INS: [AtomicUsize; 65] = [const { AtomicUsize::new(SIG_DFL) }; _];
/// Makes the call of each handler. It gets the signal, the handler, and the context or null.
pub(crate) static AROUND: OnceLock<Around> = OnceLock::new();

type Around = unsafe fn(c_int, sighandler_t, *mut c_void, &dyn Fn());

/// The kernel is given the instance that matches the action's `SA_SIGINFO`.
unsafe extern "C" fn deliver<const HAS_INFO: bool>(
    number: c_int,
    info: *mut siginfo_t,
    context: *mut c_void,
) {
    type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
    let handler = HANDLERS[number as usize][usize::from(HAS_INFO)].load(Acquire);
    // SAFETY: `wrap` stored the handler before we were installed, and it gets the registers that
    // the kernel would have given it.
    let call = || unsafe { transmute::<usize, Handler>(handler)(number, info, context) };
    // Only on x86-64 does Linux pass the context to every handler.
    let known = if HAS_INFO || cfg!(target_arch = "x86_64") { context } else { null_mut() };
    // SAFETY: the context is this handler's.
    let call = || AROUND.get().map_or_else(call, |it| unsafe { it(number, handler, known, &call) });
    // SAFETY: the kernel passes a valid record. The report of a stall samples a stack in this way.
    let is_sample =
        HAS_INFO && number == libc::SIGURG && unsafe { (*info).si_code } == libc::SI_TIMER;
    handlers::run(number, !is_sample && !scheduler::is_catcher(handler), &call);
}

fn ours() -> [sighandler_t; 2] {
    [deliver::<false> as *const () as sighandler_t, deliver::<true> as *const () as sighandler_t]
}

fn stand_in(number: c_int) -> sighandler_t {
    STAND_INS[number as usize].load(Acquire)
}

/// Records `handler`, and returns what to install in its place.
fn wrap(number: c_int, handler: sighandler_t, has_info: bool) -> sighandler_t {
    // A child of `vfork` has its own actions, but shares this table with its parent.
    let slots = HANDLERS.get(number as usize).filter(|_| !fork::is_vfork_child());
    let handler = if handler == SIG_DFL && slots.is_some() { stand_in(number) } else { handler };
    match slots {
        Some(slots)
            if ![SIG_DFL, SIG_IGN, SIG_ERR].contains(&handler) && !ours().contains(&handler) =>
        {
            slots[usize::from(has_info)].swap(handler, AcqRel);
            ours()[usize::from(has_info)]
        }
        _ => handler,
    }
}

/// The handlers that were recorded for a signal at some moment.
struct Handlers([sighandler_t; 2]);

impl Handlers {
    fn of(number: c_int) -> Self {
        let slots = HANDLERS.get(number as usize);
        let shown = |handler| if handler == stand_in(number) { SIG_DFL } else { handler };
        Self(slots.map_or([0; 2], |slots| slots.each_ref().map(|slot| shown(slot.load(Acquire)))))
    }

    /// The program's handler, for one that was installed at that moment.
    fn unwrap(&self, installed: sighandler_t) -> sighandler_t {
        ours().iter().position(|&ours| ours == installed).map_or(installed, |kind| self.0[kind])
    }
}

/// # Safety
/// The pointers are valid as for `sigaction`.
unsafe fn set_action(
    number: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    let earlier = Handlers::of(number);
    // SAFETY: the caller lends us both, or they are null.
    unsafe {
        // ThreadSanitizer's `signal` calls `sigaction`, on behalf of our `signal`.
        if new.as_ref().is_some_and(|action| ours().contains(&action.sa_sigaction)) {
            return real::sigaction(number, new, old);
        }
        let new = new.as_ref().map(|&action| {
            let has_info = action.sa_flags & libc::SA_SIGINFO != 0;
            libc::sigaction { sa_sigaction: wrap(number, action.sa_sigaction, has_info), ..action }
        });
        let code = real::sigaction(number, new.as_ref().map_or(core::ptr::null(), |new| new), old);
        if let Some(old) = old.as_mut().filter(|_| code == 0) {
            old.sa_sigaction = earlier.unwrap(old.sa_sigaction);
        }
        code
    }
}
