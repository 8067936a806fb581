//! Seeing memory faults and other crashes before the program's own handler does, on a stack of
//! their own.

use core::cell::Cell;
use core::ffi::{c_int, c_void};
use core::mem::{transmute, zeroed};
use core::ptr::{null, null_mut};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use std::sync::OnceLock;

use super::fork::ProcessWide;
use super::interrupted::Interrupted;
use super::signal::{self, SignalSet};
use super::{Errno, Mapping, Result, c, check, keeping_errno, page_size, plain, process};

/// The signals by which a program crashes. The memory faults come first.
const CRASHES: &[c_int] =
    &[c::SIGSEGV, c::SIGBUS, c::SIGABRT, c::SIGFPE, c::SIGILL, c::SIGTRAP, c::SIGSYS];
/// macOS reports a touched guard as a bus error.
const FAULTS: &[c_int] = CRASHES.split_at(if cfg!(target_os = "linux") { 1 } else { 2 }).0;
/// Linux's code for a fault with no address, such as failing to push a signal's frame.
const SI_KERNEL: c_int = 0x80;
const SIGNAL_STACK: usize = 256 << 10;

pub(crate) enum Fault {
    Access {
        address: usize,
        stack_pointer: usize,
    },
    /// The kernel has raised the fault by itself, as it does if a signal's frame does not fit.
    NoRoomForSignal {
        stack_pointer: usize,
    },
}

/// What is told of a crash, in the signal handler.
#[derive(Clone, Copy)]
pub(crate) struct Witness {
    pub(crate) on_crash: fn(),
    /// Is called first for each signal that was sent. True if `summon` sent it, and it is dealt
    /// with.
    pub(crate) on_summons: fn() -> bool,
}

static WITNESS: OnceLock<Witness> = OnceLock::new();
/// Looks at each fault, in the signal handler. If it returns, the program's handler is next.
static INSPECTOR: OnceLock<fn(Fault)> = OnceLock::new();
static PREVIOUS: [OnceLock<c::sigaction>; CRASHES.len()] = [const { OnceLock::new() }; _];
/// Its value for a thread is the signal stack that we gave it. Set once the handlers are in place.
static KEY: ProcessWide<Cell<Option<c::pthread_key_t>>> = ProcessWide::new(Cell::new(None));

std::thread_local! {
    static IS_WATCHED: Cell<bool> = const { Cell::new(false) };
}

/// Installs the handler, and gives the thread a stack for it unless it has one that will do.
pub(crate) fn watch_this_thread(inspector: fn(Fault)) -> Result<()> {
    if IS_WATCHED.get() {
        return Ok(());
    }
    process::stay_loaded();
    let key = KEY.with(|key| {
        INSPECTOR.get_or_init(|| inspector);
        let installed = key.get().map_or_else(install, Ok)?;
        key.set(Some(installed));
        Ok::<_, Errno>(installed)
    })?;
    if !is_usable(&signal_stack()?) {
        let memory = Mapping::new(SIGNAL_STACK)?;
        let start = memory.start().cast();
        let stack = c::stack_t { ss_sp: start, ss_size: SIGNAL_STACK, ss_flags: 0 };
        // SAFETY: the memory is unused so far. The key's destructor frees it, and the key is set
        // only while it is the signal stack.
        unsafe {
            memory.forbid(0, page_size())?;
            Errno::unless_zero(c::pthread_setspecific(key, start))?;
            check(c::sigaltstack(&stack, null_mut()))
                .inspect_err(|_| _ = c::pthread_setspecific(key, null()))?;
        }
        core::mem::forget(memory);
    }
    IS_WATCHED.set(true);
    Ok(())
}

/// The kernel accepts a stack that is too small for this processor's registers, and then ends the
/// process at the first signal. Our handlers need only a little more than those.
fn is_usable(stack: &c::stack_t) -> bool {
    const OWN_FRAMES: usize = 2 << 10;
    #[cfg(target_os = "linux")]
    let kernel_frame = {
        const AT_MINSIGSTKSZ: core::ffi::c_ulong = 51;
        // SAFETY: no preconditions.
        c::MINSIGSTKSZ.max(unsafe { c::getauxval(AT_MINSIGSTKSZ) } as usize)
    };
    #[cfg(not(target_os = "linux"))]
    let kernel_frame = 0;
    let is_in_use = stack.ss_flags & c::SS_ONSTACK != 0;
    stack.ss_flags & c::SS_DISABLE == 0 && (is_in_use || stack.ss_size >= kernel_frame + OWN_FRAMES)
}

fn signal_stack() -> Result<c::stack_t> {
    // SAFETY: all zeros is a valid `stack_t`, and this only reads.
    unsafe {
        let mut current = zeroed();
        check(c::sigaltstack(null(), &mut current))?;
        Ok(current)
    }
}

unsafe extern "C" fn free_signal_stack(start: *mut c_void) {
    let none = c::stack_t { ss_sp: start, ss_size: SIGNAL_STACK, ss_flags: c::SS_DISABLE };
    // SAFETY: this is the mapping that `watch_this_thread` made, and the thread is ending.
    unsafe {
        if signal_stack().is_ok_and(|current| current.ss_sp == start) {
            c::sigaltstack(&none, null_mut());
        }
        c::munmap(start, SIGNAL_STACK);
    }
}

