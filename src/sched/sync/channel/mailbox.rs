//! How a channel ends the wait of a fiber that may be on another thread.
//!
//! A fiber that waits on one channel or on several has one `Selector`, which records the winning
//! case. Each scheduler has a `Mailbox`, whose lock guards all its selectors. So one case wins.
//!
//! A select may also wait on a queue or a semaphore of its own thread. Those hand over their value
//! without asking and without a lock, so another thread must not pick a winner while they might.
//! Such a selector is *guarded*. Another thread may decide it only while the mailbox is *open*,
//! which means that the scheduler is running none of the program's code: it is asleep, or it is in
//! `deliver`. At other times that thread *nudges* the selector, which asks the selector's own
//! thread to look at its channels again.
//!
//! When two guarded selectors need each other on a channel with no buffer, their threads nudge each
//! other in turn until one finds the other open. If neither thread goes to sleep, each stays open a
//! little longer every time, so that they meet.

use core::cell::Cell;

use super::line::Waiter;
use crate::ptr::{Link, Ptr};
use crate::sched::sys::{Result, SpinGuard, SpinLock};
use crate::sched::util::{Callback, List};
use crate::wait::chained;

pub(crate) struct Mailbox {
    mail: SpinLock<Mail>,
    /// Has `deliver` called on the scheduler's thread. Any thread may call it.
    ring: Callback<Mailbox>,
    /// Its place in the `Wakeups` of the thread that set `is_rung`.
    next_to_ring: Link<Mailbox>,
    /// How many guarded selectors there are. Only the scheduler's thread uses it.
    guarded: Cell<usize>,
}

pub(super) struct Mail {
    is_open: Cell<bool>,
    /// Whether a call of `deliver` is on its way.
    is_rung: Cell<bool>,
    /// The thread that the scheduler belongs to.
    thread: Cell<usize>,
    /// How many selectors that thread has decided outside the scheduler's run, and not yet told.
    visits: Cell<usize>,
    won: List<Selector>,
    nudged: List<Selector>,
}

/// Who is using a channel.
#[derive(Clone, Copy)]
pub(crate) struct Caller {
    /// A number that no other thread has, or 0 for a thread that has no scheduler.
    pub(crate) thread: usize,
    /// That of the scheduler which is running on the thread.
    pub(crate) mailbox: Option<Ptr<Mailbox>>,
}

/// The winning waiter, and the value that it received or its error.
pub(crate) type Win = (Ptr<Waiter>, Result<usize>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Waiting,
    /// In the mailbox's `nudged`.
    Nudged,
    /// In the mailbox's `won`.
    Posted,
    Decided,
}

/// What a selector waits for beside one channel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rivals {
    /// Nothing that takes a value, so that channel's lock is enough to keep other threads away.
    None,
    Channels,
    /// A queue or an event of its own thread, which makes it guarded.
    Local,
}

pub(crate) struct Selector {
    pub(super) mailbox: Ptr<Mailbox>,
    rivals: Rivals,
    /// Called on the selector's own thread, with no lock held, after a channel has won.
    on_win: Callback<Selector>,
    /// The first of its waiters, which are linked by `sibling`. Only its own thread uses this.
    pub(super) waiters: Link<Waiter>,
    /// How often its own thread has looked at its channels in vain.
    retries: Cell<u32>,
    /// Whether its own thread knows that it is decided.
    is_settled: Cell<bool>,

    // The mailbox's lock guards the rest, except where it `needs_no_lock`.
    state: Cell<State>,
    win: Cell<Option<Win>>,
    next: Link<Selector>,
    prev: Link<Selector>,
}

chained!(Selector);

/// Whether a caller may decide a selector.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    Now,
    /// It is guarded, and its thread is busy.
    Later,
    /// It is decided already.
    Never,
}

/// What a caller has to do once it has unlocked the channel. Waking a thread is a system call, and
/// `on_win` runs the program's code.
#[must_use]
pub(super) struct Wakeups {
    pub(super) caller: Caller,
    to_ring: Link<Mailbox>,
    won_here: List<Selector>,
}

impl Wakeups {
    pub(super) fn new(caller: Caller) -> Self {
        Self { caller, to_ring: Cell::new(None), won_here: List::new() }
    }

