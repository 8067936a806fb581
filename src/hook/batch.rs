//! `recvmmsg` and `sendmmsg`.

use core::ffi::{c_int, c_uint};

use libc::{MSG_DONTWAIT, mmsghdr, msghdr, timespec};

use super::call::Call;
use super::descriptor::Descriptor;
use super::errno::{Errno, Result, check};
use super::retry::Direction::In;
use super::retry::Retry;
use super::sleep::Time;
use super::socket::{AT_ONCE, buffers_of, receive_message, send_message};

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
        let cannot_wait = flags & AT_ONCE != 0 || on.flags()? & libc::O_NONBLOCK != 0;
        if cannot_wait || messages.is_null() || count == 0 || limit == Some(None) {
            return at_once(messages, count);
        }
        // With no messages, this only reports a pending error, which here comes before any data.
        at_once(messages, 0)?;

        // The kernel looks at the time-out only after each message.
        let deadline = limit.flatten().map(|limit| call.deadline(limit));
        let (mut is_first, one_flags) = (true, flags & !libc::MSG_WAITFORONE);
        let waits_for_all = flags == one_flags;
        let received = for_each_message((messages, count), |message| {
            if !core::mem::take(&mut is_first) {
                await_next_message(call, on)?;
            }
            let length = receive_message(call, on, message, one_flags)?;
            let left = deadline.map(|deadline| call.time_until(deadline));
            left.inspect(|&left| *timeout = Time::from_nanoseconds(left));
            Ok((length, left != Some(0) && waits_for_all))
        })?;
        let is_late = deadline.is_some_and(|deadline| call.is_past(deadline));
        if waits_for_all || is_late || count == 1 || has_only_error(on) {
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

fn await_next_message(call: Call, on: Descriptor) -> Result<()> {
    if on.ready(libc::POLLIN) == 0 {
        Retry::on_socket(call, on, In).wait()?;
    }
    if has_only_error(on) { Err(Errno::AGAIN) } else { Ok(()) }
}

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
