//! `epoll_wait`. An epoll instance is readable while it has events, so a fiber waits for that.

use core::ffi::c_int;

use libc::{epoll_event, sigset_t, timespec};

use super::call::{Call, Waited};
use super::descriptor::Descriptor;
use super::errno::{Result, check};
use super::handlers::OnSignal;
use super::poll::uninterrupted;
use super::times::{from_milliseconds, limit_of};

// A signal mask belongs to the whole thread, so a call that has one blocks the thread.
hooks! {
    fn epoll_wait(fd: c_int, events: *mut epoll_event, room: c_int, timeout: c_int) -> c_int {
        on_fiber |call| collect(call, fd, events, room, from_milliseconds(timeout))
    }
    fn epoll_pwait(
        fd: c_int, events: *mut epoll_event, room: c_int, timeout: c_int, mask: *const sigset_t,
    ) -> c_int {
        on_fiber |call| if mask.is_null() {
            collect(call, fd, events, room, from_milliseconds(timeout))
        } else {
            check(real::epoll_pwait(fd, events, room, timeout, mask))
        }
    }
    fn epoll_pwait2(
        fd: c_int, events: *mut epoll_event, room: c_int, timeout: *const timespec,
        mask: *const sigset_t,
    ) -> c_int {
        on_fiber |call| match limit_of(timeout).ok().filter(|_| mask.is_null()) {
            Some(timeout) => collect(call, fd, events, room, timeout),
            None => check(real::epoll_pwait2(fd, events, room, timeout, mask)),
        }
    }
}

/// # Safety
/// The pointers are valid as for `epoll_wait`.
unsafe fn collect(
    call: Call,
    fd: c_int,
    events: *mut epoll_event,
    room: c_int,
    timeout: u64,
) -> Result<c_int> {
    let (on, deadline) = (Descriptor::new(fd), call.deadline(timeout));
    let waited = loop {
        // SAFETY: the caller lends us the room.
        let ready = uninterrupted(|| unsafe { real::epoll_wait(fd, events, room, 0) })?;
        if ready > 0 || !call.may_reset(timeout) {
            return Ok(ready);
        }
        if timeout == 0 {
            break Ok(Waited::Expired);
        }
        match call.wait_on(on, libc::POLLIN, deadline, OnSignal::Fails) {
            Ok(Waited::Ready) => {}
            waited => break waited,
        }
    };
    call.end_poll(waited, |interruption| {
        // The hooks remember nothing about a descriptor, so the kernel is asked what is in the set.
        let text = on.open_in_proc("fdinfo", libc::O_RDONLY).and_then(|it| it.read_text());
        let text = text.unwrap_or_default();
        // SAFETY: the kernel has accepted the room.
        let out = unsafe { core::slice::from_raw_parts_mut(events, room as usize) };
        let members = text.lines().filter_map(connection_in);
        let members = members.filter(|member| call.to_reset(timeout, Some(member.0)).is_some());
        Ok(call.reset_members(interruption, members, out))
    })
}

/// Reads a line such as `tfd: 5 events: 19 data: 7f00 pos:0 ino:2af1 sdev:8`. The descriptor may
/// have been closed since it was added, and its number may now mean another file.
fn connection_in(line: &str) -> Option<(u64, epoll_event)> {
    let field = |name, radix| {
        let digits = line.split_once(name)?.1.split_ascii_whitespace().next()?;
        u64::from_str_radix(digits, radix).ok()
    };
    let connection = Descriptor::new(field("tfd:", 10)? as c_int).connection()?;
    let event = epoll_event { events: field("events:", 16)? as u32, u64: field("data:", 16)? };
    (field("ino:", 16)? == connection).then_some((connection, event))
}
