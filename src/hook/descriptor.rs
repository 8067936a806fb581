//! Asking the kernel about a descriptor.

use core::ffi::{CStr, c_int};
use core::mem::MaybeUninit;

use super::errno::{Errno, Result, check};
use super::{real, scheduler};

/// A descriptor as it was when a call began. Another fiber may close it while the call waits, and
/// the call must then leave alone whatever has the number next.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Descriptor {
    pub(super) fd: c_int,
    generation: u32,
}

impl Descriptor {
    #[inline]
    pub(super) fn new(fd: c_int) -> Self {
        Self { fd, generation: scheduler::generation(fd) }
    }

    pub(super) fn ensure_open(self) -> Result<()> {
        if scheduler::generation(self.fd) == self.generation { Ok(()) } else { Err(Errno::BADF) }
    }

    pub(super) fn flags(self) -> Result<c_int> {
        // SAFETY: this command takes no argument.
        check(unsafe { real::fcntl(self.fd, libc::F_GETFL, 0) })
    }

    pub(super) fn status(self) -> Result<libc::stat> {
        let mut status = MaybeUninit::uninit();
        // SAFETY: `fstat` fills it in when it succeeds.
        unsafe { check(libc::fstat(self.fd, status.as_mut_ptr())).map(|_| status.assume_init()) }
    }

    /// # Safety
    /// The kernel takes the option's length in bytes, and any bytes are a valid `T`.
    unsafe fn read_option<T>(self, name: c_int, mut value: T) -> Result<T> {
        let (address, mut size) = ((&raw mut value).cast(), size_of::<T>() as libc::socklen_t);
        // SAFETY: the caller's contract, and there is room for that many bytes.
        check(unsafe { real::getsockopt(self.fd, libc::SOL_SOCKET, name, address, &mut size) })?;
        Ok(value)
    }

    pub(super) fn option(self, name: SocketOption) -> Result<c_int> {
        // SAFETY: each of them is an integer.
        unsafe { self.read_option(name as c_int, 0) }
    }

    pub(super) fn time_out(self, is_for_sending: bool) -> Result<libc::timeval> {
        let name = if is_for_sending { libc::SO_SNDTIMEO } else { libc::SO_RCVTIMEO };
        // SAFETY: both are a `timeval`, which is two integers.
        unsafe { self.read_option(name, libc::timeval { tv_sec: 0, tv_usec: 0 }) }
    }

    /// If it is a stream socket that is not a listener, a number that no other socket has.
    pub(super) fn connection(self) -> Option<u64> {
        let is_connection = self.option(SocketOption::Type) == Ok(libc::SOCK_STREAM)
            && self.option(SocketOption::IsListening) == Ok(0);
        Some(is_connection.then(|| self.status())?.ok()?.st_ino)
    }

    /// Which of `events` hold now, with hang-up and error.
    pub(super) fn ready(self, events: i16) -> i16 {
        let mut entry = libc::pollfd { fd: self.fd, events, revents: 0 };
        // SAFETY: there is one entry.
        unsafe { real::poll(&mut entry, 1, 0) };
        entry.revents
    }

    /// How many bytes a read could take now.
    pub(super) fn unread(self) -> usize {
        let mut unread: c_int = 0;
        // SAFETY: this request stores an int.
        unsafe { libc::ioctl(self.fd, libc::FIONREAD, &mut unread) };
        unread as usize
    }

    /// Opens the entry that has its number in one of this thread's folders in /proc.
    pub(super) fn open_in_proc(self, folder: &str, flags: c_int) -> Result<Unclaimed> {
        use std::io::Write;
        let mut path = [0; 64];
        write!(&mut path[..], "/proc/thread-self/{folder}/{}", self.fd)?;
        Unclaimed::open(CStr::from_bytes_until_nul(&path).map_err(|_| Errno::INVAL)?, flags)
    }
}

/// Whether `poll` calls this kind of file always ready, although a call on it may wait for a disk.
pub(super) fn is_on_disk(kind: libc::mode_t) -> bool {
    matches!(kind, libc::S_IFREG | libc::S_IFDIR | libc::S_IFBLK)
}

/// A descriptor that the program has not been given.
pub(super) struct Unclaimed(pub(super) c_int);

impl Unclaimed {
    pub(super) fn open(path: &CStr, flags: c_int) -> Result<Self> {
        // SAFETY: the path is a C string.
        check(unsafe { real::open(path.as_ptr(), flags | libc::O_CLOEXEC, 0) }).map(Self)
    }

    pub(super) fn claim(self) -> c_int {
        core::mem::ManuallyDrop::new(self).0
    }

    pub(super) fn read_at(&self, bytes: &mut [u8], offset: usize) -> Result<usize> {
        let (start, offset) = (bytes.as_mut_ptr().cast(), offset as libc::off_t);
        // SAFETY: the buffer is that long.
        check(unsafe { real::pread(self.0, start, bytes.len(), offset) }).map(|it| it as usize)
    }

    pub(super) fn read_text(&self) -> Result<String> {
        let (mut bytes, mut piece) = (Vec::new(), [0; 4096]);
        while let count @ 1.. = self.read_at(&mut piece, bytes.len())? {
            bytes.try_reserve(count)?;
            bytes.extend_from_slice(&piece[..count]);
        }
        // A process's name may be any bytes.
        bytes.retain(u8::is_ascii);
        String::from_utf8(bytes).map_err(|_| Errno::INVAL)
    }
}

impl Drop for Unclaimed {
    fn drop(&mut self) {
        // SAFETY: nobody else knows the number.
        unsafe { real::close(self.0) };
    }
}

/// The options of a socket that the hooks read.
#[derive(Clone, Copy)]
#[repr(i32)]
pub(super) enum SocketOption {
    Type = libc::SO_TYPE,
    Domain = libc::SO_DOMAIN,
    Protocol = libc::SO_PROTOCOL,
    IsListening = libc::SO_ACCEPTCONN,
}