    /// `Mail::award`, for a selector that `needs_no_lock`. False if it is decided already.
    #[inline(always)]
    pub(super) fn award_unless_settled(&self, waiter: Ptr<Waiter>, result: Result<usize>) -> bool {
        let selector = waiter.selector;
        let has_won = !selector.is_settled.replace(true);
        if has_won {
            selector.win.set(Some((waiter, result)));
            self.won_here.push(selector);
        }
        has_won
    }

    #[inline(always)]
    fn ring(&self) {
        while let Some(mailbox) = self.to_ring.get() {
            self.to_ring.set(mailbox.next_to_ring.get());
            // SAFETY: a scheduler is not freed while its mailbox `is_rung`.
            unsafe { (mailbox.ring)(mailbox, 0) };
        }
    }

    #[inline(always)]
    pub(super) fn send(self) {
        self.ring();
        while let Some(selector) = self.won_here.pop() {
            let mailbox = selector.mailbox;
            selector.announce();
            if self.caller.mailbox != Some(mailbox) {
                let mail = mailbox.lock();
                mail.visits.set(mail.visits.get() - 1);
            }
        }
    }
}

/// The selectors that these methods take belong to this mailbox.
impl Mail {
    fn is_here(&self, selector: &Selector, caller: Caller) -> bool {
        caller.mailbox == Some(selector.mailbox)
            || (selector.is_guarded() && caller.thread == self.thread.get())
    }

    pub(super) fn reach(&self, selector: &Selector, caller: Caller) -> Reach {
        if matches!(selector.state.get(), State::Posted | State::Decided) {
            Reach::Never
        } else if !selector.is_guarded() || self.is_open.get() || self.is_here(selector, caller) {
            Reach::Now
        } else {
            Reach::Later
        }
    }

    fn set_state(&self, selector: Ptr<Selector>, state: State) {
        let list = |state| match state {
            State::Nudged => Some(&self.nudged),
            State::Posted => Some(&self.won),
            State::Waiting | State::Decided => None,
        };
        list(selector.state.replace(state)).inspect(|old| old.remove(selector));
        list(state).inspect(|new| new.push(selector));
    }

    fn post(&self, selector: Ptr<Selector>, state: State, wakeups: &Wakeups) {
        self.set_state(selector, state);
        if !self.is_rung.replace(true) {
            selector.mailbox.next_to_ring.set(wakeups.to_ring.replace(Some(selector.mailbox)));
        }
    }

    /// Makes `waiter` the winner of its selector, which can be reached now.
    pub(super) fn award(&self, waiter: Ptr<Waiter>, result: Result<usize>, wakeups: &Wakeups) {
        let selector = waiter.selector;
        selector.win.set(Some((waiter, result)));
        if !self.is_here(&selector, wakeups.caller) {
            return self.post(selector, State::Posted, wakeups);
        }
        self.set_state(selector, State::Decided);
        wakeups.won_here.push(selector);
        if wakeups.caller.mailbox != Some(selector.mailbox) {
            self.visits.set(self.visits.get() + 1);
        }
    }

    pub(super) fn nudge(&self, selector: Ptr<Selector>, wakeups: &Wakeups) {
        self.post(selector, State::Nudged, wakeups);
    }
}

impl Mailbox {
    /// # Safety
    /// `ring` accepts the mailbox at the place where it will stay.
    pub(crate) unsafe fn new(ring: Callback<Self>) -> Self {
        let mail = SpinLock::new(Mail {
            is_open: Cell::new(false),
            is_rung: Cell::new(false),
            thread: Cell::new(0),
            visits: Cell::new(0),
            won: List::new(),
            nudged: List::new(),
        });
        Self { mail, ring, next_to_ring: Cell::new(None), guarded: Cell::new(0) }
    }

    /// It is taken after a channel's locks. Two mailboxes are locked in order of address.
    pub(super) fn lock(&self) -> SpinGuard<'_, Mail> {
        self.mail.lock()
    }

    /// Whether some thread has rung it, or is about to, and `deliver` has not been called since.
    pub(crate) fn is_rung(&self) -> bool {
        self.lock().is_rung.get()
    }

    /// Records that the scheduler now belongs to `thread`. False if the thread that had it before
    /// is still waking one of its fibers, in which case the caller must ask again.
    pub(crate) fn move_to(&self, thread: usize) -> bool {
        let mail = self.lock();
        mail.thread.set(thread);
        mail.visits.get() == 0
    }

    fn take(&self, list: fn(&Mail) -> &List<Selector>, state: State) -> Option<Ptr<Selector>> {
        let mail = self.lock();
        list(&mail).first().inspect(|&selector| mail.set_state(selector, state))
    }
}

