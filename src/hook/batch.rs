//! `recvmmsg` and `sendmmsg`.

use core::ffi::{c_int, c_uint};

use libc::{MSG_DONTWAIT, mmsghdr, msghdr, timespec};

use super::call::Call;
use super::errno::{Result, check};
use super::retry::Direction::In;
use super::retry::Retry;
use super::sleep::Time;
use super::socket::{AT_ONCE, buffers_of, receive_first, receive_message, send_message};

hooks! {
    fn recvmmsg(
        fd: c_int, messages: *mut mmsghdr, count: c_uint, flags: c_int, timeout: *mut timespec,
    ) -> c_int {
        on_fiber |call| receive_many(call, fd, (messages, count), flags, timeout)
    }
    fn sendmmsg(fd: c_int, messages: *mut mmsghdr, count: c_uint, flags: c_int) -> c_int {
        on_fiber |call| send_many(call, fd, (messages, count), flags)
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
    fd: c_int,
    (messages, count): (*mut mmsghdr, c_uint),
    flags: c_int,
    timeout: *mut timespec,
) -> Result<c_int> {
    let on = call.admit_on(fd)?;
    // SAFETY: the caller lends us the messages and the time-out.
    unsafe {
        let all = || check(real::recvmmsg(fd, messages, count, flags | MSG_DONTWAIT, timeout));
        let limit = timeout.as_ref().map(Time::nanoseconds);
        if flags & AT_ONCE != 0 || messages.is_null() || count == 0 || limit == Some(None) {
            return all();
        }
        if flags & libc::MSG_WAITFORONE != 0 {
            let has_no_room = || buffers_of(&raw const (*messages).msg_hdr).is_none();
            let attempt = || all().map(|count| count as isize);
            let count = receive_first(&mut Retry::on_socket(call, on, In), has_no_room, attempt)?;
            if count == 0 {
                // The wait ended where a blocking call would have given one empty message.
                (*messages).msg_len = 0;
            }
            return Ok(count.max(1) as c_int);
        }
        // The kernel looks at the time-out only after each message.
        let deadline = limit.flatten().map(|limit| call.deadline(limit));
        for_each_message((messages, count), |message| {
            let length = receive_message(call, on, message, flags)?;
            let left = deadline.map(|deadline| deadline.saturating_sub(call.caller.now()));
            left.inspect(|&left| *timeout = Time::from_nanoseconds(left));
            Ok((length, left != Some(0)))
        })
    }
}

unsafe fn send_many(
    call: Call,
    fd: c_int,
    (messages, count): (*mut mmsghdr, c_uint),
    flags: c_int,
) -> Result<c_int> {
    let on = call.admit_on(fd)?;
    // SAFETY: the caller lends us the messages.
    unsafe {
        if flags & MSG_DONTWAIT != 0
            || messages.is_null()
            || count == 0
            || on.flags()? & libc::O_NONBLOCK != 0
        {
            return check(real::sendmmsg(fd, messages, count, flags));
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
