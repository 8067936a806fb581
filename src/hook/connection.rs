//! `connect` and `accept`, which have no flag to keep one call from blocking.

use core::ffi::c_int;
use core::mem::zeroed;
use core::sync::atomic::AtomicI32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use libc::{sockaddr, socklen_t};

use super::call::Call;
use super::descriptor::{Descriptor, SocketOption};
use super::errno::{Errno, Result, check};
use super::real::fcntl;
use super::retry::{Direction, Retry};

hooks! {
    fn connect(fd: c_int, address: *const sockaddr, size: socklen_t) -> c_int {
        on_fiber |call| connect_with(call, fd, || check(real::connect(fd, address, size)))
    }
    fn accept(fd: c_int, peer: *mut sockaddr, size: *mut socklen_t) -> c_int {
        on_fiber |call| accept_with(call, fd, || check(real::accept(fd, peer, size)))
    }
    fn accept4(fd: c_int, peer: *mut sockaddr, size: *mut socklen_t, flags: c_int) -> c_int {
        on_fiber |call| {
            let accept = || check(real::accept4(fd, peer, size, flags));
            let is_valid = flags & !(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK) == 0;
            if is_valid { accept_with(call, fd, accept) } else { accept() }
        }
    }
}

/// The socket is non-blocking only during each try, when no other fiber can look.
fn connect_with(call: Call, fd: c_int, connect: impl Fn() -> Result<c_int>) -> Result<c_int> {
    let on = Descriptor::new(fd);
    if on.flags()? & libc::O_NONBLOCK != 0 {
        return connect().map_err(|error| match error.0 {
            libc::EALREADY if call.is_marked(|| on.connection()) => call.reset(on.connection()),
            _ => error,
        });
    }
    let domain = on.option(SocketOption::Domain)?;
    let attempt = || {
        let flags = on.flags()?;
        // SAFETY: this command takes an integer.
        let set_flags = |flags: c_int| check(unsafe { fcntl(fd, libc::F_SETFL, flags as usize) });
        set_flags(flags | libc::O_NONBLOCK)?;
        let result = connect();
        set_flags(flags).and(result)
    };

    let mut retry = Retry::on_socket(call, on, Direction::Out);
    let first = attempt();
    let mut last = first;
    loop {
        let waited = match last {
            Err(Errno(libc::EINPROGRESS)) => retry.wait(),
            Err(Errno(libc::EALREADY)) if on.ready(libc::POLLOUT) == 0 => retry.wait(),
            Err(Errno(libc::EALREADY)) => retry.pause(),
            // No event tells when a Unix listener's backlog has room.
            Err(Errno::AGAIN) if domain == libc::AF_UNIX => retry.pause(),
            result => return result,
        };
        // A second `connect` reports the outcome, and leaves the socket as a blocking one would.
        last = match waited {
            Ok(()) => attempt(),
            Err(Errno::AGAIN) => return first,
            Err(error) => return Err(error),
        };
        if last == Err(Errno(libc::EISCONN)) {
            return Ok(0);
        }
    }
}

/// Other threads and processes often share a listener, and would see a change of its flags. So this
/// makes a blocking `accept`, once `poll` has shown a connection.
fn accept_with(call: Call, fd: c_int, accept: impl Fn() -> Result<c_int>) -> Result<c_int> {
    let on = Descriptor::new(fd);
    if on.flags()? & libc::O_NONBLOCK != 0 || on.option(SocketOption::IsListening) != Ok(1) {
        return accept();
    }
    // It stays so if the wait ends because the listener is shut down.
    let mut accepted = Err(Errno::INVAL);
    Retry::on_socket(call, on, Direction::In).run(|| {
        let is_ready = || on.ready(libc::POLLIN) != 0;
        let turn = is_ready().then(|| AcceptLock::take(on)).flatten();
        let _turn = turn.filter(|_| is_ready()).ok_or(Errno::AGAIN)?;
        accepted = accept();
        Ok(0)
    })?;
    accepted
}

/// The sole right, among all hooked callers, to poll a listener and then accept from it. Without it
/// two could see the same connection, and the loser would block its thread.
///
/// A record lock on the socket keeps other processes out, and `HOLDERS` other threads.
struct AcceptLock {
    fd: c_int,
    holder: &'static AtomicI32,
}

/// For each group of listeners, the process whose thread has the turn. A forked child finds its
/// parent's number here, and so knows that the turn is free.
static HOLDERS: [AtomicI32; 64] = [const { AtomicI32::new(0) }; _];

impl AcceptLock {
    fn take(on: Descriptor) -> Option<Self> {
        let inode = on.status().map_or(0, |status| status.st_ino);
        // SAFETY: no preconditions.
        let (holder, process) =
            (&HOLDERS[inode as usize % HOLDERS.len()], unsafe { libc::getpid() });
        holder.fetch_update(Acquire, Relaxed, |old| (old != process).then_some(process)).ok()?;
        let turn = Self { fd: on.fd, holder };
        // Where sockets cannot be locked at all, it goes ahead.
        let is_taken = matches!(turn.lock(libc::F_WRLCK), Err(Errno::AGAIN));
        (!is_taken).then_some(turn)
    }

    fn lock(&self, kind: c_int) -> Result<c_int> {
        // SAFETY: all zeros is a valid `flock`, for the whole file, and the command takes one.
        unsafe {
            let lock = libc::flock { l_type: kind as i16, ..zeroed() };
            check(fcntl(self.fd, libc::F_SETLK, (&raw const lock).expose_provenance()))
        }
    }
}

impl Drop for AcceptLock {
    fn drop(&mut self) {
        let _ = self.lock(libc::F_UNLCK);
        self.holder.store(0, Release);
    }
}
