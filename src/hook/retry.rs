//! Repeating a call on one descriptor until it would no longer block.

use super::call::{Call, Pauses, Waited};
use super::descriptor::Descriptor;
use super::errno::{Errno, Result};
use super::handlers::OnSignal;
use super::scheduler::FOREVER;
use super::times::Time;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    In,
    Out,
}

impl Direction {
    pub(super) fn events(self) -> i16 {
        if self == Self::In { libc::POLLIN } else { libc::POLLOUT }
    }
}

/// The waits of one call, which all share its time-out.
pub(super) struct Retry {
    call: Call,
    pub(super) descriptor: Descriptor,
    direction: Direction,
    /// For a socket, it is not looked up until the call first has to wait.
    deadline: Option<u64>,
    pauses: Pauses,
}

impl Retry {
    /// For a socket that may be non-blocking, and may have a time-out.
    pub(super) fn on_socket(call: Call, descriptor: Descriptor, direction: Direction) -> Self {
        Self { call, descriptor, direction, deadline: None, pauses: Pauses::new(call) }
    }

    /// For a descriptor that is known to be blocking.
    pub(super) fn until(call: Call, on: Descriptor, direction: Direction, deadline: u64) -> Self {
        Self { deadline: Some(deadline), ..Self::on_socket(call, on, direction) }
    }

    /// It is known once the call has had to wait.
    pub(super) fn is_blocking(&self) -> bool {
        self.deadline.is_some()
    }

    fn deadline(&mut self) -> Result<u64> {
        if let Some(deadline) = self.deadline {
            return Ok(deadline);
        }
        if self.descriptor.flags()? & libc::O_NONBLOCK != 0 {
            return Err(Errno::AGAIN);
        }
        let timeout = self.descriptor.time_out(self.direction == Direction::Out)?;
        let timeout = timeout.nanoseconds().filter(|&time| time > 0).unwrap_or(FOREVER);
        Ok(*self.deadline.insert(self.call.deadline(timeout)))
    }

    /// Waits until the descriptor is ready. As in the kernel, both a non-blocking socket and a
    /// time-out give `EAGAIN`.
    pub(super) fn wait(&mut self) -> Result<()> {
        let deadline = self.deadline()?;
        let (events, on_signal) = (self.direction.events(), OnSignal::for_deadline(deadline));
        match self.call.wait_on(self.descriptor, events, deadline, on_signal)? {
            Waited::Ready => Ok(()),
            Waited::Expired => Err(Errno::AGAIN),
        }
    }

    /// `wait`, for when readiness says nothing about whether the call would succeed.
    pub(super) fn pause(&mut self) -> Result<()> {
        let deadline = self.deadline()?;
        let waited = self.pauses.take(deadline, OnSignal::for_deadline(deadline))?;
        self.descriptor.ensure_open()?;
        if waited == Waited::Ready { Ok(()) } else { Err(Errno::AGAIN) }
    }

    /// Repeats `attempt`, which does not block, while it gives `EAGAIN`.
    #[inline]
    pub(super) fn run(&mut self, mut attempt: impl FnMut() -> Result<isize>) -> Result<isize> {
        let (mut has_waited, mut is_shut_down) = (false, false);
        loop {
            match attempt() {
                // A datagram socket that is shut down gives 0 only to a call that may block.
                Err(Errno::AGAIN) if is_shut_down => return Ok(0),
                Err(Errno::AGAIN) => {}
                result => return result,
            }
            // A descriptor can be ready and yet refuse: a Unix socket whose addressee is full, or a
            // socket with something in its error queue. Waiting for readiness again would spin.
            let events = self.direction.events();
            let ready =
                if has_waited { self.descriptor.ready(events | libc::POLLRDHUP) } else { 0 };
            if self.direction == Direction::In && ready & libc::POLLRDHUP != 0 {
                is_shut_down = true;
            } else if ready & !libc::POLLRDHUP != 0 {
                self.pause()?;
            } else {
                self.wait()?;
            }
            has_waited = true;
        }
    }
}
