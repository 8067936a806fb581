//! The library as a C program sees it, and wrappers that turn its out-parameters and lists into
//! values that can be compared.

mod types;

use std::ffi::c_void;
use std::iter::successors;
use std::ptr::null_mut;
pub use std::ptr::read;

pub use types::*;

pub use crate::memory::free;

unsafe extern "C" {
    fn xco_waiter_init(waiter: *mut Waiter, fire: unsafe extern "C" fn(*mut Waiter, usize));
    pub fn xco_event_poll(event: *mut Event, out: *mut usize, waiter: *mut Waiter) -> bool;
    pub fn xco_event_unpark(event: *mut Event, waiter: *mut Waiter);

    pub fn xco_latch_init(latch: *mut Latch);
    pub fn xco_latch_set(latch: *mut Latch, value: usize);
    pub fn xco_cancel_set(cancel: *mut Latch);
    pub fn xco_countdown_init(countdown: *mut Countdown, count: usize);
    pub fn xco_countdown_add(countdown: *mut Countdown, count: usize);
    pub fn xco_countdown_done(countdown: *mut Countdown);
    pub fn xco_notify_init(notify: *mut Notify);
    pub fn xco_notify_one(notify: *mut Notify);
    pub fn xco_notify_all(notify: *mut Notify);
    pub fn xco_broadcast_init(broadcast: *mut Broadcast);
    pub fn xco_broadcast_publish(broadcast: *mut Broadcast, value: usize);
    pub fn xco_semaphore_init(semaphore: *mut Semaphore, permits: usize);
    pub fn xco_semaphore_release(semaphore: *mut Semaphore, count: usize);

    pub fn xco_queue_init(queue: *mut Queue, buffer: *mut usize, capacity: usize, policy: Policy);
    pub fn xco_queue_send_poll(queue: *mut Queue, value: usize, sender: *mut SendWaiter) -> Sent;
    pub fn xco_queue_send_unpark(queue: *mut Queue, sender: *mut SendWaiter);
    fn xco_queue_recv(queue: *mut Queue, out: *mut usize) -> Received;
    pub fn xco_queue_close(queue: *mut Queue);
    pub fn xco_queue_send_op_init(op: *mut SendOp, queue: *mut Queue, value: usize);
    pub fn xco_queue_send_op_deinit(op: *mut SendOp);

    pub fn xco_select_event_init(
        select: *mut Select,
        inputs: *mut SelectInput,
        count: usize,
        sources: *mut *mut Event,
    );
    pub fn xco_allof_event_init(
        select: *mut Select,
        inputs: *mut SelectInput,
        count: usize,
        sources: *mut *mut Event,
    );
    pub fn xco_select_event_deinit(select: *mut Select);

    pub fn xco_pairing_heap_init(heap: *mut Heap);
    pub fn xco_timers_insert(heap: *mut Heap, timer: *mut Timer);
    pub fn xco_timers_cancel(heap: *mut Heap, timer: *mut Timer);
    pub fn xco_timers_advance(heap: *mut Heap, now: u64);
    pub fn xco_timers_peek(heap: *mut Heap) -> u64;
    pub fn xco_timer_init(timer: *mut Timer, heap: *mut Heap, deadline: u64);
    pub fn xco_timer_deinit(timer: *mut Timer);
    pub fn xco_timeout_init(timeout: *mut Timeout, heap: *mut Heap, deadline: u64);
    pub fn xco_timeout_deinit(timeout: *mut Timeout);
    pub fn xco_ticker_init(ticker: *mut Ticker, heap: *mut Heap, period: u64, first: u64);
    pub fn xco_ticker_deinit(ticker: *mut Ticker);

    pub fn xco_task_init(task: *mut Task, machine: *mut c_void);
    pub fn xco_task_done(task: *mut Task, result: usize);
    pub fn xco_task_group_init(group: *mut Group);
    pub fn xco_task_group_attach(group: *mut Group, task: *mut Task, slot: *mut GroupAttach);
    pub fn xco_task_group_cancel(group: *mut Group);

    pub fn xco_rt_init(runtime: *mut Runtime);
    fn xco_rt_take_ops(runtime: *mut Runtime, tail: *mut *mut Op) -> *mut Op;
    pub fn xco_op_submit(runtime: *mut Runtime, op: *mut Op);
    pub fn xco_op_cancel(op: *mut Op);
    pub fn xco_op_complete(op: *mut Op, status: OpStatus);
    pub fn xco_op_is_pending(op: *mut Op) -> bool;
}

const UNTOUCHED: usize = 0x5eed;

pub unsafe fn watcher_init(watcher: *mut SendWaiter) {
    unsafe { xco_waiter_init(watcher.cast(), crate::script::fired) }
}

pub unsafe fn poll(event: *mut Event, waiter: *mut Waiter) -> Option<usize> {
    let mut out = UNTOUCHED;
    let ready = unsafe { xco_event_poll(event, &mut out, waiter) };
    assert!(ready || out == UNTOUCHED, "a poll that is not ready wrote {out}");
    ready.then_some(out)
}

pub unsafe fn receive(queue: *mut Queue) -> (Received, Option<usize>) {
    let mut out = UNTOUCHED;
    let status = unsafe { xco_queue_recv(queue, &mut out) };
    (status, (out != UNTOUCHED).then_some(out))
}

pub unsafe fn buffered(queue: *mut Queue) -> Vec<usize> {
    let Queue { buf, cap, head, len, .. } = unsafe { queue.read() };
    (head..head + len).map(|index| unsafe { buf.add(index % cap).read() }).collect()
}

/// The nodes from `first` to NULL. A cycle gives a list longer than any in the model.
fn walk<T>(first: *mut T, next: impl Fn(*mut T) -> *mut T) -> Vec<*mut T> {
    let node = |pointer: *mut T| (!pointer.is_null()).then_some(pointer);
    successors(node(first), |&last| node(next(last))).take(1000).collect()
}

/// The same for a list that must also lead back from `last`.
fn walk_both_ways<T>(
    (first, last): (*mut T, *mut T),
    links: impl Fn(*mut T) -> (*mut T, *mut T),
) -> Vec<*mut T> {
    let forwards = walk(first, |node| links(node).0);
    let backwards = walk(last, |node| links(node).1);
    assert!(forwards.iter().rev().eq(&backwards), "{forwards:?} leads back by {backwards:?}");
    forwards
}

pub unsafe fn waiters(head: *mut *mut Waiter) -> Vec<*mut Waiter> {
    unsafe { walk(*head, |waiter| (*waiter).next) }
}

pub unsafe fn slots(group: *mut Group) -> Vec<*mut GroupAttach> {
    unsafe { walk_both_ways(((*group).head, (*group).tail), |slot| ((*slot).next, (*slot).prev)) }
}

unsafe fn ops(first: *mut Op, last: *mut Op) -> Vec<*mut Op> {
    unsafe { walk_both_ways((first, last), |op| ((*op).next, (*op).prev)) }
}

pub unsafe fn pending_ops(runtime: *mut Runtime) -> Vec<*mut Op> {
    unsafe { ops((*runtime).op_head, (*runtime).op_tail) }
}

pub unsafe fn take_ops(runtime: *mut Runtime) -> Vec<*mut Op> {
    let mut last = null_mut();
    unsafe { ops(xco_rt_take_ops(runtime, &mut last), last) }
}
