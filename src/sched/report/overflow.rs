//! Reporting a fiber that runs into its guard. Any other fault goes to the handler that was there
//! before.

use core::cell::Cell;
use core::ffi::{c_int, c_void};
use core::mem::{transmute, zeroed};
use core::ptr::{null, null_mut};
use std::sync::OnceLock;

use super::dump::Title;
use super::output::Output;
use super::symbols::Symbols;
use super::trace::Trace;
use crate::ptr::Ptr;
use crate::sched::os::fork::Shared;
use crate::sched::os::{
    Errno, Mapping, Result, check, no_signals, page_size, set_signal_action, signal_action,
};
use crate::sched::{Fiber, Sched};

/// macOS reports a touched guard as a bus error.
const FAULTS: &[c_int] =
    if cfg!(target_os = "linux") { &[libc::SIGSEGV] } else { &[libc::SIGSEGV, libc::SIGBUS] };
/// Linux's code for a fault with no address, such as failing to push a signal's frame.
const SI_KERNEL: c_int = 0x80;
const SIGNAL_STACK: usize = 256 << 10;

static PREVIOUS: [OnceLock<libc::sigaction>; FAULTS.len()] = [const { OnceLock::new() }; _];
/// Its value for a thread is the signal stack that we gave it. Set once the handlers are in place.
static KEY: Shared<Cell<Option<libc::pthread_key_t>>> = Shared::new(Cell::new(None));

std::thread_local! {
    static IS_WATCHED: Cell<bool> = const { Cell::new(false) };
}

/// Installs the handler, and gives the thread a stack for it unless it has one.
pub(crate) fn watch_this_thread() -> Result<()> {
    if IS_WATCHED.get() {
        return Ok(());
    }
    let key = KEY.with(|key| {
        let installed = key.get().map_or_else(install, Ok)?;
        key.set(Some(installed));
        Ok::<_, Errno>(installed)
    })?;
    if signal_stack()?.ss_flags & libc::SS_DISABLE != 0 {
        let memory = Mapping::new(SIGNAL_STACK)?;
        memory.forbid(0, page_size())?;
        let stack =
            libc::stack_t { ss_sp: memory.start.cast(), ss_size: SIGNAL_STACK, ss_flags: 0 };
        // SAFETY: the key's destructor frees the stack, and it is set only while that is in use.
        unsafe {
            Errno::unless_zero(libc::pthread_setspecific(key, stack.ss_sp))?;
            check(libc::sigaltstack(&stack, null_mut()))
                .inspect_err(|_| _ = libc::pthread_setspecific(key, null()))?;
        }
        core::mem::forget(memory);
    }
    IS_WATCHED.set(true);
    Ok(())
}

fn signal_stack() -> Result<libc::stack_t> {
    // SAFETY: all zeros is a valid `stack_t`, and this only reads.
    unsafe {
        let mut current = zeroed();
        check(libc::sigaltstack(null(), &mut current))?;
        Ok(current)
    }
}

unsafe extern "C" fn free_signal_stack(start: *mut c_void) {
    if signal_stack().is_ok_and(|current| current.ss_sp == start) {
        let none =
            libc::stack_t { ss_sp: start, ss_size: SIGNAL_STACK, ss_flags: libc::SS_DISABLE };
        // SAFETY: the argument is valid.
        unsafe { libc::sigaltstack(&none, null_mut()) };
    }
    drop(Mapping { start: start.cast(), length: SIGNAL_STACK });
}

fn install() -> Result<libc::pthread_key_t> {
    for (&signal, previous) in FAULTS.iter().zip(&PREVIOUS) {
        let current = signal_action(signal)?;
        let mut action = *previous.get_or_init(|| current);
        action.sa_sigaction = on_fault as *const () as usize;
        action.sa_flags = action.sa_flags & libc::SA_NODEFER | libc::SA_SIGINFO | libc::SA_ONSTACK;
        // SAFETY: the handler takes the arguments of `SA_SIGINFO`.
        unsafe { set_signal_action(signal, &action)? };
    }
    let mut key = 0;
    // SAFETY: `key` is writable.
    Errno::unless_zero(unsafe { libc::pthread_key_create(&mut key, Some(free_signal_stack)) })?;
    Ok(key)
}

