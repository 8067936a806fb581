//! Tasks
//!
//! A task is the outside view of a running machine: one latch that carries its result, and one that
//! asks it to stop. A hand-written machine calls `xco_task_done` in its last step; a cotask does so
//! for you.

use crate::event::{Cancel, Latch};
use crate::mach::Mach;
use crate::ptr::{Out, Ptr};
use crate::wait::Event;

#[repr(C)]
pub struct Task {
    pub mach: Option<Ptr<Mach>>,
    /// Its payload is the task's result.
    pub done: Latch,
    pub cancel: Cancel,
}

impl Task {
    pub(crate) fn new(mach: Option<Ptr<Mach>>) -> Self {
        Self { mach, done: Latch::new(), cancel: Cancel::new() }
    }
}

/// Makes `task` the unfinished, uncancelled task of `mach`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_task_init(task: Out<Task>, mach: Option<Ptr<Mach>>) {
    task.write(Task::new(mach));
}

/// Finishes the task with the result `value`. Only the first call counts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_task_done(task: Ptr<Task>, value: usize) {
    field!(task, done).set(value);
}

/// The event that joins the task.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_task_done_event(task: Ptr<Task>) -> Ptr<Event> {
    field!(task, done.base)
}

/// The task's token. This cancels nothing: pass the result to `xco_cancel_set` for that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_task_cancel(task: Ptr<Task>) -> Ptr<Cancel> {
    field!(task, cancel)
}

/// Whether the task has a result.
#[unsafe(no_mangle)]
pub extern "C" fn xco_task_finished(task: &Task) -> bool {
    task.done.set.get()
}

/// Whether the task has been asked to stop.
#[unsafe(no_mangle)]
pub extern "C" fn xco_task_is_cancelled(task: &Task) -> bool {
    task.cancel.set.get()
}

/// The machine that runs the task.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_task_mach(task: Ptr<Task>) -> Option<Ptr<Mach>> {
    task.mach
}
