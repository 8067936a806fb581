//! `setitimer`, POSIX timers and timer descriptors.

use core::cell::Cell;
use core::ffi::{c_int, c_short};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use libc::{O_CLOEXEC, O_NONBLOCK, TFD_TIMER_CANCEL_ON_SET, TIMER_ABSTIME, clockid_t};

use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::timers::Timer;
use crate::sim::kernel::{Process, Sent, Setting, Until};
use crate::sim::model::{File, Observer, Signal, Watcher, fail_if};

/// Linux allows about as many, by `RLIMIT_SIGPENDING`.
const MOST_TIMERS: usize = 1 << 16;

#[derive(Default)]
pub struct Timers {
    /// That of `alarm` and `ITIMER_REAL`.
    real: Option<Rc<Timer>>,
    by_id: BTreeMap<c_int, (Rc<Timer>, clockid_t)>,
    next_id: c_int,
}

/// What a POSIX timer does when it expires.
pub enum Notice {
    Nothing,
    /// Sends the signal with this value, or else with its id, to a thread or to the process.
    Signal {
        number: c_int,
        value: Option<usize>,
        thread: Option<c_int>,
    },
    /// For what libc does on a thread. The function must not wait.
    Call(Box<dyn Fn(&Process)>),
}

impl Process {
    fn new_timer(&self, notice: Notice, id: c_int, code: c_int) -> Rc<Timer> {
        let process = self.this.clone();
        Timer::new(&self.host, move |timer| {
            let Some(process) = process.upgrade() else { return };
            let is_pending = match &notice {
                Notice::Nothing => return,
                &Notice::Signal { number, value, thread } => {
                    let sent =
                        Sent { value: value.unwrap_or(id as usize), ..Sent::new(number, code, id) };
                    let send = |to: Option<&_>| process.post_signal(sent, to, Rc::downgrade(timer));
                    thread.map_or_else(
                        || send(None),
                        |id| process.with_pthread(id, |it| send(Some(it)))?,
                    )
                }
                Notice::Call(call) => Ok((call(&process), false).1),
            };
            if is_pending != Ok(true) {
                timer.take_for_signal();
            }
        })
    }

    /// Sets a timer on a clock, as `timer_settime` does.
    fn arm(&self, timer: &Timer, clock: clockid_t, flags: c_int, new: Setting) -> Result<Setting> {
        let next = match flags & TIMER_ABSTIME {
            0 => Until::Monotonic(self.deadline(new.value)),
            _ => self.until(clock, new.value)?,
        };
        Ok(timer.set((new.value > 0).then_some(next), new.interval))
    }

    fn check_timer_clock(&self, clock: clockid_t) -> Result<()> {
        match clock {
            ..0 | libc::CLOCK_PROCESS_CPUTIME_ID | libc::CLOCK_THREAD_CPUTIME_ID => {
                Err(self.refuse("a timer on CPU time"))
            }
            _ => self.until(clock, 0).map(drop),
        }
    }

    /// Returns the old setting. Without a new one it is `getitimer`.
    pub fn setitimer(&self, which: c_int, new: Option<Setting>) -> Result<Setting> {
        self.spend();
        match (which, new) {
            (libc::ITIMER_REAL, _) => {}
            (libc::ITIMER_VIRTUAL | libc::ITIMER_PROF, Some(Setting { value: 1.., .. })) => {
                return Err(self.refuse("a timer on CPU time"));
            }
            (libc::ITIMER_VIRTUAL | libc::ITIMER_PROF, _) => return Ok(Setting::default()),
            _ => return Err(Errno::INVAL),
        }
        let notice = Notice::Signal { number: libc::SIGALRM, value: None, thread: None };
        let mut timers = self.timers.borrow_mut();
        let timer = timers.real.get_or_insert_with(|| self.new_timer(notice, 0, libc::SI_KERNEL));
        let Some(new) = new else { return Ok(timer.setting()) };
        let interval = if new.value > 0 { new.interval } else { 0 };
        self.arm(timer, libc::CLOCK_MONOTONIC, 0, Setting { interval, ..new })
    }

    pub fn timer_create(&self, clock: clockid_t, notice: Notice) -> Result<c_int> {
        self.check_timer_clock(clock)?;
        if let Notice::Signal { number, thread, .. } = notice {
            let is_known = thread.is_none_or(|id| id > 0 && self.attributes_of(id).is_ok());
            fail_if(!(1..=64).contains(&number) || !is_known, libc::EINVAL)?;
        }
        let mut timers = self.timers.borrow_mut();
        let id = timers.next_id;
        fail_if(timers.by_id.len() == MOST_TIMERS || id == c_int::MAX, libc::EAGAIN)?;
        timers.next_id += 1;
        timers.by_id.insert(id, (self.new_timer(notice, id, libc::SI_TIMER), clock));
        Ok(id)
    }

