//! Making one call on a thread of its own, while the fiber waits.
//!
//! It is for a call that may take any time and cannot be tried. On the pool, a few of those would
//! leave no thread for files. A new thread also has the caller's credentials and signal mask.

use core::cell::Cell;
use core::ffi::c_void;
use core::fmt;

use super::scheduler::{Caller, FOREVER};
use crate::event::Latch;
use crate::ptr::Ptr;
use crate::sched::fiber::{External, Message};
use crate::sched::sys::thread::Thread;

/// It lies in the frame of the fiber that waits.
struct Job {
    work: *mut dyn FnMut(),
    thread: Cell<Option<Thread>>,
    /// The thread sends it when the work is done.
    message: Message,
    done: Latch,
}

extern "C" fn run(job: *mut c_void) -> *mut c_void {
    // SAFETY: the argument is the job, and its fiber touches nothing until the message has arrived.
    unsafe {
        let job = Ptr::from_raw(job.cast::<Job>());
        (*job.work)();
        field!(job, message).send();
    }
    core::ptr::null_mut()
}

impl External for Ptr<Job> {
    fn done(&self) -> Ptr<Latch> {
        field!(*self, done)
    }

    fn cancel(&self) {}

    fn release_result(&self) {
        self.thread.take().into_iter().for_each(Thread::join);
    }
}

impl fmt::Display for Ptr<Job> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("waiting for a call on another thread")
    }
}

impl Caller {
    /// No cancel or deadline ends the wait. If no thread can be started, `work` runs here.
    pub(super) fn on_own_thread<R>(self, work: impl Fn() -> R) -> R {
        let mut result = None;
        let keep: &mut dyn FnMut() = &mut || result = Some(work());
        // SAFETY: the callback accepts its field, and the thread is joined before the job or the
        // closure goes.
        unsafe {
            let on_arrival = callback!(Job, message, |job: Ptr<Job>, _| field!(job, done).set(0));
            let message = Message::new(self.0.executor, on_arrival);
            let work = core::mem::transmute::<&mut dyn FnMut(), *mut dyn FnMut()>(keep);
            let mut job = Job { work, thread: Cell::new(None), message, done: Latch::new() };
            let job = Ptr::from_raw(&raw mut job);
            if let Ok(thread) = Thread::start(run, job.as_raw().cast()) {
                job.thread.set(Some(thread));
                self.0.wait_for_regardless(&job, FOREVER);
                job.release_result();
            }
        }
        result.unwrap_or_else(work)
    }
}
