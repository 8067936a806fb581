//! Threads that use channels as a scheduler with one fiber does. Every value that was sent must be
//! received once, and loom reports a thread that is never woken as a deadlock.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::rc::Rc;

use loom::cell::UnsafeCell;
use loom::sync::{Condvar, Mutex};
use loom::thread;

use super::line::Waiter;
use super::lines::{Exchange, Transfer};
use super::mailbox::{Caller, Mailbox, Rivals, Selector};
use super::operations::AtOwnEnd;
use crate::atomic::AtomicUsize;
use crate::ptr::Ptr;
use crate::sched::sys::Result;

/// How a select waits. The last three also have a local case, and so are guarded.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Plain,
    /// Its deadline passes as soon as it has parked.
    TimesOut,
    Sleeps,
    /// Its scheduler answers rings, but never sleeps.
    Busy,
    /// Its scheduler sleeps for a moment, and then a queue hands it a value.
    LocalCaseFires,
}

#[derive(Clone, Copy)]
pub enum Step {
    Select(Style, &'static [(usize, Transfer)]),
    Close(usize),
}

/// A way to misuse the channel, which the model must notice.
#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    NoGuard,
    BusyThreadIgnoresRings,
}

struct Scheduler {
    mailbox: Mailbox,
    id: usize,
    is_rung: Mutex<bool>,
    bell: Condvar,
    fault: Option<Fault>,
}

struct Select {
    selector: Selector,
    /// Only the select's own thread may touch it, which loom checks.
    is_woken: UnsafeCell<bool>,
}

fn pointer<T>(object: &T) -> Ptr<T> {
    // SAFETY: each object outlives the threads or the select that use it.
    unsafe { Ptr::from_raw(std::ptr::from_ref(object).cast_mut()) }
}

fn ring(scheduler: Ptr<Scheduler>, _: usize) {
    let was_rung = std::mem::replace(&mut *scheduler.is_rung.lock().unwrap(), true);
    assert!(!was_rung, "the one message was posted twice");
    scheduler.bell.notify_one();
}

fn on_win(select: Ptr<Select>, _: usize) {
    // SAFETY: loom checks the access.
    select.is_woken.with_mut(|it| unsafe { *it = true });
}

/// Overwrites the object, so that a thread which still uses it crashes.
fn poison<T>(object: &mut MaybeUninit<T>) {
    // SAFETY: it is not read again.
    unsafe { object.as_mut_ptr().write_bytes(0xa5, 1) }
}

impl Ptr<Scheduler> {
    fn caller(self) -> Caller {
        Caller { thread: self.id, mailbox: Some(field!(self, mailbox)) }
    }

    fn await_ring(self) {
        let mut is_rung = self.is_rung.lock().unwrap();
        while !std::mem::take(&mut *is_rung) {
            is_rung = self.bell.wait(is_rung).unwrap();
        }
    }

    fn deliver(self, style: Style) {
        field!(self, mailbox).deliver(|retries, has_winner| {
            // Two threads that never sleep meet only because one waits for long enough in the end.
            while style == Style::Busy && retries > 0 && !has_winner() {
                thread::yield_now();
            }
        });
    }

    fn wait(self, select: Ptr<Select>, style: Style) {
        let mailbox = field!(self, mailbox);
        // SAFETY: loom checks the access.
        let is_woken = || select.is_woken.with(|it| unsafe { *it });
        if style == Style::LocalCaseFires {
            mailbox.open_during(|| drop(self.is_rung.lock()));
            assert!(is_woken() || field!(select, selector).decide().is_none(), "two cases won");
        }
        while !matches!(style, Style::TimesOut | Style::LocalCaseFires) && !is_woken() {
            if style == Style::Busy {
                self.await_ring();
            } else {
                mailbox.open_during(|| self.await_ring());
            }
            if style != Style::Busy || self.fault != Some(Fault::BusyThreadIgnoresRings) {
                self.deliver(style);
            }
        }
    }

