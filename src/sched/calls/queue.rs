//! Sending and receiving. The commonest cases are dealt with first, in code that needs no frame.

use core::ffi::c_int;

use crate::event::queue::Queue;
use crate::event::queue::QueuePolicy::XCO_QUEUE_BLOCK;
use crate::event::queue::QueueSendStatus::*;
use crate::ptr::{Out, Ptr, store};
use crate::sched::fiber::{Fiber, Wait};
use crate::sched::sys::{Errno, ToC};
use crate::sched::timer::XCO_FOREVER;
use crate::sched::util::{unlikely, usually};
use crate::wait::WaitList;

/// The first waiter, if it is a fiber that inline code can make ready. This disarms the timer of
/// its deadline, so the caller must then make it ready.
#[inline(always)]
fn disarmed_fiber(line: &WaitList) -> Option<Ptr<Fiber>> {
    Fiber::of_waiter(line.first()?).filter(|fiber| fiber.try_to_disarm())
}

#[cold]
#[inline(never)]
extern "C" fn send(queue: Ptr<Queue>, value: usize, deadline: u64) -> c_int {
    if Fiber::gets_one_try(deadline) && queue.send(value, None) == XCO_QSEND_ACCEPTED {
        return 0;
    }
    let fiber = match Fiber::calling() {
        Ok(fiber) => fiber,
        Err(error) => return error.to_c(),
    };
    match queue.send(value, None) {
        XCO_QSEND_ACCEPTED => 0,
        XCO_QSEND_CLOSED => Errno::PIPE.to_c(),
        XCO_QSEND_BLOCKED if fiber.executor.is_past(deadline) => Errno::TIMEDOUT.to_c(),
        XCO_QSEND_BLOCKED => await_room(queue, value, deadline, fiber),
    }
}

#[inline(always)]
fn await_room(queue: Ptr<Queue>, value: usize, deadline: u64, fiber: Ptr<Fiber>) -> c_int {
    fiber.waiter.value.set(value);
    queue.senders().park(Some(fiber.waiter()));
    fiber.block_on(Wait::Send(queue), None, deadline)
}

#[cold]
#[inline(never)]
extern "C" fn receive(queue: Ptr<Queue>, out: Option<Out<usize>>, deadline: u64) -> c_int {
    let fiber = match Fiber::calling() {
        Ok(fiber) => fiber,
        Err(error) => return error.to_c(),
    };
    if queue.len.get() > 0 || !queue.send_head.is_empty() {
        queue.receive(out);
        0
    } else if queue.closed.get() {
        Errno::PIPE.to_c()
    } else if fiber.executor.is_past(deadline) {
        Errno::TIMEDOUT.to_c()
    } else {
        await_value(queue, out, deadline, fiber)
    }
}

#[inline(always)]
fn await_value(
    queue: Ptr<Queue>,
    out: Option<Out<usize>>,
    deadline: u64,
    fiber: Ptr<Fiber>,
) -> c_int {
    queue.receivers().park(Some(fiber.waiter()));
    fiber.block_on(Wait::Receive(queue), out, deadline)
}

/// Sends `value`. Returns `-EPIPE` if the queue is closed before it has taken the value. With a
/// deadline of 0, a queue that has room takes it even from a fiber that is cancelled or past a
/// pushed deadline, so that clean-up can give things back.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_fiber_send(queue: Ptr<Queue>, value: usize, deadline: u64) -> c_int {
    let Some(fiber) = Fiber::allowed() else { return send(queue, value, deadline) };
    if queue.recv_head.is_empty() {
        if unlikely(queue.closed.get()) {
            return Errno::PIPE.to_c();
        }
        if queue.push(value) {
            return 0;
        }
        if deadline == XCO_FOREVER && queue.policy == XCO_QUEUE_BLOCK {
            return await_room(queue, value, XCO_FOREVER, fiber);
        }
    } else if let Some(receiver) = usually(disarmed_fiber(&queue.recv_head)) {
        queue.receivers().pop();
        receiver.deliver(value, Ok(()));
        return 0;
    }
    send(queue, value, deadline)
}

/// Receives a value into `out`, which may be NULL. Returns `-EPIPE` once the queue is closed and
/// drained. A queue that fibers wait on must outlive the call that closes it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_fiber_recv(
    queue: Ptr<Queue>,
    out: Option<Out<usize>>,
    deadline: u64,
) -> c_int {
    if let Some(fiber) = Fiber::allowed() {
        if queue.send_head.is_empty() {
            if let Some(value) = queue.pop() {
                store(out, value);
                return 0;
            }
            if deadline == XCO_FOREVER && !queue.closed.get() {
                return await_value(queue, out, XCO_FOREVER, fiber);
            }
        } else if queue.cap == 0
            && let Some(sender) = disarmed_fiber(&queue.send_head)
        {
            queue.senders().pop();
            store(out, sender.waiter.value.get());
            sender.deliver(1, Ok(()));
            return 0;
        }
    }
    receive(queue, out, deadline)
}
