//! `poll`, `select` and epoll. A signal mask is ignored, since no signal is simulated.

use core::ffi::{c_int, c_short, c_ulong};

use libc::{POLLERR, POLLHUP, POLLIN, POLLNVAL, POLLOUT};
use libc::{epoll_event, fd_set, nfds_t, pollfd, sigset_t, timespec, timeval};

use super::time::{Time, limit_of};
use crate::hook::call::{Call, Waited};
use crate::hook::poll::{Sets, from_milliseconds};
use crate::sim::define::fail_if;
use crate::sim::net::Epoll;
use crate::sim::wait::{Ticket, Wait, Woken};
use crate::sim::{Errno, Process, Result};

simulated! {
    fn epoll_create(size: c_int) -> c_int {
        |process| fail_if(size <= 0, libc::EINVAL).and_then(|()| process.install(Epoll::new(), 0))
    }
    fn epoll_create1(flags: c_int) -> c_int {
        |process| {
            fail_if(flags & !libc::EPOLL_CLOEXEC != 0, libc::EINVAL)?;
            process.install(Epoll::new(), flags)
        }
    }
    fn epoll_ctl(instance: c_int, operation: c_int, fd: c_int, event: *mut epoll_event) -> c_int {
        |process| {
            fail_if(event.is_null() && operation != libc::EPOLL_CTL_DEL, libc::EFAULT)?;
            let event = event.as_ref().copied().unwrap_or(epoll_event { events: 0, u64: 0 });
            let file = process.descriptors.get(fd)?;
            let epoll = process.descriptors.get_as::<Epoll>(instance)?.ok_or(Errno::INVAL)?;
            epoll.control(operation, fd, &file, event)
        }
    }
}

pub(super) mod diverted {
    use super::*;

    diverted! {
        fn poll(fds: *mut pollfd, count: nfds_t, timeout: c_int) -> c_int {
            |process| poll_for(process, array(fds, count as usize)?, from_milliseconds(timeout))
        }
        fn ppoll(
            fds: *mut pollfd, count: nfds_t, timeout: *const timespec, _mask: *const sigset_t,
        ) -> c_int {
            |process| poll_for(process, array(fds, count as usize)?, limit_of(timeout)?)
        }
        fn select(
            count: c_int, reads: *mut fd_set, writes: *mut fd_set, urgent: *mut fd_set,
            timeout: *mut timeval,
        ) -> c_int {
            |process| {
                let deadline = process.deadline(limit_of(timeout)?);
                let sets = [reads, writes, urgent];
                let result = select_for(process, count, sets, limit_of(timeout)?);
                if let Some(left) = timeout.as_mut() {
                    *left = Time::from_nanoseconds(process.time_until(deadline));
                }
                result
            }
        }
        fn pselect(
            count: c_int, reads: *mut fd_set, writes: *mut fd_set, urgent: *mut fd_set,
            timeout: *const timespec, _mask: *const sigset_t,
        ) -> c_int {
            |process| select_for(process, count, [reads, writes, urgent], limit_of(timeout)?)
        }
        fn epoll_wait(fd: c_int, events: *mut epoll_event, room: c_int, timeout: c_int) -> c_int {
            |process| {
                let events = array(events, room.max(0) as usize)?;
                collect(process, fd, events, from_milliseconds(timeout))
            }
        }
        fn epoll_pwait(
            fd: c_int, events: *mut epoll_event, room: c_int, timeout: c_int,
            _mask: *const sigset_t,
        ) -> c_int {
            |process| {
                let events = array(events, room.max(0) as usize)?;
                collect(process, fd, events, from_milliseconds(timeout))
            }
        }
        fn epoll_pwait2(
            fd: c_int, events: *mut epoll_event, room: c_int, timeout: *const timespec,
            _mask: *const sigset_t,
        ) -> c_int {
            |process| collect(process, fd, array(events, room.max(0) as usize)?, limit_of(timeout)?)
        }
    }
}

/// # Safety
/// `start` is null, or has `count` elements that outlast the result.
unsafe fn array<'a, T>(start: *mut T, count: usize) -> Result<&'a mut [T]> {
    fail_if(count > 1 << 24, libc::EINVAL)?;
    fail_if(start.is_null() && count > 0, libc::EFAULT)?;
    // SAFETY: the caller's contract.
    Ok(if count == 0 { &mut [] } else { unsafe { core::slice::from_raw_parts_mut(start, count) } })
}

impl Process {
    /// The `revents` of a descriptor that is polled for `events`.
    pub(in crate::sim) fn revents(&self, fd: c_int, events: c_short) -> c_short {
        let Ok(mut ready) = self.descriptors.get(fd).map(|file| file.ready()) else {
            return POLLNVAL;
        };
        for (event, synonym) in [(POLLIN, libc::POLLRDNORM), (POLLOUT, libc::POLLWRNORM)] {
            ready |= if ready & event != 0 { synonym } else { 0 };
        }
        ready & (events | POLLERR | POLLHUP)
    }
}