/// Puts our handler in front of the program's. The caller holds the lock of `KEY`.
fn intercept(signal: c_int, previous: &OnceLock<c::sigaction>) -> Result<()> {
    let current = signal::action(signal)?;
    let mut action = *previous.get_or_init(|| current);
    action.sa_sigaction = on_fault as *const () as usize;
    action.sa_flags =
        action.sa_flags & (c::SA_NODEFER | c::SA_RESTART) | c::SA_SIGINFO | c::SA_ONSTACK;
    // SAFETY: the handler takes the arguments of `SA_SIGINFO`.
    unsafe { signal::set_action(signal, &action) }
}

/// Has `witness` told of every kind of crash from now on. Only the first call that succeeds counts.
pub(crate) fn watch_crashes(witness: Witness) -> Result<()> {
    KEY.with(|_| {
        if WITNESS.get().is_none() {
            for (&signal, previous) in CRASHES.iter().zip(&PREVIOUS).skip(FAULTS.len()) {
                if signal::action(signal)?.sa_sigaction != c::SIG_IGN {
                    intercept(signal, previous)?;
                }
            }
            WITNESS.get_or_init(|| witness);
        }
        Ok(())
    })
}

/// For a handler that is about to end the process.
pub(crate) fn tell_witness() {
    WITNESS.get().inspect(|witness| keeping_errno(witness.on_crash));
}

/// Makes another thread of the process call `on_summons`. Fails with `ESRCH` if it has ended.
#[cfg(target_os = "linux")]
pub(crate) fn summon(thread: u64) -> Result<()> {
    // Of our signals, this is the one that threads are least likely to block.
    if signal::action(c::SIGSEGV)?.sa_sigaction != on_fault as *const () as usize {
        return Err(Errno::BUSY);
    }
    // SAFETY: it touches no memory of ours.
    check(unsafe { c::syscall(c::SYS_tgkill, c::getpid(), thread as c_int, c::SIGSEGV) }).map(drop)
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn summon(_thread: u64) -> Result<()> {
    Err(Errno::NOSYS)
}

fn install() -> Result<c::pthread_key_t> {
    FAULTS.iter().zip(&PREVIOUS).try_for_each(|(&signal, previous)| intercept(signal, previous))?;
    let mut key = 0;
    // SAFETY: `key` is writable.
    Errno::unless_zero(unsafe { c::pthread_key_create(&mut key, Some(free_signal_stack)) })?;
    Ok(key)
}

unsafe extern "C" fn on_fault(signal: c_int, info: *mut c::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a valid record.
    let (code, address) = unsafe { ((*info).si_code, (*info).si_addr().addr()) };
    // SAFETY: it passes a valid context too.
    let Interrupted { stack_pointer, is_bad_instruction } = unsafe { Interrupted::read(context) };
    let (has_address, is_sent) = (code > 0 && code != SI_KERNEL, code <= 0);
    let is_summons = |witness: &Witness| is_sent && keeping_errno(witness.on_summons);
    if signal == c::SIGSEGV && WITNESS.get().is_some_and(is_summons) {
        return;
    }
    let is_memory_fault = FAULTS.contains(&signal);
    if let Some(inspect) = INSPECTOR.get().filter(|_| is_memory_fault) {
        if has_address {
            inspect(Fault::Access { address, stack_pointer });
        } else if !is_sent && !is_bad_instruction {
            inspect(Fault::NoRoomForSignal { stack_pointer });
        }
    }

    let index = CRASHES.iter().position(|&crash| crash == signal);
    let Some(previous) = index.and_then(|index| PREVIOUS[index].get()) else { return };
    if previous.sa_sigaction == c::SIG_IGN && is_sent {
        return;
    }
    let has_handler = !matches!(previous.sa_sigaction, c::SIG_DFL | c::SIG_IGN);
    // The program's handler may end the process without coming back here. But a program that goes
    // on after one such signal, as a garbage collector does, will have many more.
    static HAS_BEEN_HANDLED: AtomicBool = AtomicBool::new(false);
    if WITNESS.get().is_some() && !(has_handler && HAS_BEEN_HANDLED.swap(true, Relaxed)) {
        tell_witness();
    }
    // SAFETY: the program installed that handler, with those flags, for this signal.
    unsafe {
        if !has_handler || previous.sa_flags & c::SA_RESETHAND != 0 {
            c::signal(signal, c::SIG_DFL);
        }
        if !has_handler {
            // A fault recurs on return, and leaves a core file that points at its cause. But
            // on macOS for arm64 a signal that was sent looks just like a fault, and would not.
            if !has_address || !is_memory_fault || cfg!(not(target_os = "linux")) {
                c::raise(signal);
            }
        } else if previous.sa_flags & c::SA_SIGINFO != 0 {
            type Handler = unsafe extern "C" fn(c_int, *mut c::siginfo_t, *mut c_void);
            transmute::<usize, Handler>(previous.sa_sigaction)(signal, info, context);
        } else {
            transmute::<usize, unsafe extern "C" fn(c_int)>(previous.sa_sigaction)(signal);
        }
    }
}

/// Sees to it that the process dies by `SIGSEGV` within this time, even if the caller hangs.
pub(crate) fn die_within(seconds: u32) {
    extern "C" fn on_alarm(_: c_int) {
        die()
    }
    // SAFETY: `on_alarm` is safe as a handler.
    unsafe { c::signal(c::SIGALRM, on_alarm as *const () as usize) };
    SignalSet::of(c::SIGALRM).unblock();
    let _ = plain::alarm(seconds);
}

/// Ends the process by `SIGSEGV`.
pub(crate) fn die() -> ! {
    // SAFETY: these touch no memory of ours.
    unsafe {
        c::signal(c::SIGSEGV, c::SIG_DFL);
        SignalSet::of(c::SIGSEGV).unblock();
        c::raise(c::SIGSEGV);
        c::abort()
    }
}