fn overflowed_fiber(address: usize) -> Option<Ptr<Fiber>> {
    let sched = Sched::all_running().find(|sched| sched.stacks.contains(address))?;
    let owns =
        |fiber: &Fiber| fiber.stack.get().is_some_and(|slot| slot.extent().contains(&address));
    sched.fibers.live.iter().find(|fiber| owns(fiber))
}

fn has_no_room_for_a_signal(fiber: &Fiber) -> bool {
    const LARGEST_FRAME: usize = 12 << 10;
    fiber.stack.get().is_some_and(|slot| {
        let mut trace = Trace::new();
        trace.capture(slot.extent());
        trace.innermost_frame().is_some_and(|frame| frame < slot.base().addr() + LARGEST_FRAME)
    })
}

unsafe extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a valid record.
    let (code, address) = unsafe { ((*info).si_code, (*info).si_addr().addr()) };
    let (is_fault, is_sent) = (code > 0 && code != SI_KERNEL, code <= 0);
    let culprit = match code {
        SI_KERNEL => Fiber::current().filter(|fiber| has_no_room_for_a_signal(fiber)),
        _ => is_fault.then(|| overflowed_fiber(address)).flatten(),
    };
    if let Some(fiber) = culprit {
        report(&fiber);
        die(libc::SIGSEGV);
    }

    let index = FAULTS.iter().position(|&fault| fault == signal);
    let Some(previous) = index.and_then(|index| PREVIOUS[index].get()) else { return };
    if previous.sa_sigaction == libc::SIG_IGN && is_sent {
        return;
    }
    let has_handler = !matches!(previous.sa_sigaction, libc::SIG_DFL | libc::SIG_IGN);
    // SAFETY: the program installed that handler, with those flags, for this signal.
    unsafe {
        if !has_handler || previous.sa_flags & libc::SA_RESETHAND != 0 {
            libc::signal(signal, libc::SIG_DFL);
        }
        if !has_handler {
            // A fault recurs on return, and leaves a core file that points at its cause.
            if !is_fault {
                libc::raise(signal);
            }
        } else if previous.sa_flags & libc::SA_SIGINFO != 0 {
            type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
            transmute::<usize, Handler>(previous.sa_sigaction)(signal, info, context);
        } else {
            transmute::<usize, unsafe extern "C" fn(c_int)>(previous.sa_sigaction)(signal);
        }
    }
}

#[inline(never)]
fn report(fiber: &Fiber) {
    let mut out = Output::new(libc::STDERR_FILENO);
    let size = fiber.stacks.size() / 1024;
    writeln!(out, "xco: stack overflow in {}, whose stack is {size} KiB", Title(fiber));
    let _ = out.flush();

    // The rest is not safe in a handler: the fiber may have stopped inside `malloc`, holding its
    // lock. The process is dying in any case, so an alarm sees to it that it does.
    // SAFETY: `die` is a handler.
    unsafe {
        libc::signal(libc::SIGALRM, die as *const () as usize);
        unblock(libc::SIGALRM);
        libc::alarm(10);
    }
    let mut trace = Trace::new();
    if let Some(slot) = fiber.stack.get() {
        trace.capture(slot.extent());
        trace.starts_at_fault();
    }
    trace.write(&mut out, &Symbols::new(), fiber);
    let _ = out.flush();
}

fn unblock(signal: c_int) {
    let mut set = no_signals();
    // SAFETY: the set is initialised.
    unsafe {
        libc::sigaddset(&mut set, signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, null_mut());
    }
}

extern "C" fn die(_: c_int) -> ! {
    // SAFETY: these have no preconditions.
    unsafe {
        libc::signal(libc::SIGSEGV, libc::SIG_DFL);
        unblock(libc::SIGSEGV);
        libc::raise(libc::SIGSEGV);
        libc::abort()
    }
}
