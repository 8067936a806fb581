//! Signals: those that a process sends itself, those of its timers, and those of `xco_sim_signal`.
//!
//! Masks and pending signals are simulated. A host that is an executable has its own handlers too.
//! Hosts that are functions of the test share libc's handlers, as they share the globals. A handler
//! runs as a call returns, or in a call that goes on waiting afterwards.

use core::cell::{Cell, RefCell};
use core::ffi::{c_int, c_void};
use core::mem::zeroed;
use core::ptr::{null, null_mut};
use std::collections::{BTreeMap, VecDeque};
use std::rc::{Rc, Weak};

use super::timers::Timer;
use super::{Ending, Process, Pthread, Thread, Ticket, outside};
use crate::sched::sys::{Errno, Result};
use crate::sim::model::clock::MICROSECOND;
use crate::sim::model::net::Signals;
use crate::sim::model::{Observer, Signal, fail_if};

/// What a call gives if it is to be made again after a handler with `SA_RESTART`, and otherwise to
/// fail with `EINTR`. The program never sees it.
pub const RESTART: Errno = Errno(512);

/// The real signal by which `xco_sim_explore` ends a run that is stuck.
pub const STUCK: c_int = libc::SIGXCPU;

/// Signals from this number on are queued, and the others merged.
const FIRST_QUEUED: c_int = 32;
const MOST_QUEUED: usize = 1 << 16;
pub const UNBLOCKABLE: u64 = bit(libc::SIGKILL) | bit(libc::SIGSTOP);
const IGNORED_BY_DEFAULT: u64 =
    bit(libc::SIGCHLD) | bit(libc::SIGCONT) | bit(libc::SIGURG) | bit(libc::SIGWINCH);
const STOPPING: u64 =
    bit(libc::SIGSTOP) | bit(libc::SIGTSTP) | bit(libc::SIGTTIN) | bit(libc::SIGTTOU);
/// These are raised for real, so that a debugger stops and the scheduler's own handlers see them.
const CRASHES: u64 = bit(libc::SIGSEGV)
    | bit(libc::SIGBUS)
    | bit(libc::SIGFPE)
    | bit(libc::SIGILL)
    | bit(libc::SIGTRAP)
    | bit(libc::SIGABRT)
    | bit(libc::SIGSYS);

/// A signal in a set.
pub const fn bit(number: c_int) -> u64 {
    1 << (number - 1)
}

/// A signal that has been sent.
#[derive(Clone, Copy)]
pub struct Sent {
    pub number: c_int,
    /// `si_code`.
    pub code: c_int,
    /// The id of the process or, for `SI_TIMER` and `SI_KERNEL`, the timer that sent it.
    pub sender: c_int,
    /// How many more times that timer has expired.
    pub overrun: c_int,
    pub value: usize,
    /// Whether it was sent to one thread, and so ends with that.
    pub is_for_thread: bool,
}

impl Sent {
    pub fn new(number: c_int, code: c_int, sender: c_int) -> Self {
        Self { number, code, sender, overrun: 0, value: 0, is_for_thread: false }
    }

    /// `user` is the id of the user whose process sent it.
    pub fn to_siginfo(self, user: u32) -> libc::siginfo_t {
        #[repr(C)]
        struct Fields([c_int; 4], c_int, c_int, usize, [usize; 12]);
        let (first, second) = match self.code {
            libc::SI_TIMER => (self.sender, self.overrun),
            libc::SI_KERNEL => (0, 0),
            _ => (self.sender, user as c_int),
        };
        let fields = Fields([self.number, 0, self.code, 0], first, second, self.value, [0; _]);
        // SAFETY: that is its layout on 64-bit Linux.
        unsafe { core::mem::transmute(fields) }
    }
}

#[derive(Default)]
struct Pending {
    set: Cell<u64>,
    queue: RefCell<VecDeque<(Sent, Weak<Timer>)>>,
}

