//! The ways to make a process that do not run the handlers of `pthread_atfork`.

use core::ffi::{c_int, c_void};

use libc::pid_t;

use super::scheduler;

hooks! {
    #[allow(non_snake_case)]
    fn _Fork() -> pid_t { always note_if_child(real::_Fork().into()) as pid_t }

    // Its last three arguments are optional.
    fn clone(
        function: Option<Start>, stack: usize, flags: c_int, argument: *mut c_void,
        parent: usize, tls: usize, child: usize,
    ) -> c_int {
        always match function.filter(|_| flags & libc::CLONE_VM == 0) {
            Some(function) => {
                let mut start = (function, argument);
                let start = (&raw mut start).cast();
                real::clone(Some(start_copy), stack, flags, start, parent, tls, child)
            }
            None => real::clone(function, stack, flags, argument, parent, tls, child),
        }
    }
}

type Start = unsafe extern "C" fn(*mut c_void) -> c_int;

unsafe extern "C" fn start_copy(start: *mut c_void) -> c_int {
    scheduler::note_bare_child();
    // SAFETY: the child has a copy of the frame in which the hook put these.
    unsafe {
        let (function, argument) = *start.cast::<(Start, *mut c_void)>();
        function(argument)
    }
}

frameless_hook! {
    fn vfork() -> pid_t {
        // A simulation refuses `fork`.
        if super::scheduler::is_simulated() {
            return Some(libc::fork);
        }
        // SAFETY: the word is this thread's.
        unsafe { vfork_parent().write(this_process()) };
        None
    }
}

/// Passes on the result of a call that has made a copy of the process.
pub(super) fn note_if_child(result: i64) -> i64 {
    if result == 0 {
        scheduler::note_bare_child();
    }
    result
}

thread_local_word! {
    static VFORK_PARENT;
    fn vfork_parent;
}

/// Whether this is a child of `vfork`. It shares the memory of its parent, whose scheduler must not
/// hear of its calls.
#[inline]
pub(super) fn is_vfork_child() -> bool {
    // SAFETY: the word is this thread's.
    unsafe { vfork_parent().read() != 0 && is_still_child() }
}

/// The process's id, and above it a count that only a real fork changes.
fn this_process() -> usize {
    // SAFETY: no preconditions.
    scheduler::forks() << 32 | unsafe { libc::getpid() } as usize
}

/// No code of ours runs when `vfork` returns, so the parent's next call clears the word.
#[cold]
fn is_still_child() -> bool {
    // SAFETY: the word is this thread's.
    unsafe {
        let is_child = (1..1 << 32).contains(&(vfork_parent().read() ^ this_process()));
        if !is_child {
            vfork_parent().write(0);
        }
        is_child
    }
}
