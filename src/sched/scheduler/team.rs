//! The schedulers of one `xco_sched_main`, each with a thread that runs it.
//!
//! The calling thread makes them all before any runs, and frees them all after every thread has
//! ended. So any of them can be sent a message at any time, with no hold.

use core::cell::Cell;
use core::ffi::{c_int, c_void};
use core::ptr::{null_mut, with_exposed_provenance_mut};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicI32, AtomicUsize};

use super::options::SchedOptions;
use super::{Place, Sched};
use crate::ptr::Ptr;
use crate::sched::fiber::{Body, Call, Fiber, MemberFn, Message, Spawn, Workers};
use crate::sched::sys::thread::{self, Thread};
use crate::sched::sys::{Errno, Lock, Result};
use crate::sched::timer::XCO_FOREVER;

struct Team {
    body: MemberFn,
    arg: *mut c_void,
    seats: Vec<Seat>,
    workers: Workers,
    /// The first failure, as an errno, or 0.
    failure: AtomicI32,
    /// The other threads that have not yet introduced themselves to their observers.
    unprepared: AtomicUsize,
    /// Held while the threads are started. The value says whether they all were.
    start: Lock<Cell<bool>>,
}

/// One scheduler of the team.
struct Seat {
    team: Ptr<Team>,
    sched: Ptr<Sched>,
    /// Sent by the thread that has the first failure.
    cancel: Message,
    has_started: Cell<bool>,
    /// The message came before the body had started, which sends it again. So the fibers that the
    /// body spawns in its first step are cancelled too, however late its thread is.
    is_cancel_due: Cell<bool>,
}

fn cancel_all(seat: Ptr<Seat>, _: usize) {
    seat.sched.executor.worker.get().inspect(|worker| worker.note_received());
    if seat.has_started.get() {
        seat.sched.executor().cancel_all();
    } else {
        seat.is_cancel_due.set(true);
    }
}

/// # Safety
/// `address` is that of a seat.
unsafe fn seat_at(address: *mut c_void) -> Ptr<Seat> {
    // SAFETY: the caller's contract.
    unsafe { Ptr::from_raw(address.cast()) }
}

unsafe extern "C" fn run_body(seat: *mut c_void) -> c_int {
    // SAFETY: the fiber's argument is its seat, and the body accepts the team's argument.
    let (seat, result) = unsafe {
        let (seat, team) = (seat_at(seat), seat_at(seat).team);
        seat.has_started.set(true);
        if seat.is_cancel_due.get() {
            seat.send_cancel(seat);
        }
        (seat, (team.body)(team.arg))
    };
    let is_cancelled = Fiber::current().is_some_and(|fiber| fiber.cotask.task.cancel.set.get());
    match Errno::decode(result as isize) {
        Err(error) if !(error == Errno::CANCELED && is_cancelled) => seat.fail(error),
        _ => {}
    }
    result
}

unsafe extern "C" fn discard_body(seat: usize) {
    // SAFETY: the fiber's argument is its seat.
    unsafe { seat_at(with_exposed_provenance_mut(seat)) }.fail(Errno::NOMEM);
}

extern "C" fn run_thread(seat: *mut c_void) -> *mut c_void {
    // SAFETY: the thread's argument is its seat.
    let seat = unsafe { seat_at(seat) };
    seat.sched.observer.note_thread();
    seat.team.unprepared.fetch_sub(1, Release);
    let is_complete = seat.team.start.lock().get();
    if is_complete {
        seat.run();
    }
    null_mut()
}

impl Ptr<Team> {
    fn seats(self) -> impl Iterator<Item = Ptr<Seat>> {
        // SAFETY: the vector has its full capacity from the start, so no seat moves.
        (0..self.seats.len())
            .map(move |index| unsafe { seat_at(self.seats.as_ptr().add(index).cast_mut().cast()) })
    }