    /// Returns the old setting. Without a new one it is `timer_gettime`.
    pub fn timer_settime(&self, id: c_int, flags: c_int, new: Option<Setting>) -> Result<Setting> {
        self.spend();
        let timers = self.timers.borrow();
        let (timer, clock) = timers.by_id.get(&id).ok_or(Errno::INVAL)?;
        let Some(new) = new else { return Ok(timer.setting()) };
        let interval = if new.value > 0 { new.interval } else { 0 };
        self.arm(timer, *clock, flags, Setting { interval, ..new })
    }

    pub fn timer_getoverrun(&self, id: c_int) -> Result<c_int> {
        Ok(self.timers.borrow().by_id.get(&id).ok_or(Errno::INVAL)?.0.overrun.get())
    }

    pub fn timer_delete(&self, id: c_int) -> Result<()> {
        self.timers.borrow_mut().by_id.remove(&id).map(drop).ok_or(Errno::INVAL)
    }

    pub fn timerfd_create(&self, clock: clockid_t, flags: c_int) -> Result<c_int> {
        let clocks = [libc::CLOCK_REALTIME, libc::CLOCK_MONOTONIC, libc::CLOCK_BOOTTIME];
        fail_if(flags & !(O_NONBLOCK | O_CLOEXEC) != 0 || !clocks.contains(&clock), libc::EINVAL)?;
        let file = Rc::new_cyclic(|this: &Weak<TimerFile>| {
            let this = this.clone();
            let timer =
                Timer::new(&self.host, move |_| _ = this.upgrade().map(|it| it.signal.notify()));
            let (signal, epoch, has_jumped) = Default::default();
            TimerFile { timer, clock, flags: Cell::new(libc::O_RDWR), signal, epoch, has_jumped }
        });
        self.install(file, flags)
    }

    /// Returns the old setting. Without a new one it is `timerfd_gettime`.
    pub fn timerfd_settime(
        &self,
        fd: c_int,
        flags: c_int,
        new: Option<Setting>,
    ) -> Result<Setting> {
        const CANCELS: c_int = TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET;
        fail_if(flags & !CANCELS != 0, libc::EINVAL)?;
        self.spend();
        let file = self.descriptors.get_as::<TimerFile>(fd)?.ok_or(Errno::INVAL)?;
        let Some(new) = new else { return Ok(file.timer.setting()) };
        file.has_jumped.set(false);
        file.epoch.update(|epoch| epoch + 1);
        if flags == CANCELS && file.clock == libc::CLOCK_REALTIME {
            self.host
                .clock_changed
                .watch(Watcher(Rc::<TimerFile>::downgrade(&file), file.epoch.get()));
        }
        self.arm(&file.timer, file.clock, flags, new)
    }
}

struct TimerFile {
    timer: Rc<Timer>,
    clock: clockid_t,
    flags: Cell<c_int>,
    signal: Signal,
    /// Counts its settings. That which asks to hear of a change of the clock watches with it.
    epoch: Cell<u64>,
    has_jumped: Cell<bool>,
}

impl Observer for TimerFile {
    fn changed(&self, epoch: u64) {
        if self.is_interested(epoch) {
            self.has_jumped.set(true);
            self.signal.notify();
        }
    }

    fn is_interested(&self, epoch: u64) -> bool {
        epoch == self.epoch.get()
    }
}

impl File for TimerFile {
    fn read(&self, into: &mut [u8]) -> Result<usize> {
        let into = into.first_chunk_mut().ok_or(Errno::INVAL)?;
        fail_if(self.has_jumped.take(), libc::ECANCELED)?;
        fail_if(!self.timer.has_expired(), libc::EAGAIN)?;
        *into = self.timer.take_expiries().to_ne_bytes();
        Ok(into.len())
    }

    fn write(&self, _: &[u8]) -> Result<usize> {
        Err(Errno::INVAL)
    }

    fn kind(&self) -> libc::mode_t {
        0
    }

    fn flags(&self) -> &Cell<c_int> {
        &self.flags
    }

    fn ready(&self) -> c_short {
        if self.timer.has_expired() || self.has_jumped.get() { libc::POLLIN } else { 0 }
    }

    fn signal(&self) -> Option<&Signal> {
        Some(&self.signal)
    }
}