    /// The winner's index and its result.
    fn select(
        self,
        style: Style,
        cases: &[(Ptr<Exchange>, Transfer)],
    ) -> Option<(usize, Result<usize>)> {
        let has_local_case = !matches!(style, Style::Plain | Style::TimesOut);
        let rivals = match cases.len() {
            _ if has_local_case && self.fault != Some(Fault::NoGuard) => Rivals::Local,
            1 => Rivals::None,
            _ => Rivals::Channels,
        };
        // A single call tries its own end, and then tries again and parks in one step.
        let is_single = cases.len() == 1 && !has_local_case;
        if is_single && let AtOwnEnd::Done(value) = cases[0].0.try_at_own_end(cases[0].1, || false)
        {
            return Some((0, Ok(value)));
        }
        for (index, &(channel, transfer)) in cases.iter().enumerate().filter(|_| !is_single) {
            if let Some(result) = channel.try_transfer(transfer, self.caller()) {
                return Some((index, result));
            }
        }
        let mut storage = (MaybeUninit::uninit(), [const { MaybeUninit::uninit() }; 2]);
        let select = pointer(storage.0.write(Select {
            // SAFETY: the callback accepts a select.
            selector: unsafe {
                Selector::new(self.caller(), rivals, callback!(Select, selector, on_win))
            },
            is_woken: UnsafeCell::new(false),
        }));
        let selector = field!(select, selector);
        let mut waiters = Vec::new();
        for (&(channel, transfer), place) in cases.iter().zip(&mut storage.1) {
            let waiter = pointer(place.write(Waiter::new(selector, channel, transfer)));
            waiters.push(waiter);
            // SAFETY: it stays until the selector has left.
            unsafe {
                if !is_single {
                    waiter.park(self.caller());
                } else if let Some(result) =
                    channel.transfer_or_park(transfer, self.caller(), || Some(waiter))
                {
                    return Some((0, result));
                }
            }
        }
        self.wait(select, style);
        let win = selector.leave(|| self.caller());
        poison(&mut storage.0);
        storage.1.iter_mut().for_each(poison);
        win.map(|(winner, result)| (waiters.iter().position(|&it| it == winner).unwrap(), result))
    }
}

/// Values that were sent count up, and values that were received count down.
#[derive(Default)]
struct Tally([Cell<isize>; 4]);

impl Tally {
    fn add(&self, value: usize, amount: isize) {
        self.0[value].set(self.0[value].get() + amount);
    }
}

fn run(scheduler: Ptr<Scheduler>, steps: &[Step], channels: &[Exchange], tally: &Tally) {
    assert!(scheduler.mailbox.move_to(scheduler.id));
    for &step in steps {
        match step {
            Step::Close(channel) => pointer(&channels[channel]).close(scheduler.caller()),
            Step::Select(style, cases) => {
                let cases: Vec<_> =
                    cases.iter().map(|&(index, it)| (pointer(&channels[index]), it)).collect();
                match scheduler.select(style, &cases).map(|(index, got)| (cases[index].1, got)) {
                    Some((Transfer::Send(value), Ok(_))) => tally.add(value, 1),
                    Some((Transfer::Receive, Ok(value))) => tally.add(value, -1),
                    Some((_, Err(_))) | None => {}
                }
            }
        }
    }
    // As a scheduler does before it is freed.
    while scheduler.mailbox.is_rung() {
        scheduler.await_ring();
        scheduler.deliver(Style::Plain);
    }
}

pub fn check(
    capacities: &'static [usize],
    threads: &'static [&'static [Step]],
    fault: Option<Fault>,
) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(if threads.len() > 2 { 2 } else { 3 });
    builder.check(move || {
        let slots = |capacity| (0..capacity).map(|_| AtomicUsize::new(0)).collect();
        let channels: Rc<[_]> = capacities.iter().map(|&it| Exchange::new(slots(it))).collect();
        let new_scheduler = |id| Scheduler {
            // SAFETY: the hook accepts a scheduler's mailbox.
            mailbox: unsafe { Mailbox::new(callback!(Scheduler, mailbox, ring)) },
            id,
            is_rung: Mutex::new(false),
            bell: Condvar::new(),
            fault,
        };
        let schedulers: Rc<[_]> = (1..=threads.len()).map(new_scheduler).collect();
        let tally = Rc::new(Tally::default());

        let spawn = |index: usize| {
            let (schedulers, channels, tally) =
                (schedulers.clone(), channels.clone(), tally.clone());
            thread::spawn(move || {
                run(pointer(&schedulers[index]), threads[index], &channels, &tally)
            })
        };
        let others: Vec<_> = (1..threads.len()).map(spawn).collect();
        run(pointer(&schedulers[0]), threads[0], &channels, &tally);
        others.into_iter().for_each(|thread| thread.join().unwrap());

        let caller = Caller { thread: 0, mailbox: None };
        for channel in channels.iter().map(pointer) {
            channel.quiesce();
            while let Some(Ok(value)) = channel.try_transfer(Transfer::Receive, caller) {
                tally.add(value, -1);
            }
        }
        assert!(tally.0.iter().all(|it| it.get() == 0), "what was received is not what was sent");
    });
}
