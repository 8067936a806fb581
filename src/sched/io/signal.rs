//! Signals
//!
//! A signal can be waited for like any other input, from a fiber on any thread:
//!
//! ```c
//! int signals = xco_io_catch_signals((int[]){SIGINT, SIGTERM}, 2);
//! xco_io_wait_signal(signals, XCO_FOREVER);
//! xco_sched_cancel_all(xco_sched_self());
//! ```
//!
//! # Implementation
//! A handler writes the signal's number to the pipe of each subscriber. Unlike a signalfd, that
//! needs no signal to be blocked in threads that the library does not own.

use core::cell::Cell;
use core::ffi::c_int;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize};

use super::calls::perform;
use super::descriptor::{Class, register};
use super::op::{IoOp, XCO_IO_READ};
use super::sys::{self, Owned};
use crate::sched::Fiber;
use crate::sched::os::fork::{self, Shared};
use crate::sched::os::{Errno, Result, ToC, keeping_errno, set_signal_action, signal_action};

/// Changed only under the lock of `REPLACED`. The other fields are valid while `signals` is set.
struct Subscriber {
    /// Bit `n - 1` for signal `n`.
    signals: AtomicU64,
    /// The same for those that found the pipe full, so that a flood of one cannot hide another.
    missed: AtomicU64,
    reader: AtomicI32,
    writer: AtomicI32,
    /// A forked child shares the pipe, and must not write to it.
    generation: AtomicUsize,
}

static SUBSCRIBERS: [Subscriber; 256] = [const {
    Subscriber {
        signals: AtomicU64::new(0),
        missed: AtomicU64::new(0),
        reader: AtomicI32::new(0),
        writer: AtomicI32::new(0),
        generation: AtomicUsize::new(0),
    }
}; _];

/// How many handlers are running, and may be about to use a writer.
static HANDLERS: AtomicUsize = AtomicUsize::new(0);

type Replaced = [Cell<Option<libc::sigaction>>; u64::BITS as usize];

/// What each signal that we catch did before.
static REPLACED: Shared<Replaced> = Shared::new([const { Cell::new(None) }; _]);

extern "C" fn on_signal(signal: c_int) {
    HANDLERS.fetch_add(1, SeqCst);
    keeping_errno(|| {
        for subscriber in &SUBSCRIBERS {
            if subscriber.signals.load(SeqCst) >> (signal - 1) & 1 != 0
                && subscriber.generation.load(Relaxed) == fork::generation()
            {
                let (writer, number) = (subscriber.writer.load(Relaxed), signal as u8);
                // SAFETY: the byte is readable.
                if unsafe { libc::write(writer, (&raw const number).cast(), 1) } < 0 {
                    subscriber.missed.fetch_or(1 << (signal - 1), Relaxed);
                }
            }
        }
    });
    HANDLERS.fetch_sub(1, SeqCst);
}

/// Catches exactly the signals that have a subscriber in this process.
fn update_handlers(replaced: &Replaced) -> Result<()> {
    let ours =
        SUBSCRIBERS.iter().filter(|each| each.generation.load(Relaxed) == fork::generation());
    let wanted = ours.fold(0, |all, each| all | each.signals.load(Relaxed));
    for (signal, previous) in (1..).zip(replaced) {
        match (wanted >> (signal - 1) & 1 != 0, previous.get()) {
            (true, None) => {
                let before = signal_action(signal)?;
                let sa_sigaction = on_signal as *const () as usize;
                // A fiber's stack may have no room for a signal's frame.
                let flags = libc::SA_RESTART | libc::SA_ONSTACK;
                let mut action = before;
                (action.sa_sigaction, action.sa_flags) = (sa_sigaction, flags);
                // SAFETY: the handler is safe for any signal.
                unsafe { set_signal_action(signal, &action)? };
                previous.set(Some(before));
            }
            (false, Some(before)) => {
                // SAFETY: the program had installed it.
                unsafe { set_signal_action(signal, &before)? };
                previous.set(None);
            }
            _ => {}
        }
    }
    Ok(())
}

