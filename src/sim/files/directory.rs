//! Directory streams: `opendir` and its family.

use std::ffi::{c_char, c_int, c_long};
use std::mem::{offset_of, zeroed};
use std::ptr::null_mut;

use libc::{AT_FDCWD, DIR, dirent64};

use super::open::open_at;
use super::{Cost, disk_after, disk_file, status};
use crate::sim::define::{bytes_of, fail_if, reply};
use crate::sim::disk::Node;
use crate::sim::{Errno, Process, Result, current};

/// Tells our streams from libc's, which begin with a descriptor. This is a negative one.
const MARK: c_int = -0x78_636f;

/// What a simulated `DIR *` points to.
#[repr(C)]
struct Stream {
    mark: c_int,
    fd: c_int,
    /// Read at the first `readdir` after opening or rewinding.
    entries: Option<Vec<dirent64>>,
    next: usize,
}

fn entry(name: &[u8], node: &Node) -> dirent64 {
    // SAFETY: all zeros is a valid `dirent64`.
    let mut entry: dirent64 = unsafe { zeroed() };
    entry.d_ino = node.number;
    entry.d_type = (status::type_of(node) >> 12) as u8;
    entry.d_reclen = (offset_of!(dirent64, d_name) + name.len() + 1).next_multiple_of(8) as u16;
    entry.d_name.iter_mut().zip(name).for_each(|(to, &from)| *to = from as c_char);
    entry
}

/// A real directory lists its entries in no useful order, so the seed picks one.
pub(super) fn list(process: &'static Process, fd: c_int) -> Result<Vec<dirent64>> {
    disk_after(process, Cost::Read)?;
    let file = disk_file(process, fd, libc::ENOTDIR)?;
    let Ok(parent) = file.node.parent() else { return Ok(Vec::new()) };
    let mut entries = vec![entry(b".", &file.node), entry(b"..", &parent)];
    entries.extend(file.node.entries().iter().map(|(name, node)| entry(name, node)));
    for index in 0..entries.len() {
        let other = process.host.world.random.between(index as u64, entries.len() as u64 - 1);
        entries.swap(index, other as usize);
        entries[index].d_off = index as i64 + 1;
    }
    Ok(entries)
}

pub(super) fn open_directory(process: &'static Process, at: c_int, path: &[u8]) -> Result<c_int> {
    open_at(process, at, path, libc::O_RDONLY | libc::O_DIRECTORY | libc::O_CLOEXEC, 0)
}

fn new_stream(process: &'static Process, fd: c_int) -> Result<*mut DIR> {
    fail_if(!disk_file(process, fd, libc::ENOTDIR)?.node.is_directory(), libc::ENOTDIR)?;
    Ok(Box::into_raw(Box::new(Stream { mark: MARK, fd, entries: None, next: 0 })).cast())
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
    /// Null at the end.
    fn read(&mut self) -> Result<*mut dirent64> {
        if self.entries.is_none() {
            self.entries = Some(list(current().ok_or(Errno::BADF)?, self.fd)?);
        }
        let entry = self.entries.as_mut().and_then(|entries| entries.get_mut(self.next));
        self.next += usize::from(entry.is_some());
        Ok(entry.map_or(null_mut(), std::ptr::from_mut))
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
    fn telldir(stream) -> c_long { stream.next as c_long }
    fn seekdir(stream, position: c_long) -> () { stream.next = position as usize }
    fn rewinddir(stream) -> () { (stream.entries, stream.next) = (None, 0) }
    fn closedir(stream) -> c_int {
        let fd = Box::from_raw(stream).fd;
        reply(|| current().map_or(Ok(()), |process| process.close(fd)))
    }
}

pub(super) mod opening {
    use super::*;

    simulated! {
        fn opendir(path: *const c_char) -> *mut DIR {
            |process| new_stream(process, open_directory(process, AT_FDCWD, bytes_of(path)?)?)
        }
        fn fdopendir(fd: c_int) -> *mut DIR {
            |process| new_stream(process, fd)
        }
    }
}