impl Pending {
    /// False if it has been merged with one that is pending already.
    fn add(&self, sent: Sent, timer: Weak<Timer>) -> Result<bool> {
        let is_new = self.set.get() & bit(sent.number) == 0;
        if !is_new && sent.number < FIRST_QUEUED && sent.code != libc::SI_TIMER {
            return Ok(false);
        }
        fail_if(!is_new && self.queue.borrow().len() >= MOST_QUEUED, libc::EAGAIN)?;
        self.set.update(|set| set | bit(sent.number));
        self.queue.borrow_mut().push_back((sent, timer));
        Ok(true)
    }

    /// The oldest of the lowest number in `wanted`.
    fn take(&self, wanted: u64) -> Option<(Sent, Weak<Timer>)> {
        let number = core::num::NonZero::new(self.set.get() & wanted)?.trailing_zeros() + 1;
        let is_it = |(sent, _): &(Sent, _)| sent.number == number as c_int;
        let mut queue = self.queue.borrow_mut();
        let taken = queue.iter().position(is_it).and_then(|index| queue.remove(index));
        if !queue.iter().any(is_it) {
            self.set.update(|set| set & !bit(number as c_int));
        }
        taken
    }
}

#[derive(Default)]
pub struct ThreadSignals {
    mask: Cell<u64>,
    pending: Pending,
    /// The mask to put back once the handlers that ended `sigsuspend` or `ppoll` have run.
    after_call: Cell<Option<u64>>,
    /// The mask outside the handlers that are running.
    before_handlers: Cell<Option<u64>>,
    /// The wait that a signal would end. It stays set until its caller has run again.
    pub(super) wait: Cell<Option<Ticket>>,
    /// Whether the call in progress has sent the thread a signal, which then ends no wait.
    has_raised: Cell<bool>,
    /// The thread on which the pthread ran last.
    pub(super) runner: RefCell<Weak<Thread>>,
}

impl ThreadSignals {
    pub(super) fn new(mask: u64) -> Self {
        Self { mask: Cell::new(mask & !UNBLOCKABLE), ..Self::default() }
    }

    pub fn mask(&self) -> u64 {
        self.mask.get()
    }

    pub fn set_mask(&self, mask: u64) {
        self.mask.set(mask & !UNBLOCKABLE);
    }

    /// Sets the mask until the call that is in progress returns.
    pub fn set_mask_for_call(&self, mask: u64) {
        self.after_call.set(Some(self.mask()));
        self.set_mask(mask);
    }

    /// For a `longjmp`, which leaves any handlers that are running.
    pub fn leave_handlers(&self, restores_mask: bool) {
        self.before_handlers.take().filter(|_| restores_mask).inspect(|&it| self.set_mask(it));
    }
}

#[derive(Default)]
pub struct ProcessSignals {
    /// Those that every thread blocks.
    pending: Pending,
    pub(super) arrived: Rc<Signal>,
    caught: RefCell<Vec<Weak<Signals>>>,
    /// Those that an executable has set.
    actions: RefCell<BTreeMap<c_int, Action>>,
    /// The signals that the test has sent.
    from_outside: Cell<u64>,
}

/// What a signal does, as Linux lays it out.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Action {
    pub handler: usize,
    flags: u64,
    pub restorer: usize,
    mask: u64,
}

impl Action {
    pub fn has(&self, flag: c_int) -> bool {
        self.flags & u64::from(flag as u32) != 0
    }

    fn ignores(&self, number: c_int) -> bool {
        match self.handler {
            libc::SIG_DFL => bit(number) & IGNORED_BY_DEFAULT != 0,
            handler => handler == libc::SIG_IGN,
        }
    }
}

/// The signals in libc's form of a set.
fn set_of(set: &libc::sigset_t) -> u64 {
    // SAFETY: its first word has signals 1 to 64.
    unsafe { *core::ptr::from_ref(set).cast() }
}

/// What the real thread blocks.
pub(super) fn real_mask() -> u64 {
    // SAFETY: the set is writable, and this only reads.
    outside(|| unsafe {
        let mut set = zeroed();
        libc::pthread_sigmask(libc::SIG_SETMASK, null(), &mut set);
        set_of(&set)
    })
}

