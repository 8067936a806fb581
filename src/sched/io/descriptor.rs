//! Descriptors
//!
//! The I/O calls take plain descriptors, and follow the rules of the blocking calls. One that the
//! library made, or adopted, is non-blocking and close-on-exec, costs no system call per wait, and
//! may move between schedulers. It must be closed with `xco_io_close`.
//!
//! Any other descriptor works too, blocking or not, for a few more system calls each time. Its
//! flags are left as they were, and it may be closed with `close` while nobody waits on it.
//!
//! # Implementation
//! A process-wide table gives each of the library's descriptors a tag. A scheduler notes the tag
//! when it registers one, and so can tell when a number has come to mean something else.

use core::ffi::c_int;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use super::signal;
use super::sys::{self, Owned};
use crate::ptr::Ptr;
use crate::sched::Sched;
use crate::sched::os::{Errno, Result, ToC, check};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    /// Not looked at: it is only waited for.
    Unknown,
    Tcp,
    Socket,
    /// A pipe, a terminal, or another device that can be polled.
    Stream,
    /// A pipe from the signal handler.
    Signals,
    /// Always ready, and may block all the same.
    File,
}

const CLASSES: [Class; 6] =
    [Class::Unknown, Class::Tcp, Class::Socket, Class::Stream, Class::Signals, Class::File];
const CLASS_MASK: u32 = 7;
const ONE_ADOPTION: u32 = 1 << 3;
const ONE_INCARNATION: u32 = 1 << 8;

/// For each number, from the top down: its incarnation, how often that has been adopted, and its
/// class, which is `Unknown` while it is not ours. Only the pages for numbers in use are ever
/// touched. Higher numbers are never ours.
static TAGS: [AtomicU32; 1 << 20] = [const { AtomicU32::new(0) }; _];

#[derive(Clone, Copy)]
pub(super) struct Descriptor {
    pub(super) fd: c_int,
    /// Zero unless it is ours.
    pub(super) tag: u32,
    pub(super) class: Class,
}

impl Descriptor {
    /// What is known without a system call.
    #[inline]
    pub(super) fn known(fd: c_int) -> Self {
        let tag = TAGS.get(fd as usize).map_or(0, |tag| tag.load(Relaxed));
        match CLASSES.get((tag & CLASS_MASK) as usize) {
            None | Some(Class::Unknown) => Self { fd, tag: 0, class: Class::Unknown },
            Some(&class) => Self { fd, tag, class },
        }
    }

    #[inline]
    pub(super) fn classified(self) -> Result<Self> {
        if self.is_ours() { Ok(self) } else { Ok(Self { class: Class::of(self.fd)?, ..self }) }
    }

    pub(super) fn is_ours(self) -> bool {
        self.tag != 0
    }

    pub(super) fn is_socket(self) -> bool {
        matches!(self.class, Class::Tcp | Class::Socket)
    }
}

impl Class {
    fn of(fd: c_int) -> Result<Self> {
        // SAFETY: all zeros is a valid `stat`, and it is writable.
        let mode = unsafe {
            let mut status: libc::stat = core::mem::zeroed();
            check(libc::fstat(fd, &mut status))?;
            status.st_mode
        };
        Ok(match mode & libc::S_IFMT {
            libc::S_IFSOCK => Self::Socket,
            libc::S_IFREG | libc::S_IFDIR | libc::S_IFBLK => Self::File,
            _ => Self::Stream,
        })
    }
}

/// Changes when the library closes or reuses the number.
#[inline]
pub(super) fn incarnation(fd: c_int) -> u32 {
    TAGS.get(fd as usize).map_or(0, |tag| tag.load(Relaxed) / ONE_INCARNATION)
}

/// Whether a descriptor that was ours under `tag` still is under `other`.
pub(super) fn is_same_incarnation(tag: u32, other: u32) -> bool {
    other != 0 && tag / ONE_INCARNATION == other / ONE_INCARNATION
}

/// Records what a number means from now on.
pub(super) fn register(fd: c_int, class: Class) -> c_int {
    if let Some(tag) = TAGS.get(fd as usize) {
        tag.store(
            (tag.load(Relaxed) | (ONE_INCARNATION - 1)).wrapping_add(1) | class as u32,
            Relaxed,
        );
    }
    fd
}

pub(super) fn adopt(fd: c_int) -> Result<()> {
    let mut class = Class::of(fd)?;
    if class == Class::Stream && Descriptor::known(fd).class == Class::Signals {
        return Ok(());
    }
    if class == Class::Socket && sys::option(fd, libc::IPPROTO_TCP, libc::TCP_MAXSEG).is_ok() {
        class = Class::Tcp;
    }
    sys::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC)?;
    if class != Class::File {
        sys::fcntl(fd, libc::F_SETFL, sys::fcntl(fd, libc::F_GETFL, 0)? | libc::O_NONBLOCK)?;
    }
    // Calls that are under way carry on, but every scheduler registers it afresh.
    if let Some(tag) = TAGS.get(fd as usize) {
        let old = tag.load(Relaxed);
        let adoptions = (old & !CLASS_MASK).wrapping_add(ONE_ADOPTION) % ONE_INCARNATION;
        tag.store(old & !(ONE_INCARNATION - 1) | adoptions | class as u32, Relaxed);
    }
    Ok(())
}

pub(super) fn close(fd: c_int) -> Result<()> {
    if Descriptor::known(fd).class == Class::Signals {
        signal::unsubscribe(fd);
    }
    register(fd, Class::Unknown);
    let mut closed = None;
    while let Some(sched) = Sched::find_on_this_thread(|sched| sched.is_using(fd)) {
        if sched.abort_descriptor(fd, closed.is_none()) {
            closed = Some(Ok(()));
        }
        closed.get_or_insert_with(|| close_now(fd));
    }
    let result = closed.unwrap_or_else(|| close_now(fd));
    // Callbacks come last: one may open another descriptor with this number.
    while closed.is_some()
        && let Some(sched) = Sched::find_on_this_thread(|sched| sched.io.has_finished())
    {
        sched.deliver_io();
    }
    result
}

fn close_now(fd: c_int) -> Result<()> {
    // SAFETY: the caller gave up the descriptor.
    match check(unsafe { libc::close(fd) }) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(error) => Err(error),
    }
}

/// Makes a descriptor the library's own, as if it had made it.
#[unsafe(no_mangle)]
pub extern "C" fn xco_io_adopt(fd: c_int) -> c_int {
    adopt(fd).to_c()
}

/// Closes any descriptor, and ends with `-EBADF` all waits on it in this thread's schedulers. It
/// never switches, so it works outside a fiber, in a cancelled one and in a callback.
#[unsafe(no_mangle)]
pub extern "C" fn xco_io_close(fd: c_int) -> c_int {
    close(fd).to_c()
}

/// Makes a pipe, and stores its reading end in `fds[0]` and its writing end in `fds[1]`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_pipe(fds: Ptr<c_int>) -> c_int {
    let own = |end: Owned| register(end.release(), Class::Stream);
    // SAFETY: the caller has room for two.
    sys::pipe().map(|ends| unsafe { fds.cast::<[c_int; 2]>() }.write(ends.map(own))).to_c()
}
