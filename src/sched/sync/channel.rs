//! A channel between threads.
//!
//! | File | Job |
//! |---|---|
//! | `ring` | The buffer, with a lock at each end |
//! | `line` | The waiters in one direction, and their order |
//! | `lines` | How the waiting senders and receivers are served |
//! | `mailbox` | How one case of a select wins, and how its fiber's thread hears of that |
//! | `operations` | Sending, receiving, closing, and joining or leaving a line |
//!
//! Those five know nothing of fibers, and tests/loom compiles them. This file joins them to a
//! scheduler, and `wait` to a fiber that waits for one channel alone.

mod line;
mod lines;
mod mailbox;
mod operations;
mod ring;
mod wait;

use core::ptr::NonNull;
use core::sync::atomic::AtomicUsize;
use std::alloc::{Layout, alloc_zeroed};

pub(crate) use self::line::Waiter as ChannelWaiter;
use self::lines::Exchange;
pub(crate) use self::lines::Transfer;
pub(crate) use self::mailbox::{Caller, Mailbox, Rivals, Selector, Win};
pub(crate) use self::operations::AtOwnEnd;
use crate::ptr::Ptr;
use crate::sched::fiber::{Executor, Message};
use crate::sched::seam;
use crate::sched::sys::{Errno, MILLISECOND, Result, allocate, free, monotonic, thread};

/// When a select needs one on a busy thread, the two threads first just nudge each other this many
/// times, since one of them usually goes to sleep. Then each waits for the other, for a time that
/// starts at `FIRST_LINGER` and doubles up to `LONGEST_LINGER`.
const FREE_RETRIES: u32 = 1;
const FIRST_LINGER: u64 = 16_000;
const LONGEST_LINGER: u64 = 4 * MILLISECOND;

pub struct SchedChannel {
    shared: Exchange,
}

/// The pages of a large buffer are committed only as they are used.
fn zeroed_words(count: usize) -> Result<Box<[AtomicUsize]>> {
    if count == 0 {
        return Ok(Box::default());
    }
    let layout = Layout::array::<AtomicUsize>(count).map_err(|_| Errno::NOMEM)?;
    // SAFETY: the size is not zero, the layout is that of the box, and zero is a valid word.
    unsafe {
        let first = NonNull::new(alloc_zeroed(layout)).ok_or(Errno::NOMEM)?;
        Ok(Box::from_raw(NonNull::slice_from_raw_parts(first.cast(), count).as_ptr()))
    }
}

impl SchedChannel {
    /// The result is for `free`.
    pub(crate) fn new(capacity: usize) -> Result<Ptr<Self>> {
        let shared = Exchange::new(zeroed_words(capacity)?);
        Ok(allocate()?.write(Self { shared }))
    }
}

impl Ptr<SchedChannel> {
    #[inline]
    pub(crate) fn shared(self) -> Ptr<Exchange> {
        field!(self, shared)
    }

    /// # Safety
    /// Every call on it has returned, or has had its effect and is about to.
    pub(crate) unsafe fn free(self) {
        self.shared.quiesce();
        // SAFETY: the caller's contract.
        unsafe { free(self) }
    }
}

/// A scheduler's mailbox, and the one message that has it delivered.
pub(crate) struct ChannelInbox {
    pub(crate) mailbox: Mailbox,
    message: Message,
}

fn ring(inbox: Ptr<ChannelInbox>, _: usize) {
    field!(inbox, message).send();
}

fn arrived(inbox: Ptr<ChannelInbox>, _: usize) {
    field!(inbox, mailbox).deliver(linger);
}

fn linger(retries: u32, has_winner: &dyn Fn() -> bool) {
    let Some(doublings) = retries.checked_sub(FREE_RETRIES) else { return };
    if seam::give_way() {
        return;
    }
    let until = monotonic() + LONGEST_LINGER.min(FIRST_LINGER << doublings.min(16));
    while !has_winner() && monotonic() < until {
        thread::yield_now();
    }
}

impl ChannelInbox {
    pub(crate) fn new(executor: Ptr<Executor>) -> Self {
        // SAFETY: each accepts its field of this struct.
        unsafe {
            Self {
                mailbox: Mailbox::new(callback!(ChannelInbox, mailbox, ring)),
                message: Message::new(executor, callback!(ChannelInbox, message, arrived)),
            }
        }
    }

    /// Makes `owner` the thread that the scheduler belongs to.
    pub(crate) fn move_to(&self, owner: usize) {
        while !self.mailbox.move_to(owner) {
            thread::yield_now();
        }
    }
}
