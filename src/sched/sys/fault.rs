//! Seeing memory faults before the program's own handler does, on a stack of their own.

use core::cell::Cell;
use core::ffi::{c_int, c_void};
use core::mem::{transmute, zeroed};
use core::ptr::{null, null_mut};
use std::sync::OnceLock;

use super::fork::Shared;
use super::interrupted::Interrupted;
use super::signal::{self, SignalSet};
use super::{Errno, Mapping, Result, c, check, page_size, plain, process};

/// macOS reports a touched guard as a bus error.
const FAULTS: &[c_int] =
    if cfg!(target_os = "linux") { &[c::SIGSEGV] } else { &[c::SIGSEGV, c::SIGBUS] };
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

/// Looks at each fault, in the signal handler. If it returns, the program's handler is next.
static INSPECTOR: OnceLock<fn(Fault)> = OnceLock::new();
static PREVIOUS: [OnceLock<c::sigaction>; FAULTS.len()] = [const { OnceLock::new() }; _];
/// Its value for a thread is the signal stack that we gave it. Set once the handlers are in place.
static KEY: Shared<Cell<Option<c::pthread_key_t>>> = Shared::new(Cell::new(None));

std::thread_local! {
    static IS_WATCHED: Cell<bool> = const { Cell::new(false) };
}

/// Installs the handler, and gives the thread a stack for it unless it has one.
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
    if signal_stack()?.ss_flags & c::SS_DISABLE != 0 {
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

fn install() -> Result<c::pthread_key_t> {
    for (&signal, previous) in FAULTS.iter().zip(&PREVIOUS) {
        let current = signal::action(signal)?;
        let mut action = *previous.get_or_init(|| current);
        action.sa_sigaction = on_fault as *const () as usize;
        action.sa_flags = action.sa_flags & c::SA_NODEFER | c::SA_SIGINFO | c::SA_ONSTACK;
        // SAFETY: the handler takes the arguments of `SA_SIGINFO`.
        unsafe { signal::set_action(signal, &action)? };
    }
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
    if let Some(inspect) = INSPECTOR.get() {
        if has_address {
            inspect(Fault::Access { address, stack_pointer });
        } else if !is_sent && !is_bad_instruction {
            inspect(Fault::NoRoomForSignal { stack_pointer });
        }
    }

    let index = FAULTS.iter().position(|&fault| fault == signal);
    let Some(previous) = index.and_then(|index| PREVIOUS[index].get()) else { return };
    if previous.sa_sigaction == c::SIG_IGN && is_sent {
        return;
    }
    let has_handler = !matches!(previous.sa_sigaction, c::SIG_DFL | c::SIG_IGN);
    // SAFETY: the program installed that handler, with those flags, for this signal.
    unsafe {
        if !has_handler || previous.sa_flags & c::SA_RESETHAND != 0 {
            c::signal(signal, c::SIG_DFL);
        }
        if !has_handler {
            // A fault recurs on return, and leaves a core file that points at its cause. But
            // on macOS for arm64 a signal that was sent looks just like a fault, and would not.
            if !has_address || cfg!(not(target_os = "linux")) {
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
