//! `pthread_exit`, and the clean-up handlers that it runs.
//!
//! In C++ those are destructors, which the unwinder calls. In C each is a `setjmp` buffer on a
//! chain, to which the unwinder jumps when it gets to that frame. libc keeps the chain with the
//! real thread, so a simulated one has its own.

use core::ffi::{c_int, c_void};
use core::ptr::null_mut;

use crate::sched::sys::Result;
use crate::sim::kernel::{Process, with_process};

/// The words of registers in glibc's `jmp_buf`.
const REGISTERS: usize = if cfg!(target_arch = "x86_64") {
    8
} else if cfg!(target_arch = "aarch64") {
    22
} else {
    26
};

/// glibc's `__pthread_unwind_buf_t`, which begins as a `jmp_buf` does.
#[repr(C)]
pub struct Handler {
    registers: [usize; REGISTERS],
    has_signal_mask: c_int,
    older: *mut Handler,
}

/// An `_Unwind_Exception`, with the thread's result.
#[repr(C)]
struct Exception {
    class: u64,
    on_caught: extern "C" fn(),
    unwinders: [usize; 4],
    result: *mut c_void,
}

type Stop = unsafe extern "C" fn(c_int, c_int, u64, *mut Exception, *mut c_void, usize) -> c_int;

unsafe extern "C" {
    fn _Unwind_ForcedUnwind(exception: *mut Exception, stop: Stop, argument: usize) -> c_int;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
    fn siglongjmp(target: *mut Handler, value: c_int) -> !;
}

simulated! {
    fn pthread_exit(result: *mut c_void) -> () { |process| exit(process, result) as Result<()> }
    fn thrd_exit(result: c_int) -> () { |process| exit(process, result as _) as Result<()> }
    // A handler calls this when it has run.
    fn __pthread_unwind_next(_handler: *mut Handler) -> () { |it| unwind(it) as Result<()> }
}

pub(super) mod diverted {
    use super::*;

    // The handlers of a fiber that does not stand for its thread are left out, as in xco-hook.
    diverted! {
        fn __pthread_register_cancel(handler), also __pthread_register_cancel_defer {
            |process| Ok(_ = process.caller().stands_for_thread().then(|| {
                let handler = handler.cast::<Handler>();
                (*handler).older = process.pthread().clean_up.replace(handler.cast()).cast();
            }))
        }
        fn __pthread_unregister_cancel(handler), also __pthread_unregister_cancel_restore {
            |process| Ok(_ = process.caller().stands_for_thread().then(|| {
                process.pthread().clean_up.set((*handler.cast::<Handler>()).older.cast());
            }))
        }
    }
}

/// # Safety
/// `setjmp` has filled the buffer in.
pub unsafe fn note_jump(target: *const c_void) {
    // SAFETY: the caller's contract.
    let restores_mask = || unsafe { (*target.cast::<Handler>()).has_signal_mask } != 0;
    with_process(|process| process.pthread().signals.leave_handlers(restores_mask()));
}

fn exception_of(process: &Process) -> *mut Exception {
    const _: () = assert!(size_of::<Exception>() <= size_of::<[u128; 4]>());
    process.pthread().exception.as_ptr().cast()
}

/// Unwinds the caller's stack, and ends it.
pub fn exit(process: &Process, result: *mut c_void) -> ! {
    extern "C" fn on_caught() {
        misuse!(
            "pthread_exit",
            "a handler has caught the end of the thread, and not thrown it again"
        );
    }
    if process.caller().stands_for_thread() {
        process.pthread().cancellation.is_disabled.set(true);
    }
    process.pthreads.at_exit.set(Some(|process| _ = super::files::stdio::flush_streams(process)));
    // SAFETY: the room is large enough, and is for this.
    unsafe {
        exception_of(process).write(Exception { class: 0, on_caught, unwinders: [0; _], result });
        unwind(process)
    }
}

/// # Safety
/// `exit` has been called.
unsafe fn unwind(process: &Process) -> ! {
    // SAFETY: the caller's contract. If a frame cannot be unwound, the thread ends there.
    unsafe {
        _Unwind_ForcedUnwind(exception_of(process), stop as Stop, 0);
        leave_frame(process, usize::MAX);
    }
    unreachable!("it has jumped to a handler, or has ended")
}

unsafe extern "C" fn stop(
    _version: c_int,
    actions: c_int,
    _class: u64,
    _exception: *mut Exception,
    context: *mut c_void,
    _argument: usize,
) -> c_int {
    const END_OF_STACK: c_int = 16;
    // SAFETY: the unwinder passes a valid context, and `unwind` has called it.
    with_process(|process| unsafe {
        let is_last = actions & END_OF_STACK != 0;
        leave_frame(process, if is_last { usize::MAX } else { _Unwind_GetCFA(context) });
    });
    0
}

/// Jumps to the newest handler if the unwinder has passed its frame, and ends the caller at the
/// top of the stack.
///
/// # Safety
/// As for `unwind`.
unsafe fn leave_frame(process: &Process, frame: usize) {
    let chain = &process.pthread().clean_up;
    let newest = if process.caller().stands_for_thread() { chain.get().cast() } else { null_mut() };
    // SAFETY: a handler on the chain lies in a frame that is still open.
    unsafe {
        match <*mut Handler>::as_ref(newest) {
            Some(handler) if frame > newest.addr() => {
                chain.set(handler.older.cast());
                siglongjmp(newest, 1)
            }
            None if frame == usize::MAX => process.exit_pthread((*exception_of(process)).result),
            _ => {}
        }
    }
}