/// Gives a forked child the dispositions that the program had before it caught anything.
pub(crate) fn forget_signals() {
    HANDLERS.store(0, SeqCst);
    let _ = REPLACED.with(update_handlers);
}

fn subscribe(signals: &[c_int]) -> Result<c_int> {
    let mut set = 0;
    for &signal in signals {
        // A fault would recur as soon as the handler returned.
        let is_fault = matches!(signal, libc::SIGSEGV | libc::SIGBUS | libc::SIGILL | libc::SIGFPE);
        if is_fault || !(1..=u64::BITS as c_int).contains(&signal) {
            return Err(Errno::INVAL);
        }
        set |= 1 << (signal - 1);
    }
    fork::watch()?;
    let [reader, writer] = sys::pipe()?;
    let fd = reader.release();
    let subscribed = REPLACED.with(|replaced| {
        let free = SUBSCRIBERS.iter().find(|each| each.signals.load(Relaxed) == 0);
        let subscriber = free.ok_or(Errno(libc::EMFILE))?;
        subscriber.missed.store(0, Relaxed);
        subscriber.reader.store(fd, Relaxed);
        subscriber.writer.store(writer.release(), Relaxed);
        subscriber.generation.store(fork::generation(), Relaxed);
        subscriber.signals.store(set, SeqCst);
        update_handlers(replaced)
    });
    subscribed.map(|()| register(fd, Class::Signals)).inspect_err(|_| {
        unsubscribe(fd);
        drop(Owned(fd));
    })
}

fn subscriber_of(reader: c_int) -> Option<&'static Subscriber> {
    let mut active = SUBSCRIBERS.iter().filter(|each| each.signals.load(SeqCst) != 0);
    active.find(|each| each.reader.load(Relaxed) == reader)
}

fn next_signal(fd: c_int, deadline: u64) -> Result<c_int> {
    Fiber::calling()?;
    let missed = &subscriber_of(fd).ok_or(Errno::BADF)?.missed;
    let without_lowest = |set: u64| (set != 0).then(|| set & (set - 1));
    if let Ok(set) = missed.fetch_update(Relaxed, Relaxed, without_lowest) {
        return Ok(set.trailing_zeros() as c_int + 1);
    }
    let mut number = 0u8;
    perform(IoOp::new(XCO_IO_READ, fd, (&raw mut number).cast(), 1), deadline)?;
    Ok(number.into())
}

/// Stops writing to the pipe that `reader` reads.
pub(super) fn unsubscribe(reader: c_int) {
    REPLACED.with(|replaced| {
        let Some(subscriber) = subscriber_of(reader) else { return };
        subscriber.signals.store(0, SeqCst);
        let _ = update_handlers(replaced);
        while HANDLERS.load(SeqCst) > 0 {
            std::thread::yield_now();
        }
        drop(Owned(subscriber.writer.load(Relaxed)));
    });
}

/// Catches the `count` signals in `signals` from now on, and returns a descriptor to wait on. Each
/// such descriptor gets every signal that it asked for, as one byte. When the last of them is
/// closed, with `xco_io_close`, the signal does again what it did before; so it does in a forked
/// child. It works outside a fiber too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_catch_signals(signals: *const c_int, count: c_int) -> c_int {
    if signals.is_null() || count <= 0 {
        return Errno::INVAL.to_c();
    }
    // SAFETY: the caller's contract.
    subscribe(unsafe { core::slice::from_raw_parts(signals, count as usize) }).to_c()
}

/// Returns the number of the next signal on a descriptor from `xco_io_catch_signals`.
#[unsafe(no_mangle)]
pub extern "C" fn xco_io_wait_signal(fd: c_int, deadline: u64) -> c_int {
    next_signal(fd, deadline).to_c()
}
