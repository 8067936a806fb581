//! Task groups
//!
//! A group joins or cancels a changing set of tasks as one. A task leaves its group when it
//! finishes, and the join event fires when the last one has left. A new group has not fired.

use core::cell::Cell;

use super::Task;
use crate::event::{Cancel, Countdown};
use crate::ptr::{Link, Out, Ptr};
use crate::wait::{Chain, Event, Waiter, chained};

#[repr(C)]
pub struct TaskGroup {
    /// Counts the attached tasks.
    pub pending: Countdown,
    pub cancel: Cancel,
    pub head: Link<GroupAttach>,
    pub tail: Link<GroupAttach>,
}

/// Storage for one task's place in a group.
#[repr(C)]
pub struct GroupAttach {
    /// Waits for the task to finish.
    pub bridge: Waiter,
    pub task: Ptr<Task>,
    pub group: Ptr<TaskGroup>,
    pub next: Link<GroupAttach>,
    pub prev: Link<GroupAttach>,
}

chained!(GroupAttach);

impl GroupAttach {
    fn new(group: Ptr<TaskGroup>, task: Ptr<Task>) -> Self {
        let bridge = Waiter::new(Some(callback!(GroupAttach, bridge, task_finished)));
        Self { bridge, task, group, next: Cell::new(None), prev: Cell::new(None) }
    }
}

fn task_finished(slot: Ptr<GroupAttach>, _result: usize) {
    slot.leave();
}

impl Ptr<GroupAttach> {
    fn leave(self) {
        let group = self.group;
        group.slots().remove(self);
        field!(group, pending).count_down();
    }
}

impl TaskGroup {
    fn slots(&self) -> Chain<'_, GroupAttach> {
        Chain { head: &self.head, tail: &self.tail }
    }
}

impl Ptr<TaskGroup> {
    /// Any slot may leave while a task is being cancelled. So those not yet reached wait in a ring
    /// of their own, from which they can leave as usual, and return to the group one at a time.
    fn cancel_tasks(self) {
        let (Some(first), last) = (self.head.take(), self.tail.take()) else { return };
        let mut ring = GroupAttach::new(self, first.task);
        // SAFETY: the loop ends only when no slot points at `ring` any more.
        let ring = unsafe { Ptr::from_raw(&raw mut ring) };
        self.slots().join(Some(ring), Some(first));
        self.slots().join(last, Some(ring));
        while let Some(slot) = ring.next.get().filter(|&slot| slot != ring) {
            self.slots().remove(slot);
            self.slots().push(slot);
            field!(slot.task, cancel).set(0);
        }
    }
}

/// Makes `group` empty and uncancelled.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_task_group_init(group: Out<TaskGroup>) {
    group.write(TaskGroup {
        pending: Countdown::new(0),
        cancel: Cancel::new(),
        head: Cell::new(None),
        tail: Cell::new(None),
    });
}

/// Adds `task` to the group. If the join event has fired, this arms it again. A task that has
/// already finished leaves at once.
///
/// # Safety
/// `slot` and the group stay in place until the task has finished.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_task_group_attach(
    group: Ptr<TaskGroup>,
    task: Ptr<Task>,
    slot: Out<GroupAttach>,
) {
    let slot = slot.write(GroupAttach::new(group, task));
    group.pending.done.set.set(false);
    group.pending.add(1);
    group.slots().push(slot);
    if task.done.set.get() {
        slot.leave();
    } else {
        task.done.waiters.park(Some(field!(slot, bridge)));
    }
}

/// Cancels every task that is attached now, then sets the group's own token. The join event does
/// not fire before that, even if all the tasks finish meanwhile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_task_group_cancel(group: Ptr<TaskGroup>) {
    if group.pending.remaining.get() == 0 {
        return field!(group, cancel).set(0);
    }
    group.pending.add(1);
    group.cancel_tasks();
    field!(group, cancel).set(0);
    field!(group, pending).count_down();
}

/// The event that fires, with payload 0, when the last task has left.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_task_group_join_event(group: Ptr<TaskGroup>) -> Ptr<Event> {
    field!(group, pending.done.base)
}

/// The token that `xco_task_group_cancel` sets. Setting it yourself does not reach the tasks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_task_group_cancel_handle(group: Ptr<TaskGroup>) -> Ptr<Cancel> {
    field!(group, cancel)
}