impl Process {
    fn action_of(&self, number: c_int) -> Action {
        if self.host.runs_executable() {
            return self.signals.actions.borrow().get(&number).copied().unwrap_or_default();
        }
        // SAFETY: all zeros is a valid action, and this only reads.
        let mut real: libc::sigaction = unsafe { zeroed() };
        // SAFETY: as above.
        unsafe { libc::sigaction(number, null(), &mut real) };
        let flags = u64::from(real.sa_flags as u32);
        Action { handler: real.sa_sigaction, flags, restorer: 0, mask: set_of(&real.sa_mask) }
    }

    /// For an executable. Returns the old action.
    pub fn sigaction(&self, number: c_int, new: Option<Action>) -> Result<Action> {
        fail_if(!(1..=64).contains(&number), libc::EINVAL)?;
        let old = self.action_of(number);
        if let Some(new) = new {
            fail_if(bit(number) & UNBLOCKABLE != 0, libc::EINVAL)?;
            self.signals.actions.borrow_mut().insert(number, new);
            while new.ignores(number) && self.take_signal(bit(number)).is_some() {}
        }
        Ok(old)
    }

    /// For `xco_sim_signal`.
    pub fn signal_from_outside(&self, number: c_int) -> Result<()> {
        const LONGEST_DELAY: u64 = 100 * MICROSECOND;
        match number {
            0 => {}
            _ if !(1..=64).contains(&number) || bit(number) & STOPPING != 0 => {
                return Err(Errno::INVAL);
            }
            libc::SIGKILL => self.host.kill(),
            _ => {
                self.host.note_fault(format_args!("sent signal {number}"));
                self.signals.from_outside.update(|set| set | bit(number));
                let (this, world) = (self.this.clone(), &self.host.world);
                world.call_after(self.host.chance.delays.below(LONGEST_DELAY), move || {
                    let sent = Sent::new(number, libc::SI_USER, 1);
                    this.upgrade().inspect(|it| _ = it.post_signal(sent, None, Weak::new()));
                });
            }
        }
        Ok(())
    }

    pub(super) fn was_sent_from_outside(&self, number: c_int) -> bool {
        self.signals.from_outside.get() & bit(number) != 0
    }

    /// A descriptor from which the signals in `set` can be read, as `xco_io_catch_signals` gives.
    pub fn catch_signals(&self, set: u64) -> Result<c_int> {
        fail_if(set & UNBLOCKABLE != 0, libc::EINVAL)?;
        let signals = Rc::new(Signals::new(set));
        self.signals.caught.borrow_mut().push(Rc::downgrade(&signals));
        self.install(signals, libc::O_NONBLOCK | libc::O_CLOEXEC)
    }

    fn offer_to_catchers(&self, number: c_int) -> bool {
        let mut caught = self.signals.caught.borrow_mut();
        caught.retain(|signals| signals.strong_count() > 0);
        caught.iter().filter_map(Weak::upgrade).filter(|signals| signals.offer(number)).count() > 0
    }

    /// Sends a signal to one pthread, or else to the first that does not block it. False if it has
    /// been dealt with at once, and so is not pending.
    pub(super) fn post_signal(
        &self,
        sent: Sent,
        to: Option<&Pthread>,
        timer: Weak<Timer>,
    ) -> Result<bool> {
        self.host.note("signal {}", [sent.number.into(), 0, 0]);
        let takes_it = |it: &Pthread| !it.has_ended() && it.signals.mask() & bit(sent.number) == 0;
        let find = || self.pthreads.all.borrow().values().find(|it| takes_it(it)).cloned();
        let is_raised = self.thread().is_some() && to.is_some_and(|it| it.id == self.pthread().id);
        let sent = Sent { is_for_thread: to.is_some(), ..sent };
        let chosen = to.is_none().then(find).flatten();
        let to = to.or(chosen.as_deref());
        if self.offer_to_catchers(sent.number)
            || (to.is_some_and(takes_it) && self.action_of(sent.number).ignores(sent.number))
        {
            return Ok(false);
        }
        let is_added =
            to.map_or(&self.signals.pending, |it| &it.signals.pending).add(sent, timer)?;
        self.signals.arrived.notify();
        match to.filter(|it| takes_it(it)) {
            Some(pthread) if is_raised => pthread.signals.has_raised.set(true),
            Some(pthread) => self.interrupt(pthread),
            None => {}
        }
        Ok(is_added)
    }

