//! `recvmmsg` and `sendmmsg`.

use core::ffi::{c_int, c_uint};

use libc::{MSG_DONTWAIT, mmsghdr, msghdr, timespec};

use super::call::Call;
use super::descriptor::{Descriptor, SocketOption};
use super::errno::{Errno, Result, check};
use super::retry::Direction::In;
use super::retry::Retry;
use super::socket::{AT_ONCE, buffers_of, receive_message, send_message};
use super::times::Time;

hooks! {
    fn recvmmsg(
        fd: c_int, messages: *mut mmsghdr, count: c_uint, flags: c_int, timeout: *mut timespec,
    ) -> c_int {
        on_fiber |call| {
            let on = Descriptor::new(fd);
            call.transfer_on(on, || receive_many(call, on, (messages, count), flags, timeout))
        }
    }
    fn sendmmsg(fd: c_int, messages: *mut mmsghdr, count: c_uint, flags: c_int) -> c_int {
        on_fiber |call| {
            let on = Descriptor::new(fd);
            call.transfer_on(on, || send_many(call, on, (messages, count), flags))
        }
    }
}

/// Calls `each` for one message after another, while it says to go on. As in the kernel, an error
/// is reported only if it is the first message's.
///
/// # Safety
/// `messages` points to `count` messages that may be written.
unsafe fn for_each_message(
    (messages, count): (*mut mmsghdr, c_uint),
    mut each: impl FnMut(*mut msghdr) -> Result<(isize, bool)>,
) -> Result<c_int> {
    for index in 0..count as usize {
        // SAFETY: the caller lends us that many.
        let (length, goes_on) = match each(unsafe { &raw mut (*messages.add(index)).msg_hdr }) {
            Ok(outcome) => outcome,
            Err(error) => return if index == 0 { Err(error) } else { Ok(index as c_int) },
        };
        // SAFETY: as above.
        unsafe { (*messages.add(index)).msg_len = length as c_uint };
        if !goes_on {
            return Ok(index as c_int + 1);
        }
    }
    Ok(count as c_int)
}

/// # Safety
/// The pointers are valid as for `recvmmsg`.
unsafe fn receive_many(
    call: Call,
    on: Descriptor,
    (messages, count): (*mut mmsghdr, c_uint),
    flags: c_int,
    timeout: *mut timespec,
) -> Result<c_int> {
    // SAFETY: the caller lends us the messages and the time-out.
    unsafe {
        let at_once = |messages, count| {
            check(real::recvmmsg(on.fd, messages, count, flags | MSG_DONTWAIT, timeout))
        };
        let limit = timeout.as_ref().map(Time::nanoseconds);
        let cannot_wait = flags & AT_ONCE != 0 || messages.is_null() || count == 0;
        if cannot_wait || limit == Some(None) || on.flags()? & libc::O_NONBLOCK != 0 {
            return at_once(messages, count);
        }
        // The kernel looks at the time-out only after each message.
        let deadline = limit.flatten().map(|limit| call.deadline(limit));
        let is_late = || deadline.is_some_and(|deadline| call.is_past(deadline));
        let one_flags = flags & !libc::MSG_WAITFORONE;
        let waits_for_all = flags == one_flags;

        // One call takes what has arrived, unless a message may have to wait for more bytes. Even
        // with no messages it reports a pending error, which here comes before any data.
        let is_piecemeal = flags & libc::MSG_WAITALL != 0 && on.connection().is_some();
        let taken = match at_once(messages, if is_piecemeal { 0 } else { count }) {
            Err(Errno::AGAIN) => 0,
            result => result?,
        };
        if taken > 0 && (taken as c_uint == count || !waits_for_all || is_late()) {
            return Ok(taken);
        }
        let (messages, count) = (messages.add(taken as usize), count - taken as c_uint);
        let mut is_first = taken == 0;
        let received = for_each_message((messages, count), |message| {
            let awaited =
                if core::mem::take(&mut is_first) { Ok(()) } else { await_next_message(call, on) };
            let length = match awaited {
                // On TCP, a wait with no room for any bytes gives 0 at its time-out.
                Err(Errno::AGAIN) if has_no_room(message) && is_quiet_tcp(on) => 0,
                _ => awaited.and_then(|()| receive_message(call, on, message, one_flags))?,
            };
            let left = deadline.map(|deadline| call.time_until(deadline));
            left.inspect(|&left| *timeout = Time::from_nanoseconds(left));
            Ok((length, left != Some(0) && waits_for_all))
        });
        if taken > 0 {
            return Ok(taken + received.unwrap_or(0));
        }
        let received = received?;
        if waits_for_all || is_late() || count == 1 || has_only_error(on) {
            return Ok(received);
        }
        Ok(received + at_once(messages.add(1), count - 1).unwrap_or(0))
    }
}

/// The kernel keeps an error that follows a message for the next call, so we must not take it. A
/// datagram socket reports its error before its data, and a connection afterwards.
fn has_only_error(on: Descriptor) -> bool {
    on.ready(0) & libc::POLLERR != 0 && (on.connection().is_none() || on.unread() == 0)
}

/// False for a message that the kernel would refuse.
///
/// # Safety
/// The message and its array of buffers are readable.
unsafe fn has_no_room(message: *const msghdr) -> bool {
    // SAFETY: the caller lends us the message.
    unsafe { (*message).msg_iovlen <= libc::UIO_MAXIOV as usize && buffers_of(message).is_none() }
}

fn is_quiet_tcp(on: Descriptor) -> bool {
    on.option(SocketOption::Protocol) == Ok(libc::IPPROTO_TCP) && on.ready(libc::POLLIN) == 0
}

fn await_next_message(call: Call, on: Descriptor) -> Result<()> {
    if on.ready(libc::POLLIN) == 0 {
        Retry::on_socket(call, on, In).wait()?;
    }
    if has_only_error(on) { Err(Errno::AGAIN) } else { Ok(()) }
}

/// # Safety
/// The pointers are valid as for `sendmmsg`.
unsafe fn send_many(
    call: Call,
    on: Descriptor,
    (messages, count): (*mut mmsghdr, c_uint),
    flags: c_int,
) -> Result<c_int> {
    // SAFETY: the caller lends us the messages.
    unsafe {
        if flags & MSG_DONTWAIT != 0
            || messages.is_null()
            || count == 0
            || on.flags()? & libc::O_NONBLOCK != 0
        {
            return check(real::sendmmsg(on.fd, messages, count, flags));
        }
        for_each_message((messages, count.min(libc::UIO_MAXIOV as c_uint)), |message| {
            let length = send_message(call, on, message, flags)?;
            let is_whole = buffers_of(message).is_none_or(|mut buffers| {
                buffers.advance(length);
                buffers.is_finished()
            });
            Ok((length, is_whole))
        })
    }
}
