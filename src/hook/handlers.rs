//! What a signal handler means to the hooks.
//!
//! A handler may have interrupted anything, the scheduler included, so its own calls go straight to
//! libc. And Linux prefers to give a signal to the main thread, whose call then fails with `EINTR`.
//! A scheduler's first fiber stands for that thread.

use core::cell::Cell;
use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU8};

use super::errno::{self, Errno, Result};
use super::scheduler::{self, Caller, FOREVER};

/// The ways to leave a handler without returning. `setjmp.h` picks among the names of `longjmp`.
macro_rules! jumps {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty $(, $target:ident)?;)*) => {
        hooks! {$(
            fn $name($($argument: $type),*) -> $result {
                forward {
                    set_depth(0);
                    $(scheduler::note_jump($target);)?
                    real::$name($($argument),*)
                }
            }
        )*}
    };
}

jumps! {
    longjmp(target: *mut c_void, value: c_int) -> (), target;
    _longjmp(target: *mut c_void, value: c_int) -> (), target;
    siglongjmp(target: *mut c_void, value: c_int) -> (), target;
    __longjmp_chk(target: *mut c_void, value: c_int) -> (), target;
    setcontext(target: *const c_void) -> c_int;
}

frameless_hook! {
    fn swapcontext(from: *mut c_void, to: *const c_void) -> c_int {
        /// If the handler's context is resumed, it is a handler again.
        unsafe extern "C" fn from_handler(from: *mut c_void, to: *const c_void) -> c_int {
            let own = set_depth(0);
            // SAFETY: these are the arguments that the program gave to `swapcontext`.
            let code = unsafe { real::swapcontext(from, to) };
            set_depth(own);
            code
        }
        is_in_handler().then_some(from_handler)
    }
}

thread_local_word! {
    static HANDLER_DEPTH;
    fn depth_address;
}

fn depth() -> usize {
    // SAFETY: the word is this thread's.
    unsafe { depth_address().read_volatile() }
}

/// Returns what it was.
fn set_depth(new: usize) -> usize {
    let old = depth();
    // SAFETY: the word is this thread's.
    unsafe { depth_address().write_volatile(new) };
    old
}

#[inline]
pub(crate) fn is_in_handler() -> bool {
    depth() != 0
}

/// Calls a handler for the signal. One of the scheduler's own ends no call.
#[inline(never)]
pub(super) fn run(number: c_int, is_programs: bool, handler: &dyn Fn()) {
    fn leave() {
        set_depth(depth().saturating_sub(1));
    }
    on_unwind!(leave);
    let outer = set_depth(depth() + 1);
    if is_programs {
        errno::keeping(|| tell_first_fiber(number));
    }
    handler();
    set_depth(outer);
}

/// What a handler does to a call that is waiting, as signal(7) lists it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnSignal {
    GoesOn = 0,
    /// It fails, unless the handler was installed with `SA_RESTART`.
    MayRestart = 1,
    Fails = 3,
}

impl OnSignal {
    /// For the calls that can be restarted only if they have no time-out.
    pub(super) fn for_deadline(deadline: u64) -> Self {
        if deadline == FOREVER { Self::MayRestart } else { Self::Fails }
    }
}

/// The signals of one scheduler. Handlers change the atomics.
#[derive(Default)]
pub(super) struct Signals {
    /// The handlers that have run since the first fiber's call began: bit 0 for one without
    /// `SA_RESTART`, and bit 1 for one with it. An `OnSignal` is a mask of these.
    handled: AtomicU8,
    /// The mask of the wait that the first fiber is in.
    awaited: Cell<u8>,
    pub(super) is_message_sent: AtomicBool,
}

impl Signals {
    #[inline]
    pub(super) fn forget(&self) {
        self.handled.store(0, Relaxed);
    }

    pub(super) fn must_end_wait(&self) -> bool {
        self.handled.load(Relaxed) & self.awaited.get() != 0
    }
}

fn tell_first_fiber(number: c_int) {
    use libc::{SIGBUS, SIGFPE, SIGILL, SIGPIPE, SIGSEGV, SIGSYS, SIGTRAP, SIGXFSZ};
    // The running code raises these itself, and the kernel gives them to its thread alone.
    let is_own =
        [SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGPIPE, SIGXFSZ].contains(&number);
    let Some(state) = scheduler::running_state().filter(|it| !is_own && it.is_enabled.get()) else {
        return;
    };
    // SAFETY: all zeros is a valid action, and this only reads.
    let flags = unsafe {
        let mut action: libc::sigaction = core::mem::zeroed();
        super::real::sigaction(number, core::ptr::null(), &mut action);
        action.sa_flags
    };
    state.signals.handled.fetch_or(if flags & libc::SA_RESTART == 0 { 1 } else { 2 }, Relaxed);
    if !state.signals.is_message_sent.swap(true, Relaxed) {
        scheduler::send_signal_message(state);
    }
}

impl Caller {
    /// Calls `block`, which a handler ends if this is the first fiber. If one has run since the
    /// call began, it gives `EINTR` at once.
    #[inline]
    pub(super) fn until_signal(
        self,
        on_signal: OnSignal,
        block: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let state = self.is_first().then(|| self.sched_state());
        state.inspect(|state| state.signals.awaited.set(on_signal as u8));
        let is_ended = state.is_some_and(|state| state.signals.must_end_wait());
        let result = if is_ended { Err(Errno::INTR) } else { block() };
        state.inspect(|state| state.signals.awaited.set(0));
        result
    }
}