    /// Runs every scheduler to its end, or none.
    fn run(self) -> Result<()> {
        let mut threads = Vec::new();
        threads.try_reserve_exact(self.seats.len())?;
        for seat in self.seats() {
            let (body, arg) = (Body::Member(run_body), seat.as_raw().expose_provenance());
            // SAFETY: both functions take a seat, and the seats outlive their schedulers.
            let call = unsafe { Call::new(body, arg, Some(discard_body)) };
            seat.sched.executor().spawn(&Spawn::new(call))?;
        }

        let watches_stalls = self.seats().any(|seat| seat.sched.observer.watches_stalls());
        let start = self.start.lock();
        let started = self.seats().skip(1).try_for_each(|seat| {
            // SAFETY: the team outlives the thread, which is joined below.
            threads.push(unsafe { Thread::start(run_thread, seat.as_raw().cast()) }?);
            Ok(())
        });
        // A body may give up rights that another thread needs to set up its stall report.
        while started.is_ok() && watches_stalls && self.unprepared.load(Acquire) > 0 {
            thread::yield_now();
        }
        start.set(started.is_ok());
        drop(start);

        if let Some(first) = self.seats().next().filter(|_| started.is_ok()) {
            first.run();
            if first.sched.reactor.is_inherited() {
                // The other threads do not exist in a forked child.
                return Err(Errno::CHILD);
            }
        }
        threads.into_iter().for_each(Thread::join);
        started.and(Errno::unless_zero(self.failure.load(Relaxed)))
    }
}

impl Ptr<Seat> {
    /// On this seat's thread.
    fn send_cancel(self, to: Self) {
        match self.sched.executor.worker.get() {
            Some(worker) => worker.send(field!(to, cancel)),
            None => field!(to, cancel).send(),
        }
    }

    /// On this seat's thread.
    fn fail(self, error: Errno) {
        let is_first = self.team.failure.compare_exchange(0, error.0, Relaxed, Relaxed).is_ok();
        if is_first && !self.sched.reactor.is_inherited() {
            for other in self.team.seats().filter(|&other| other != self) {
                self.send_cancel(other);
            }
            self.sched.executor().cancel_all();
        }
    }

    fn run(self) {
        let Err(error) = self.sched.run(XCO_FOREVER) else { return };
        self.fail(error);
        if error != Errno::CHILD {
            // The fibers are intact, so let them clean up. One report of a deadlock is enough.
            self.sched.is_quiet.set(true);
            self.sched.executor().cancel_all();
            if self.sched.run(XCO_FOREVER).is_err_and(|error| error != Errno::CHILD) {
                self.sched.executor.worker.get().inspect(|worker| worker.quit());
            }
        }
    }
}

/// What `xco_sched_main` does.
///
/// # Safety
/// `body` may be called with `arg`, on any thread.
pub(crate) unsafe fn run(
    body: MemberFn,
    arg: *mut c_void,
    threads: usize,
    options: &SchedOptions,
) -> Result<()> {
    let count = if threads == 0 { thread::usable_cpus() } else { threads };
    let (failure, start) = (AtomicI32::new(0), Lock::new(Cell::new(false)));
    let (workers, unprepared) = (Workers::new(count)?, AtomicUsize::new(count - 1));
    let mut storage = Team { body, arg, seats: Vec::new(), workers, failure, unprepared, start };
    storage.seats.try_reserve_exact(count)?;

    // SAFETY: the team outlives its schedulers and threads. Nothing else looks at it while the
    // seats are added, and each message is given the callback for where it lies.
    unsafe {
        let team = Ptr::from_raw(&raw mut storage);
        let made = (0..count).try_for_each(|index| {
            let sched = Sched::new(options)?;
            sched.place.set(Place { index, count });
            let cancel = Message::new(sched.executor(), callback!(Seat, cancel, cancel_all));
            let (has_started, is_cancel_due) = Default::default();
            (*team.as_raw()).seats.push(Seat { team, sched, cancel, has_started, is_cancel_due });
            // A run that can be replayed must not depend on which thread is idle first.
            let is_replayable = sched.executor.has_virtual_clock || !sched.executor.order.is_fifo();
            if is_replayable {
                Ok(())
            } else {
                Workers::add(field!(team, workers), sched.executor())
            }
        });
        let result = made.and_then(|()| team.run());
        // Freeing a scheduler discards a body that never ran, which must send no message now.
        team.failure.store(Errno::CANCELED.0, Relaxed);
        field!(team, workers).end();
        team.seats().for_each(|seat| seat.sched.free());
        result
    }
}
