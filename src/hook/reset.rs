//! What `poll`, `select` and `epoll_wait` report after a cancel or a pushed deadline: that each of
//! their connections has been reset. A library takes any error of these calls for a passing one,
//! and would go on to use a connection that is in the middle of an exchange.

use core::ffi::c_int;

use libc::{POLLERR, POLLHUP, POLLIN, POLLOUT, epoll_event, pollfd};

use super::call::{Call, Waited};
use super::errno::{Errno, Result};
use super::poll::Sets;
use super::scheduler::Interruption;

/// What the kernel reports of a connection that has been reset, and is polled for `events`.
fn reset_events(events: i16) -> i16 {
    let ready = POLLIN | POLLOUT | libc::POLLRDNORM | libc::POLLWRNORM | libc::POLLRDHUP;
    events & ready | POLLERR | POLLHUP
}

/// `connection_of` gives the number of a descriptor that is a connection.
impl Call {
    /// The result of a call whose wait has ended with no event. `reset` reports its connections,
    /// and returns how many they are.
    pub(crate) fn end_poll(
        self,
        waited: Result<Waited>,
        reset: impl FnOnce(Interruption) -> Result<c_int>,
    ) -> Result<c_int> {
        match (waited, self.caller.interruption()) {
            (Err(Errno::CANCELED | Errno::TIMEDOUT), Some(it)) => match reset(it)? {
                0 => Err(Errno::INTR),
                count => Ok(count),
            },
            // A library may poll with a time-out that is shorter than any pause.
            (Ok(_), Some(interruption)) => reset(interruption),
            (waited, _) => waited.map(|_| 0),
        }
    }

    /// Whether a call with this time-out that finds no event has more to do than to return 0.
    #[inline]
    pub(crate) fn may_reset(self, timeout: u64) -> bool {
        timeout > 0 || self.caller.state().interrupted.has_marks()
    }

    /// A call with no time-out makes no marks, but a reset that has been reported must still show.
    pub(crate) fn to_reset(self, timeout: u64, connection: Option<u64>) -> Option<u64> {
        connection.filter(|_| timeout > 0 || self.is_marked(|| connection))
    }

    pub(crate) fn reset_entries(
        self,
        interruption: Interruption,
        entries: &mut [pollfd],
        connection_of: impl Fn(c_int) -> Option<u64>,
    ) -> c_int {
        let mut count = 0;
        for entry in entries {
            let marked = connection_of(entry.fd).map(|it| self.mark(interruption, it));
            entry.revents = marked.map_or(0, |_| reset_events(entry.events));
            count += c_int::from(marked.is_some());
        }
        count
    }

    /// `end_poll` for a `select`.
    ///
    /// # Safety
    /// The entries came from the sets.
    pub(crate) unsafe fn end_select(
        self,
        waited: Result<Waited>,
        sets: &Sets,
        entries: &mut [pollfd],
        connection_of: impl Fn(c_int) -> Option<u64>,
    ) -> Result<c_int> {
        entries.iter_mut().for_each(|entry| entry.revents = 0);
        self.end_poll(waited, |interruption| {
            // The third set is for urgent data, and does not show an error.
            let shown = entries.iter_mut().filter(|entry| entry.events & (POLLIN | POLLOUT) != 0);
            let reset =
                |it| self.reset_entries(interruption, core::slice::from_mut(it), &connection_of);
            Ok(shown.map(reset).sum())
        })?;
        // SAFETY: the caller's contract.
        Ok(unsafe { sets.store(entries, |entry| entry.revents) })
    }

    /// `members` gives the connections in an epoll set, each with its number. Where they do not all
    /// fit, those that have not been reported come first, and the next call does not pause.
    pub(crate) fn reset_members(
        self,
        interruption: Interruption,
        members: impl Iterator<Item = (u64, epoll_event)>,
        out: &mut [epoll_event],
    ) -> c_int {
        // The kernel clears all the events of a one-shot member that has fired.
        let armed = members.filter(|(_, member)| member.events & libc::EPOLLERR as u32 != 0);
        let (mut new, mut count) = (0, 0);
        for (connection, member) in armed {
            let events = reset_events(member.events as i16) as u32;
            let event = epoll_event { events, u64: member.u64 };
            if new == out.len() {
                self.skip_next_pause(interruption);
                break;
            }
            let is_new = self.mark(interruption, connection);
            if count < out.len() {
                out[count] = event;
                count += 1;
                if is_new {
                    out.swap(new, count - 1);
                }
            } else if is_new {
                out[new] = event;
            }
            new += usize::from(is_new);
        }
        count as c_int
    }
}
