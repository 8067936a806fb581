//! Directory streams: `opendir` and its family.

use core::ffi::{c_char, c_int, c_long};
use core::mem::offset_of;
use core::ops::Range;
use core::ptr::null_mut;

use libc::{AT_FDCWD, DIR, dirent64};

use crate::sched::sys::{Errno, Result};
use crate::sim::front::posix::define::reply;
use crate::sim::kernel::{Process, bytes_of, with_process};
use crate::sim::model::fail_if;

/// Tells our streams from libc's, which begin with a descriptor. This is a negative one.
const MARK: c_int = -0x78_636f;

/// What a simulated `DIR *` points to.
#[repr(C)]
struct Stream {
    mark: c_int,
    fd: c_int,
    /// What `getdents64` gave last, of which the bytes in `unread` are still to be returned. There
    /// is room behind them, since programs copy a whole `dirent64` however short its name is.
    buffer: [u8; BATCH + size_of::<dirent64>()],
    unread: Range<usize>,
    /// What `telldir` shows.
    position: c_long,
}

const BATCH: usize = 2048;
const _: () = assert!(offset_of!(Stream, buffer) % align_of::<dirent64>() == 0);

fn open_directory(process: &Process, at: c_int, path: &[u8]) -> Result<c_int> {
    process.openat(at, path, libc::O_RDONLY | libc::O_DIRECTORY | libc::O_CLOEXEC, 0)
}

fn new_stream(process: &Process, fd: c_int) -> Result<*mut DIR> {
    fail_if(process.fstat(fd)?.st_mode & libc::S_IFMT != libc::S_IFDIR, libc::ENOTDIR)?;
    Ok(Box::into_raw(Box::new(Stream::new(fd))).cast())
}

/// All the entries of a directory.
pub fn list(process: &Process, at: c_int, path: &[u8]) -> Result<Vec<dirent64>> {
    let (mut stream, mut entries) = (Stream::new(open_directory(process, at, path)?), Vec::new());
    let result = loop {
        // SAFETY: an entry lies in the stream's buffer, with room for all of the struct.
        match stream.read().map(|entry| unsafe { entry.as_ref() }) {
            Ok(Some(&entry)) => entries.push(entry),
            end => break end.map(|_| entries),
        }
    };
    process.close(stream.fd).and(result)
}

/// The stream, if it is one of ours. It may have outlived its simulation.
///
/// # Safety
/// `directory` is null or an open stream, which nothing else uses while the result is in use.
unsafe fn ours<'a>(directory: *mut DIR) -> Option<&'a mut Stream> {
    // SAFETY: both kinds of stream begin with an `int`, and only ours with this one.
    unsafe { (*directory.cast::<c_int>().as_ref()? == MARK).then(|| &mut *directory.cast()) }
}

impl Stream {
    fn new(fd: c_int) -> Self {
        Self { mark: MARK, fd, buffer: [0; _], unread: 0..0, position: 0 }
    }

    /// Null at the end.
    fn read(&mut self) -> Result<*mut dirent64> {
        if self.unread.is_empty() {
            let fill = |process: &Process| process.getdents64(self.fd, &mut self.buffer[..BATCH]);
            self.unread = match with_process(fill).ok_or(Errno::BADF)? {
                // A directory that has been removed is empty.
                Ok(0) | Err(Errno::NOENT) => return Ok(null_mut()),
                filled => 0..filled?,
            };
        }
        let entry = self.buffer[self.unread.start..].as_mut_ptr().cast::<dirent64>();
        // SAFETY: the kernel has put an entry there, at a multiple of its alignment.
        let (length, next) = unsafe { ((*entry).d_reclen, (*entry).d_off) };
        self.unread.start += usize::from(length);
        self.position = next;
        Ok(entry)
    }

    fn seek(&mut self, position: c_long) {
        with_process(|process| process.lseek(self.fd, position, libc::SEEK_SET));
        (self.unread, self.position) = (0..0, position);
    }

    /// # Safety
    /// As `readdir_r`.
    unsafe fn read_into(&mut self, buffer: *mut dirent64, out: *mut *mut dirent64) -> c_int {
        let result = self.read();
        // SAFETY: the caller's buffer has room for any name, and so for an entry's `d_reclen`.
        unsafe {
            *out = result.ok().and_then(|entry| entry.as_ref()).map_or(null_mut(), |entry| {
                buffer
                    .cast::<u8>()
                    .copy_from(std::ptr::from_ref(entry).cast(), entry.d_reclen.into());
                buffer
            });
        }
        result.err().map_or(0, |Errno(errno)| errno)
    }
}

/// Defines libc functions on a `DIR *`, with the given body for our streams.
macro_rules! stream_calls {
    ($(
        fn $name:ident($stream:ident $(, $argument:ident: $type:ty)*) -> $result:ty $body:block
    )*) => {
        hooks! {$(
            fn $name(directory: *mut DIR $(, $argument: $type)*) -> $result {
                forward match ours(directory) {
                    Some($stream) => $body,
                    None => real::$name(directory $(, $argument)*),
                }
            }
        )*}
    };
}

stream_calls! {
    fn readdir(stream) -> *mut dirent64 { reply(|| stream.read()) }
    fn readdir64(stream) -> *mut dirent64 { reply(|| stream.read()) }
    fn readdir_r(stream, buffer: *mut dirent64, out: *mut *mut dirent64) -> c_int {
        stream.read_into(buffer, out)
    }
    fn readdir64_r(stream, buffer: *mut dirent64, out: *mut *mut dirent64) -> c_int {
        stream.read_into(buffer, out)
    }
    fn dirfd(stream) -> c_int { stream.fd }
    fn telldir(stream) -> c_long { stream.position }
    fn seekdir(stream, position: c_long) -> () { stream.seek(position) }
    fn rewinddir(stream) -> () { stream.seek(0) }
    fn closedir(stream) -> c_int {
        let fd = Box::from_raw(stream).fd;
        reply(|| with_process(|process| process.close(fd)).unwrap_or(Ok(())))
    }
}

pub(super) mod opening {
    use super::*;

    simulated! {
        fn opendir(path: *const c_char) -> *mut DIR {
            |process| new_stream(process, open_directory(process, AT_FDCWD, bytes_of(path)?)?)
        }
        fn fdopendir(fd: c_int) -> *mut DIR { |process| new_stream(process, fd) }
        fn getdents64(fd: c_int, buffer: *mut u8, size: usize) -> isize {
            |process| system_call!(process, getdents64(fd, buffer, size.min(c_int::MAX as usize)))
        }
    }
}
