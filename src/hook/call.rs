//! What every hooked call in a fiber shares: whether it may wait, fairness and cancellation.

use core::ffi::c_int;
use core::mem::MaybeUninit;

use super::errno::{self, Errno, Reply, Result, check};
use super::scheduler::{self, Caller, FOREVER};
use super::{blocked, once, real, signals};

/// How many calls that need not wait still succeed after a cancel or a pushed deadline.
const GRACE: u32 = 64;

/// A hooked call that may let other fibers run.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub(super) caller: Caller,
}

/// A descriptor as it was when a call began. Another fiber may close it while the call waits, and
/// the call must then leave alone whatever has the number next.
#[derive(Clone, Copy)]
pub(super) struct Descriptor {
    pub(super) fd: c_int,
    generation: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Waited {
    Ready,
    /// The call's own time-out has passed.
    Expired,
}

impl Descriptor {
    pub(super) fn new(fd: c_int) -> Self {
        Self { fd, generation: scheduler::generation(fd) }
    }

    pub(super) fn ensure_open(self) -> Result<()> {
        if scheduler::generation(self.fd) == self.generation { Ok(()) } else { Err(Errno::BADF) }
    }

    pub(super) fn flags(self) -> Result<c_int> {
        // SAFETY: this command takes no argument.
        check(unsafe { real::fcntl(self.fd, libc::F_GETFL, 0) })
    }

    pub(super) fn status(self) -> Result<libc::stat> {
        let mut status = MaybeUninit::uninit();
        // SAFETY: `fstat` fills it in when it succeeds.
        unsafe { check(libc::fstat(self.fd, status.as_mut_ptr())).map(|_| status.assume_init()) }
    }

    /// A socket option whose value is a `T`, for which all zeros is valid.
    pub(super) fn option<T>(self, name: c_int) -> Result<T> {
        let (mut value, mut size) = (MaybeUninit::<T>::zeroed(), size_of::<T>() as libc::socklen_t);
        let address = value.as_mut_ptr().cast();
        // SAFETY: there is room for that many bytes.
        unsafe {
            check(libc::getsockopt(self.fd, libc::SOL_SOCKET, name, address, &mut size))?;
            Ok(value.assume_init())
        }
    }

    /// Which of `events` hold now, with hang-up and error.
    pub(super) fn ready(self, events: i16) -> i16 {
        let mut entry = libc::pollfd { fd: self.fd, events, revents: 0 };
        // SAFETY: there is one entry.
        unsafe { real::poll(&mut entry, 1, 0) };
        entry.revents
    }
}

/// Whether `poll` calls it always ready, although a call on it may wait for a disk.
pub(super) fn is_on_disk(status: &libc::stat) -> bool {
    matches!(status.st_mode & libc::S_IFMT, libc::S_IFREG | libc::S_IFDIR | libc::S_IFBLK)
}

impl Call {
    /// `None` if the call of `function` is to go straight to libc.
    #[inline]
    pub(crate) fn begin(function: &'static str) -> Option<Self> {
        let caller = Caller::current().filter(|_| !signals::is_in_handler())?;
        let state = caller.state();
        if !caller.sched_state().is_enabled.get() || !caller.may_block() || state.pauses.get() > 0 {
            return None;
        }
        if state.locks.get() > 0 || once::is_running(state) {
            blocked::note(caller, function);
            return None;
        }
        Some(Self { caller })
    }

    #[inline(always)]
    pub(crate) fn run<T, R: Reply<T>>(self, body: impl FnOnce(Self) -> R) -> T {
        errno::reply(|| body(self))
    }

    /// Starts a call that is on no one descriptor.
    pub(super) fn admit(self) -> Result<()> {
        self.caller.be_fair();
        self.spend_grace()
    }

    /// Starts a call on `fd`.
    #[inline]
    pub(super) fn admit_on(self, fd: c_int) -> Result<Descriptor> {
        let descriptor = Descriptor::new(fd);
        self.caller.be_fair();
        descriptor.ensure_open()?;
        if self.caller.interruption().is_some() && !is_on_disk(&descriptor.status()?) {
            self.spend_grace()?;
        }
        Ok(descriptor)
    }

    fn spend_grace(self) -> Result<()> {
        let Some(interruption) = self.caller.interruption() else { return Ok(()) };
        let state = self.caller.state();
        if state.grace_for.replace(interruption.identity) != interruption.identity {
            state.grace_used.set(0);
        }
        if state.grace_used.get() == GRACE {
            return self.fail(interruption.error);
        }
        state.grace_used.update(|used| used + 1);
        Ok(())
    }

    /// It yields first, so that a library which retries for ever starves nobody.
    fn fail<T>(self, error: Errno) -> Result<T> {
        self.caller.yield_now();
        Err(error)
    }

    /// Tells the call's own time-out from an interruption, given the result of a scheduler's wait.
    #[inline]
    pub(super) fn after_wait(self, result: Result<()>) -> Result<Waited> {
        match result {
            Err(Errno::CANCELED | Errno::TIMEDOUT) => match self.caller.interruption() {
                Some(interruption) => self.fail(interruption.error),
                None => Ok(Waited::Expired),
            },
            result => result.map(|()| Waited::Ready),
        }
    }

    /// `events` is `POLLIN` or `POLLOUT`.
    #[inline]
    pub(super) fn wait_on(self, on: Descriptor, events: i16, deadline: u64) -> Result<Waited> {
        let waited = self.after_wait(self.caller.wait_fd(on.fd, events, deadline))?;
        on.ensure_open().map(|()| waited)
    }

    pub(super) fn sleep_until(self, deadline: u64) -> Result<()> {
        self.after_wait(self.caller.sleep_until(deadline)).map(drop)
    }

    /// The deadline for a time-out in nanoseconds.
    pub(super) fn deadline(self, timeout: u64) -> u64 {
        if timeout == FOREVER { FOREVER } else { self.caller.now().saturating_add(timeout) }
    }
}

/// The pauses between tries, for a wait whose end the kernel does not announce. Each is an eighth
/// of the time waited so far, within limits.
pub(super) struct Pauses {
    call: Call,
    waited: u64,
}

impl Pauses {
    const SHORTEST: u64 = 50_000;
    const LONGEST: u64 = 20_000_000;

    pub(super) fn new(call: Call) -> Self {
        Self { call, waited: 0 }
    }

    pub(super) fn take(&mut self, deadline: u64) -> Result<Waited> {
        let now = self.call.caller.now();
        if now >= deadline {
            return Ok(Waited::Expired);
        }
        let pause = (self.waited / 8).clamp(Self::SHORTEST, Self::LONGEST);
        self.waited += pause;
        self.call.sleep_until(now.saturating_add(pause).min(deadline)).map(|()| Waited::Ready)
    }

    /// Repeats `attempt` until it has a result.
    pub(super) fn until<T>(mut self, mut attempt: impl FnMut() -> Option<Result<T>>) -> Result<T> {
        loop {
            if let Some(result) = attempt() {
                return result;
            }
            self.take(FOREVER)?;
        }
    }
}

/// Starts a simulated call. Pauses and locks mean nothing there, but the other rules hold.
#[cfg(feature = "sim")]
pub(crate) fn admit_in_simulation() -> Result<()> {
    Caller::current().map_or(Ok(()), |caller| Call { caller }.admit())
}