/// These belong to the scheduler's thread.
impl Ptr<Mailbox> {
    /// Calls `sleep`, which must run none of the program's code, with the mailbox open.
    #[inline]
    pub(crate) fn open_during<R>(self, sleep: impl FnOnce() -> R) -> R {
        if self.guarded.get() == 0 {
            return sleep();
        }
        self.lock().is_open.set(true);
        let result = sleep();
        self.close();
        result
    }

    /// Tells the winners, so that none is still parked on a queue when the program runs again.
    fn close(self) {
        self.lock().is_open.set(false);
        while let Some(selector) = self.take(|mail| &mail.won, State::Decided) {
            selector.announce();
        }
    }

    /// Answers a ring. If a selector needs one on a busy thread, it calls `linger` with the number
    /// of times that has happened before, and with a test of whether there is a winner yet.
    pub(crate) fn deliver(self, linger: impl FnOnce(u32, &dyn Fn() -> bool)) {
        let (is_nudged, thread) = {
            let mail = self.lock();
            mail.is_rung.set(false);
            mail.is_open.set(!mail.nudged.is_empty());
            (mail.is_open.get(), mail.thread.get())
        };
        let wakeups = Wakeups::new(Caller { thread, mailbox: Some(self) });
        if is_nudged {
            let mut most_retries = None;
            // Nobody nudges an open mailbox, so this ends.
            while let Some(selector) = self.take(|mail| &mail.nudged, State::Waiting) {
                if selector.retry(&wakeups) {
                    let retries = selector.retries.get();
                    selector.retries.set(retries.saturating_add(1));
                    most_retries = most_retries.max(Some(retries));
                }
            }
            wakeups.ring();
            if let Some(retries) = most_retries.filter(|_| wakeups.won_here.is_empty()) {
                linger(retries, &|| !self.lock().won.is_empty());
            }
        }
        self.close();
        wakeups.send();
    }
}

impl Selector {
    /// # Safety
    /// `on_win` accepts the selector at the place where it will stay until `leave`.
    #[inline(always)]
    pub(crate) unsafe fn new(caller: Caller, rivals: Rivals, on_win: Callback<Self>) -> Self {
        let mailbox = caller.mailbox.expect("only a fiber waits");
        mailbox.guarded.set(mailbox.guarded.get() + usize::from(rivals == Rivals::Local));
        Self {
            mailbox,
            rivals,
            on_win,
            waiters: Cell::new(None),
            retries: Cell::new(0),
            is_settled: Cell::new(false),
            state: Cell::new(State::Waiting),
            win: Cell::new(None),
            next: Cell::new(None),
            prev: Cell::new(None),
        }
    }

    pub(super) fn is_guarded(&self) -> bool {
        self.rivals == Rivals::Local
    }

    /// Whether this caller, who has locked a channel where the selector stands in line, is the only
    /// one that could decide it.
    #[inline(always)]
    pub(super) fn needs_no_lock(&self, caller: Caller) -> bool {
        self.rivals == Rivals::None && caller.mailbox == Some(self.mailbox)
    }
}

/// These belong to the selector's thread.
impl Ptr<Selector> {
    fn announce(self) {
        self.is_settled.set(true);
        let on_win = self.on_win;
        // SAFETY: the contract of `new`.
        unsafe { on_win(self, 0) }
    }

    /// Lets no channel win from now on. Returns the one that has, if any.
    #[inline(always)]
    pub(crate) fn decide(self) -> Option<Win> {
        if !self.is_settled.replace(true) {
            self.mailbox.lock().set_state(self, State::Decided);
        }
        self.win.get()
    }

    /// Decides the selector and takes its waiters off their channels. Call it once.
    #[inline(always)]
    pub(crate) fn leave(self, caller: impl Fn() -> Caller) -> Option<Win> {
        let win = self.decide();
        self.withdraw(win.map(|(waiter, _)| waiter), caller);
        self.mailbox.guarded.set(self.mailbox.guarded.get() - usize::from(self.is_guarded()));
        win
    }
}