    /// `post_signal`, as the program calls it. `to` is the id of a pthread.
    pub fn send_signal(&self, sent: Sent, to: Option<c_int>) -> Result<()> {
        fail_if(!(0..=64).contains(&sent.number), libc::EINVAL)?;
        let crashes = if self.host.runs_executable() { 0 } else { CRASHES };
        let send = |to: Option<&Pthread>| match sent.number {
            0 => Ok(()),
            number if bit(number) & crashes & !to.unwrap_or(self.pthread()).signals.mask() != 0 => {
                self.raise_for_real(number);
                Ok(())
            }
            _ => self.post_signal(sent, to, Weak::new()).map(drop),
        };
        to.map_or_else(|| send(None), |id| self.with_pthread(id, |it| send(Some(it)))?)
    }

    pub fn raise_sigpipe(&self) {
        let _ = self.send_signal(Sent::new(libc::SIGPIPE, libc::SI_USER, self.pid), Some(0));
    }

    /// Gives the process's signals that an ending pthread has not handled to another.
    pub(super) fn pass_on_signals(&self, pthread: &Pthread) {
        while let Some((sent, timer)) = pthread.signals.pending.take(u64::MAX) {
            if !sent.is_for_thread {
                let _ = self.post_signal(sent, None, timer);
            }
        }
    }

    /// Makes the pthread look at its signals and its cancel.
    pub(super) fn interrupt(&self, pthread: &Pthread) {
        match pthread.signals.wait.get() {
            Some(ticket) => self.sleepers.changed(ticket.into()),
            None => _ = pthread.signals.runner.borrow().upgrade().inspect(|thread| thread.wake()),
        }
    }

    /// Those that are pending for the caller, blocked or not.
    #[inline]
    pub fn pending_signals(&self) -> u64 {
        self.signals.pending.set.get() | self.pthread().signals.pending.set.get()
    }

    #[inline]
    pub(super) fn has_signal(&self) -> bool {
        self.pending_signals() & !self.pthread().signals.mask() != 0
    }

    pub fn take_signal(&self, wanted: u64) -> Option<Sent> {
        let own = &self.pthread().signals.pending;
        loop {
            let (sent, timer) = own.take(wanted).or_else(|| self.signals.pending.take(wanted))?;
            // A timer takes its signal back when it is set again or deleted.
            match timer.upgrade().map(|timer| timer.take_for_signal()) {
                None if sent.code != libc::SI_TIMER => return Some(sent),
                Some(Some(overrun)) => return Some(Sent { overrun, ..sent }),
                Some(None) if sent.code != libc::SI_TIMER => return Some(sent),
                _ => {}
            }
        }
    }

    /// Runs the handlers of the signals that the caller does not block, unless a wait of its thread
    /// is yet to be ended by them. False if one of them does not restart calls.
    #[inline]
    pub fn take_signals(&self) -> bool {
        let signals = &self.pthread().signals;
        let is_due = self.has_signal() || signals.after_call.get().is_some();
        let may_run = || signals.has_raised.take() || signals.wait.get().is_none();
        !(is_due && self.thread().is_some() && may_run()) || self.run_handlers()
    }

