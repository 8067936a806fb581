//! Timers
//!
//! A timer is a latch that a timer source sets when it is advanced to the timer's deadline. The
//! library reads no clock: time is any `uint64_t` that the caller counts upwards. The source is
//! behind a vtable, so another structure can replace the pairing heap.

use core::cell::Cell;
use core::mem::transmute;

use crate::event::Latch;
use crate::ptr::{Link, Out, Ptr};
use crate::wait::{Event, Waiter};

/// How a timer source behaves: see the `xco_timers_` functions of the same names. A source keeps
/// each timer's `in_heap` true while it holds the timer, and fires one by setting its `done`.
#[repr(C)]
pub struct TimersVtable {
    pub insert: unsafe extern "C" fn(timers: Ptr<Timers>, timer: Ptr<Timer>),
    pub cancel: unsafe extern "C" fn(timers: Ptr<Timers>, timer: Ptr<Timer>),
    pub advance: unsafe extern "C" fn(timers: Ptr<Timers>, now: u64),
    pub peek: unsafe extern "C" fn(timers: *const Timers) -> u64,
}

/// The first member of every timer source.
#[repr(C)]
pub struct Timers {
    pub vt: *const TimersVtable,
    /// The time of the latest advance.
    pub now: Cell<u64>,
}

#[repr(C)]
pub struct Timer {
    /// Its payload is the deadline, cut to a word. Until it fires, `done.value` is the source's.
    pub done: Latch,
    pub deadline: u64,
    pub src: Cell<Ptr<Timers>>,
    /// True from insertion until just before it fires, or until it is cancelled.
    pub in_heap: Cell<bool>,
    /// These three links are the source's to use.
    pub child: Link<Timer>,
    pub prev: Link<Timer>,
    pub next: Link<Timer>,
}

type OnTimer<T> = unsafe extern "C" fn(Ptr<T>, Ptr<Timer>);
type Advance<T> = unsafe extern "C" fn(Ptr<T>, u64);
type Peek<T> = unsafe extern "C" fn(Ptr<T>) -> u64;

impl TimersVtable {
    /// The vtable for a source that is the first member of a `T`.
    pub(crate) const fn of<T>(
        insert: OnTimer<T>,
        cancel: OnTimer<T>,
        advance: Advance<T>,
        peek: Peek<T>,
    ) -> Self {
        // SAFETY: the signatures differ only in the type that one pointer points to.
        unsafe {
            Self {
                insert: transmute::<OnTimer<T>, OnTimer<Timers>>(insert),
                cancel: transmute::<OnTimer<T>, OnTimer<Timers>>(cancel),
                advance: transmute::<Advance<T>, Advance<Timers>>(advance),
                peek: transmute::<Peek<T>, unsafe extern "C" fn(*const Timers) -> u64>(peek),
            }
        }
    }
}

impl Ptr<Timers> {
    fn insert(self, timer: Ptr<Timer>) {
        // SAFETY: an initialised source has a vtable, which accepts it.
        unsafe { ((*self.vt).insert)(self, timer) }
    }

    fn cancel(self, timer: Ptr<Timer>) {
        // SAFETY: as in `insert`.
        unsafe { ((*self.vt).cancel)(self, timer) }
    }

    pub(crate) fn advance(self, now: u64) {
        let now = now.max(self.now.get());
        self.now.set(now);
        // SAFETY: as in `insert`.
        unsafe { ((*self.vt).advance)(self, now) }
    }

    fn peek(self) -> u64 {
        // SAFETY: as in `insert`.
        unsafe { ((*self.vt).peek)(self.as_raw()) }
    }

    /// Whether a timer is known to be due. `u64::MAX` is also what an empty source answers.
    pub(crate) fn is_due(self) -> bool {
        let deadline = self.peek();
        deadline <= self.now.get() && deadline != u64::MAX
    }
}

impl Timer {
    /// A timer that is in no source yet.
    pub(crate) fn new(timers: Ptr<Timers>, deadline: u64) -> Self {
        Self {
            done: Latch::new(),
            deadline,
            src: Cell::new(timers),
            in_heap: Cell::new(false),
            child: Cell::new(None),
            prev: Cell::new(None),
            next: Cell::new(None),
        }
    }
}

impl Ptr<Timer> {
    /// Initialises and inserts the timer. `waiter` parks first, in case the source fires at once.
    ///
    /// # Safety
    /// The timer is not armed, and nothing borrows it. It need not be initialised.
    pub(crate) unsafe fn start(
        self,
        timers: Ptr<Timers>,
        deadline: u64,
        waiter: Option<Ptr<Waiter>>,
    ) {
        // SAFETY: the caller's contract.
        unsafe { self.write(Timer::new(timers, deadline)) };
        self.done.waiters.park(waiter);
        timers.insert(self);
    }

    pub(crate) fn stop(self) {
        if self.in_heap.get() {
            self.src.get().cancel(self);
        }
    }
}

/// Adds an initialised timer that is in no source. `xco_timer_init` does this for you.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_timers_insert(timers: Ptr<Timers>, timer: Ptr<Timer>) {
    timers.insert(timer);
}

/// Removes a timer without firing it. Does nothing if it has fired or was removed.
///
/// # Safety
/// `timer` is in no other source.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_timers_cancel(timers: Ptr<Timers>, timer: Ptr<Timer>) {
    timers.cancel(timer);
}

/// Moves the source's time to `now`, and fires every timer whose deadline is not later, in deadline
/// order. Time does not go back: an earlier `now` counts as the source's own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_timers_advance(timers: Ptr<Timers>, now: u64) {
    timers.advance(now);
}

/// The earliest deadline, or `UINT64_MAX` if there is no timer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_timers_peek(timers: *const Timers) -> u64 {
    // SAFETY: the caller's source is live, and peeking does not write to it.
    unsafe { Ptr::from_raw(timers.cast_mut()) }.peek()
}

/// The time of the latest advance.
#[unsafe(no_mangle)]
pub extern "C" fn xco_timers_now(timers: &Timers) -> u64 {
    timers.now.get()
}

/// Arms `timer` for `deadline`. One that is already due fires at the next advance.
///
/// # Safety
/// `timer` is not armed, and stays in place until it fires or is deinitialised.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_timer_init(timer: Out<Timer>, timers: Ptr<Timers>, deadline: u64) {
    // SAFETY: the caller's contract.
    unsafe { timer.address().start(timers, deadline, None) }
}

/// Disarms the timer, if it has not fired. Its waiters stay parked.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_timer_deinit(timer: Ptr<Timer>) {
    timer.stop();
}

/// The event to wait on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_timer_event(timer: Ptr<Timer>) -> Ptr<Event> {
    field!(timer, done.base)
}

/// Whether the timer has fired.
#[unsafe(no_mangle)]
pub extern "C" fn xco_timer_fired(timer: &Timer) -> bool {
    timer.done.set.get()
}
