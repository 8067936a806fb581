//! Turning signals into input.
//!
//! A handler writes the signal's number to the pipe of each subscriber. Unlike a signalfd, that
//! needs no signal to be blocked in threads that the library does not own.

use core::cell::Cell;
use core::ffi::c_int;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize};

use super::descriptor::{Kind, register};
use crate::sched::seam;
use crate::sched::sys::fork::{self, ProcessWide};
use crate::sched::sys::signal::{action, set_action};
use crate::sched::sys::{Errno, Owned, Result, c, io, keeping_errno, native, process, thread};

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

type Replaced = [Cell<Option<c::sigaction>>; u64::BITS as usize];

/// What each signal that we catch did before.
static REPLACED: ProcessWide<Replaced> = ProcessWide::new([const { Cell::new(None) }; _]);

extern "C" fn on_signal(signal: c_int) {
    HANDLERS.fetch_add(1, SeqCst);
    keeping_errno(|| {
        for subscriber in &SUBSCRIBERS {
            if subscriber.signals.load(SeqCst) >> (signal - 1) & 1 != 0
                && subscriber.generation.load(Relaxed) == fork::generation()
                && io::write(subscriber.writer.load(Relaxed), &[signal as u8]).is_err()
            {
                subscriber.missed.fetch_or(1 << (signal - 1), Relaxed);
            }
        }
    });
    HANDLERS.fetch_sub(1, SeqCst);
}

/// Whether this is the handler that turns a signal into input.
pub(crate) fn is_catcher(handler: usize) -> bool {
    handler == on_signal as *const () as usize
}

/// Catches exactly the signals that have a subscriber in this process.
fn update_handlers(replaced: &Replaced) -> Result<()> {
    let ours =
        SUBSCRIBERS.iter().filter(|each| each.generation.load(Relaxed) == fork::generation());
    let wanted = ours.fold(0, |all, each| all | each.signals.load(Relaxed));
    for (signal, previous) in (1..).zip(replaced) {
        match (wanted >> (signal - 1) & 1 != 0, previous.get()) {
            (true, None) => {
                let before = action(signal)?;
                let sa_sigaction = on_signal as *const () as usize;
                // A fiber's stack may have no room for a signal's frame.
                let flags = c::SA_RESTART | c::SA_ONSTACK;
                let mut action = before;
                (action.sa_sigaction, action.sa_flags) = (sa_sigaction, flags);
                // SAFETY: the handler is safe for any signal.
                unsafe { set_action(signal, &action)? };
                previous.set(Some(before));
            }
            (false, Some(before)) => {
                // SAFETY: the program had installed it.
                unsafe { set_action(signal, &before)? };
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

/// Returns a descriptor from which each of these signals can be read, as one byte.
pub(crate) fn subscribe(signals: &[c_int]) -> Result<c_int> {
    let mut set = 0;
    for &signal in signals {
        // A fault would recur as soon as the handler returned.
        let is_fault = matches!(signal, c::SIGSEGV | c::SIGBUS | c::SIGILL | c::SIGFPE);
        if is_fault || !(1..=u64::BITS as c_int).contains(&signal) {
            return Err(Errno::INVAL);
        }
        set |= 1 << (signal - 1);
    }
    if let Some(result) = seam::catch_signals(set) {
        return result;
    }
    process::stay_loaded();
    let [reader, writer] = native::pipe()?;
    let fd = reader.release();
    let subscribed = REPLACED.with(|replaced| {
        let free = SUBSCRIBERS.iter().find(|each| each.signals.load(Relaxed) == 0);
        let subscriber = free.ok_or(Errno(c::EMFILE))?;
        subscriber.missed.store(0, Relaxed);
        subscriber.reader.store(fd, Relaxed);
        subscriber.writer.store(writer.release(), Relaxed);
        subscriber.generation.store(fork::generation(), Relaxed);
        subscriber.signals.store(set, SeqCst);
        update_handlers(replaced)
    });
    subscribed.map(|()| register(fd, Kind::Signals)).inspect_err(|_| {
        unsubscribe(fd);
        drop(Owned(fd));
    })
}

fn subscriber_of(reader: c_int) -> Option<&'static Subscriber> {
    let mut active = SUBSCRIBERS.iter().filter(|each| each.signals.load(SeqCst) != 0);
    active.find(|each| each.reader.load(Relaxed) == reader)
}

/// Takes a signal that found the pipe of `reader` full, if there is one.
pub(crate) fn take_missed(reader: c_int) -> Result<Option<c_int>> {
    if seam::is_simulated() {
        let is_ours = super::descriptor::Descriptor::known(reader).kind == Kind::Signals;
        return is_ours.then_some(None).ok_or(Errno::BADF);
    }
    let missed = &subscriber_of(reader).ok_or(Errno::BADF)?.missed;
    let without_lowest = |set: u64| (set != 0).then(|| set & (set - 1));
    let before = missed.fetch_update(Relaxed, Relaxed, without_lowest);
    Ok(before.ok().map(|set| set.trailing_zeros() as c_int + 1))
}

/// Stops writing to the pipe that `reader` reads.
pub(crate) fn unsubscribe(reader: c_int) {
    REPLACED.with(|replaced| {
        let Some(subscriber) = subscriber_of(reader) else { return };
        subscriber.signals.store(0, SeqCst);
        let _ = update_handlers(replaced);
        while HANDLERS.load(SeqCst) > 0 {
            thread::yield_now();
        }
        drop(Owned(subscriber.writer.load(Relaxed)));
    });
}
