//! Tickers
//!
//! A ticker fires its subscribers once per period, with the deadline that was due as the payload.
//! Polling it never finds it ready, and a subscriber that is not parked misses a tick. After a late
//! advance it fires once, and goes on at the first of its deadlines that lies in the future. It
//! stops when that would overflow.

use super::{Timer, Timers};
use crate::ptr::{Out, Ptr};
use crate::wait::{Event, EventVtable, WaitList, Waiter};

#[repr(C)]
pub struct Ticker {
    /// Armed for the next tick.
    pub timer: Timer,
    pub src: Ptr<Timers>,
    pub period: u64,
    pub base: Event,
    pub waiters: WaitList,
    /// Waits on `timer`.
    pub bridge: Waiter,
}

#[unsafe(no_mangle)]
pub static xco__ticker_vt: EventVtable = EventVtable { poll, unpark };

unsafe extern "C" fn poll(
    event: Ptr<Event>,
    _: Option<Out<usize>>,
    waiter: Option<Ptr<Waiter>>,
) -> bool {
    // SAFETY: this vtable is only ever given to a ticker's event.
    unsafe { container_of!(event, Ticker, base) }.waiters.park(waiter);
    false
}

unsafe extern "C" fn unpark(event: Ptr<Event>, waiter: Ptr<Waiter>) {
    // SAFETY: as in `poll`.
    unsafe { container_of!(event, Ticker, base) }.waiters.unpark(waiter);
}

fn tick(ticker: Ptr<Ticker>, _: usize) {
    let due = ticker.timer.deadline;
    if let Some(next) = next_deadline(due, ticker.period, ticker.src.now.get()) {
        // SAFETY: the timer has fired, and its round does not look at it again.
        unsafe { field!(ticker, timer).start(ticker.src, next, Some(field!(ticker, bridge))) };
    }
    let round = ticker.waiters.take();
    round.fire(due as usize);
}

/// The first `due + k * period` after both `due` and `now`.
fn next_deadline(due: u64, period: u64, now: u64) -> Option<u64> {
    let late = now.saturating_sub(due);
    let skipped = late - late.checked_rem(period)?;
    (due + skipped).checked_add(period)
}

/// Starts a ticker whose first tick is due at `first_deadline`. A `period` of 0 stops the program.
///
/// # Safety
/// `ticker` stays in place until `xco_ticker_deinit`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_ticker_init(
    ticker: Out<Ticker>,
    timers: Ptr<Timers>,
    period: u64,
    first_deadline: u64,
) {
    if period == 0 {
        misuse!("xco_ticker_init", "the period is 0");
    }
    // SAFETY: this writes every field.
    unsafe {
        let ticker = ticker.address();
        field!(ticker, src).write(timers);
        field!(ticker, period).write(period);
        field!(ticker, base).write(Event::new(&xco__ticker_vt));
        field!(ticker, waiters).write(WaitList::new());
        field!(ticker, bridge).write(Waiter::new(Some(callback!(Ticker, bridge, tick))));
        field!(ticker, timer).start(timers, first_deadline, Some(field!(ticker, bridge)));
    }
}

/// Stops the ticker without firing anyone. A subscriber's callback may call it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_ticker_deinit(ticker: Ptr<Ticker>) {
    ticker.timer.done.waiters.unpark(field!(ticker, bridge));
    field!(ticker, timer).stop();
}

/// The event that delivers the next tick.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_ticker_event(ticker: Ptr<Ticker>) -> Ptr<Event> {
    field!(ticker, base)
}