    /// Takes the next signal that the caller is to handle or, if the action is the default, to die
    /// of. It comes with the mask that the thread has outside the handler.
    #[inline]
    pub fn next_signal(&self) -> Option<(Sent, Action, u64)> {
        let signals = &self.pthread().signals;
        while self.has_signal() || signals.after_call.get().is_some() {
            let mask = signals.after_call.get().unwrap_or(signals.mask());
            let Some(sent) = self.take_signal(!signals.mask()) else {
                signals.after_call.take().inspect(|&mask| signals.set_mask(mask));
                continue;
            };
            match self.action_of(sent.number) {
                action if action.ignores(sent.number) => {}
                Action { handler: libc::SIG_DFL, .. } if bit(sent.number) & STOPPING != 0 => {
                    self.refuse("a signal that stops the process");
                }
                action => {
                    signals.after_call.set(None);
                    self.begin_handler(sent.number, &action);
                    return Some((sent, action, mask));
                }
            }
        }
        None
    }

    /// For a fault of an executable. Gives the action, unless the process is to die of it.
    pub fn begin_fault(&self, number: c_int) -> Option<Action> {
        let (action, mask) = (self.action_of(number), self.pthread().signals.mask());
        self.host.note("signal {}", [number.into(), 0, 0]);
        (action.handler > libc::SIG_IGN && mask & bit(number) == 0)
            .then(|| self.begin_handler(number, &action))
            .map(|()| action)
    }

    fn begin_handler(&self, number: c_int, action: &Action) {
        let itself = if action.has(libc::SA_NODEFER) { 0 } else { bit(number) };
        let signals = &self.pthread().signals;
        signals.set_mask(signals.mask() | action.mask | itself);
        // A handler of SIGTERM may raise it again, but a later crash is the program's own.
        if action.handler > libc::SIG_IGN {
            self.signals.from_outside.update(|set| set & !(bit(number) & CRASHES));
        }
        if !action.has(libc::SA_RESETHAND) {
        } else if self.host.runs_executable() {
            self.signals.actions.borrow_mut().remove(&number);
        } else {
            // SAFETY: all zeros is the default action.
            unsafe { libc::sigaction(number, &zeroed(), null_mut()) };
        }
    }

    /// An executable's handlers need frames, which its front end makes.
    #[cold]
    fn run_handlers(&self) -> bool {
        type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
        let (signals, mut restarts) = (&self.pthread().signals, true);
        while !self.host.runs_executable()
            && self.pthread().has_started()
            && let Some((sent, action, mask)) = self.next_signal()
        {
            match (action.handler, sent.number) {
                (libc::SIG_DFL, libc::SIGPIPE) if !self.was_sent_from_outside(libc::SIGPIPE) => {
                    self.die_for_real(libc::SIGPIPE, String::new())
                }
                (libc::SIG_DFL, number) => self.finish(Ending::Signalled(self.host.index, number)),
                _ => {}
            }
            let outer = signals.before_handlers.get();
            signals.before_handlers.set(outer.or(Some(mask)));
            // SAFETY: all zeros is a valid context. The program has installed the handler, which gets
            // the registers that the kernel would give it.
            unsafe {
                let (mut info, mut context) =
                    (sent.to_siginfo(self.user()), zeroed::<libc::ucontext_t>());
                let handler = core::mem::transmute::<usize, Handler>(action.handler);
                handler(sent.number, &mut info, (&raw mut context).cast());
            }
            signals.before_handlers.set(outer);
            signals.set_mask(mask);
            restarts &= action.has(libc::SA_RESTART);
        }
        restarts
    }

    /// Reports that the signal ends the real process, and has it do so.
    pub fn die_for_real(&self, number: c_int, backtrace: String) -> ! {
        self.host.backtrace.replace(backtrace);
        (self.host.world.settings.before_dying)(super::Death::Signal(number));
        // SAFETY: all zeros is the default action and an empty set.
        outside(|| unsafe {
            crate::hook::real::sigaction(number, &zeroed(), null_mut());
            libc::pthread_sigmask(libc::SIG_SETMASK, &zeroed(), null_mut());
            libc::raise(number);
            libc::abort()
        })
    }

    fn raise_for_real(&self, number: c_int) {
        self.host.world.is_raising.set(true);
        // SAFETY: no preconditions.
        outside(|| unsafe { libc::raise(number) });
        self.host.world.is_raising.set(false);
    }
}
