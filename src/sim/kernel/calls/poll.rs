//! `poll`, `select` and epoll. A time-out is in nanoseconds.

use core::any::Any;
use core::ffi::{c_int, c_short};
use std::rc::Rc;

use libc::{POLLERR, POLLHUP, POLLIN, POLLNVAL, POLLOUT, epoll_event, pollfd};

use crate::hook::call::{Call as HookedCall, Waited};
use crate::hook::poll::Sets;
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::descriptors::User;
use crate::sim::kernel::{Process, Ticket, Wait, Woken};
use crate::sim::model::fail_if;
use crate::sim::model::net::Epoll;

impl Process {
    /// The `revents` of a descriptor that is polled for `events`.
    pub fn revents(&self, fd: c_int, events: c_short) -> c_short {
        self.descriptors
            .get(fd)
            .map_or(POLLNVAL, |file| file.events() & (events | POLLERR | POLLHUP))
    }

    /// Repeats `look` until it finds something or the time is up. If it gets a ticket, it is to
    /// leave that with each of its descriptors.
    fn until_ready(
        &self,
        name: &'static str,
        timeout: u64,
        mut look: impl FnMut(Option<Ticket>) -> Result<usize>,
    ) -> Result<c_int> {
        let (deadline, mut woken) = (self.deadline(timeout), Woken::Early);
        self.admit()?;
        loop {
            let count = look(None)?;
            if count > 0 || woken == Woken::AtDeadline {
                return Ok(count as c_int);
            }
            woken = self.sleep(Wait::Call(name), deadline, |ticket| _ = look(Some(ticket)))?;
        }
    }

    /// The call and how its wait ended, if that was with no event and after a cancel or a deadline.
    fn interrupted(
        &self,
        timeout: u64,
        result: Result<c_int>,
    ) -> Option<(HookedCall, Result<Waited>)> {
        let is_eventless = matches!(result, Ok(0) | Err(Errno::CANCELED | Errno::TIMEDOUT));
        let call = self.caller().call().filter(|it| is_eventless && it.may_reset(timeout));
        let call = call.filter(|it| it.caller.interruption().is_some());
        call.map(|call| (call, result.map(|_| Waited::Expired)))
    }

    pub fn poll(&self, fds: &mut [pollfd], timeout: u64) -> Result<c_int> {
        let user = User::new(self);
        let result = self.until_ready("poll", timeout, |ticket| {
            self.look_at(fds, &user, ticket);
            Ok(fds.iter().filter(|entry| entry.revents != 0).count())
        });
        let Some((call, waited)) = self.interrupted(timeout, result) else { return result };
        let to_reset = |fd| call.to_reset(timeout, self.connection(fd));
        call.end_poll(waited, |it| Ok(call.reset_entries(it, fds, to_reset)))
    }

    /// # Safety
    /// Each set has at least `count` bits.
    pub unsafe fn select(&self, count: c_int, sets: &Sets, timeout: u64) -> Result<c_int> {
        let count = usize::try_from(count).map_err(|_| Errno::INVAL)?;
        // Programs pass FD_SETSIZE or more with a smaller set, and the kernel looks no further
        // either.
        let count = count.min(self.descriptors.range().end.max(libc::FD_SETSIZE as c_int) as usize);
        let user = User::new(self);
        // The entries are made anew for each look, since a wait must not keep them.
        let look = |ticket| -> Result<_> {
            // SAFETY: the caller's contract.
            let mut entries = unsafe { sets.to_entries(count) }?;
            self.look_at(&mut entries, &user, ticket);
            fail_if(entries.iter().any(|entry| entry.revents == POLLNVAL), libc::EBADF)?;
            Ok(entries)
        };
        let result = self.until_ready("select", timeout, |ticket| {
            Ok(look(ticket)?.iter().filter(|entry| selected(entry) != 0).count())
        });
        // SAFETY: the entries come from the sets.
        unsafe {
            let Some((call, waited)) = self.interrupted(timeout, result) else {
                return result.and_then(|_| Ok(sets.store(&look(None)?, selected)));
            };
            let to_reset = |fd| call.to_reset(timeout, self.connection(fd));
            call.end_select(waited, sets, &mut sets.to_entries(count)?, to_reset)
        }
    }

    /// Fills in `revents`, and leaves the ticket with each descriptor.
    fn look_at(&self, entries: &mut [pollfd], user: &User, ticket: Option<Ticket>) {
        for entry in entries {
            entry.revents = if entry.fd < 0 { 0 } else { self.revents(entry.fd, entry.events) };
            ticket.inspect(|&ticket| user.watch_descriptor(entry.fd, ticket));
        }
    }

    pub fn epoll_create1(&self, flags: c_int) -> Result<c_int> {
        fail_if(flags & !libc::EPOLL_CLOEXEC != 0, libc::EINVAL)?;
        self.install(Epoll::new(), flags)
    }

    pub fn epoll_ctl(
        &self,
        instance: c_int,
        operation: c_int,
        fd: c_int,
        event: Option<epoll_event>,
    ) -> Result<()> {
        fail_if(event.is_none() && operation != libc::EPOLL_CTL_DEL, libc::EFAULT)?;
        let (epoll, file) =
            (self.descriptors.get_as::<Epoll>(instance)?, self.descriptors.get(fd)?);
        file.signal().ok_or(Errno::PERM)?;
        epoll.ok_or(Errno::INVAL)?.control(
            operation,
            fd,
            &file,
            event.unwrap_or(epoll_event { events: 0, u64: 0 }),
        )
    }

    pub fn epoll_wait(&self, fd: c_int, events: &mut [epoll_event], timeout: u64) -> Result<c_int> {
        fail_if(events.is_empty(), libc::EINVAL)?;
        let (serial, user) = (self.descriptors.serial(fd)?, User::new(self));
        let find =
            || (user.file(fd, serial)? as Rc<dyn Any>).downcast::<Epoll>().or(Err(Errno::INVAL));
        let result = self.until_ready("epoll_wait", timeout, |ticket| match ticket {
            Some(ticket) => {
                user.watch(fd, serial, ticket);
                Ok(0)
            }
            None => Ok(find()?.collect(events)),
        });
        let Some((call, waited)) = self.interrupted(timeout, result) else { return result };
        call.end_poll(waited, |interruption| {
            let members = find()?.members().into_iter();
            let to_reset = |fd| call.to_reset(timeout, self.connection(fd));
            let connections = members.filter_map(|(fd, event)| Some((to_reset(fd)?, event)));
            Ok(call.reset_members(interruption, connections, events))
        })
    }
}

/// The sets of `select` in which an entry stays, as `poll`'s events.
fn selected(entry: &pollfd) -> c_short {
    let counts_as = |events, set| if entry.revents & events != 0 { set } else { 0 };
    entry.events
        & (entry.revents | counts_as(POLLHUP | POLLERR, POLLIN) | counts_as(POLLERR, POLLOUT))
}