/// Repeats `look` until it finds something or the time is up. If it gets a ticket, it is to leave
/// that with each of its descriptors.
fn until_ready(
    process: &'static Process,
    name: &'static str,
    timeout: u64,
    mut look: impl FnMut(Option<Ticket>) -> Result<usize>,
) -> Result<c_int> {
    let (deadline, mut woken) = (process.deadline(timeout), Woken::Early);
    process.admit()?;
    loop {
        let count = look(None)?;
        if count > 0 || woken == Woken::AtDeadline {
            return Ok(count as c_int);
        }
        woken = process.sleep(Wait::Call(name), deadline, |ticket| _ = look(Some(ticket)))?;
    }
}

/// The call and how its wait ended, if that was with no event and after a cancel or a deadline.
fn interrupted(
    process: &Process,
    timeout: u64,
    result: Result<c_int>,
) -> Option<(Call, Result<Waited>)> {
    let is_eventless = matches!(result, Ok(0) | Err(Errno::CANCELED | Errno::TIMEDOUT));
    let call = process.caller().call().filter(|it| is_eventless && it.may_reset(timeout));
    let call = call.filter(|it| it.caller.interruption().is_some());
    call.map(|call| (call, result.map(|_| Waited::Expired)))
}

fn poll_for(process: &'static Process, fds: &mut [pollfd], timeout: u64) -> Result<c_int> {
    let result = until_ready(process, "poll", timeout, |ticket| {
        for entry in fds.iter_mut() {
            entry.revents = if entry.fd < 0 { 0 } else { process.revents(entry.fd, entry.events) };
            ticket.inspect(|&ticket| process.watch(entry.fd, ticket));
        }
        Ok(fds.iter().filter(|entry| entry.revents != 0).count())
    });
    let Some((call, waited)) = interrupted(process, timeout, result) else { return result };
    let to_reset = |fd| call.to_reset(timeout, process.connection(fd));
    call.end_poll(waited, |it| Ok(call.reset_entries(it, fds, to_reset)))
}

/// # Safety
/// Each set is null, or has at least `count` bits.
unsafe fn select_for(
    process: &'static Process,
    count: c_int,
    sets: [*mut fd_set; 3],
    timeout: u64,
) -> Result<c_int> {
    const EVENTS: [c_short; 3] = [POLLIN | POLLHUP | POLLERR, POLLOUT | POLLERR, libc::POLLPRI];
    const BITS: usize = c_ulong::BITS as usize;
    let count = usize::try_from(count).map_err(|_| Errno::INVAL)?;
    // Programs pass FD_SETSIZE or more with a smaller set, and the kernel looks no further either.
    let count = count.min(process.descriptors.range().end.max(libc::FD_SETSIZE as c_int) as usize);
    // Counts the members that are ready, and with `prune` takes the others out.
    let scan = |ticket: Option<Ticket>, prune: bool| {
        let mut ready = 0;
        for (set, events) in sets.into_iter().zip(EVENTS).filter(|(set, _)| !set.is_null()) {
            // SAFETY: the caller's contract.
            let words = unsafe { array(set.cast::<c_ulong>(), count.div_ceil(BITS)) }?;
            for fd in 0..count {
                let (word, bit) = (&mut words[fd / BITS], 1 << (fd % BITS));
                if *word & bit != 0 {
                    let revents = process.revents(fd as c_int, events);
                    fail_if(revents == POLLNVAL, libc::EBADF)?;
                    ticket.inspect(|&ticket| process.watch(fd as c_int, ticket));
                    ready += usize::from(revents & events != 0);
                    *word &= if prune && revents & events == 0 { !bit } else { !0 };
                }
            }
        }
        Ok(ready)
    };
    let result = until_ready(process, "select", timeout, |ticket| scan(ticket, false));
    if let Some((call, waited)) = interrupted(process, timeout, result) {
        let sets = Sets::new(sets);
        // SAFETY: the caller's contract.
        return unsafe {
            call.end_select(waited, &sets, &mut sets.to_entries(count)?, |fd| {
                call.to_reset(timeout, process.connection(fd))
            })
        };
    }
    result?;
    scan(None, true).map(|ready| ready as c_int)
}

fn collect(
    process: &'static Process,
    fd: c_int,
    events: &mut [epoll_event],
    timeout: u64,
) -> Result<c_int> {
    let serial = process.descriptors.serial(fd)?;
    fail_if(events.is_empty(), libc::EINVAL)?;
    let find = || {
        process.descriptors.get_same(fd, serial)?;
        process.descriptors.get_as::<Epoll>(fd)?.ok_or(Errno::INVAL)
    };
    let result = until_ready(process, "epoll_wait", timeout, |ticket| {
        let epoll = find()?;
        Ok(ticket.map_or_else(|| epoll.collect(events), |ticket| (process.watch(fd, ticket), 0).1))
    });
    let Some((call, waited)) = interrupted(process, timeout, result) else { return result };
    call.end_poll(waited, |interruption| {
        let members = find()?.members().into_iter();
        let to_reset = |fd| call.to_reset(timeout, process.connection(fd));
        let connections = members.filter_map(|(fd, event)| Some((to_reset(fd)?, event)));
        Ok(call.reset_members(interruption, connections, events))
    })
}
