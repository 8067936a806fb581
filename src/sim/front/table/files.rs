//! Files by their descriptors: their contents, their attributes and their mappings.

use core::ffi::{c_int, c_uint};

use libc::{mode_t, off_t};

use crate::sim::kernel::{store, writable};

system_calls! { |process|
    fn lseek(fd: c_int, offset: off_t, whence: c_int) { process.lseek(fd, offset, whence) }
    fn ftruncate(fd: c_int, length: off_t) { process.ftruncate(fd, length) }
    fn fallocate(fd: c_int, mode: c_int, offset: off_t, length: off_t) {
        process.fallocate(fd, mode, offset, length)
    }
    fn fadvise64(fd: c_int) { process.advise(fd, libc::ESPIPE) }
    fn readahead(fd: c_int, _offset: off_t, _length: usize) { process.advise(fd, libc::EINVAL) }
    // It promises nothing about a crash on Linux, and so it saves nothing here.
    fn sync_file_range(fd: c_int, _offset: off_t, _length: off_t, _flags: c_uint) {
        process.advise(fd, libc::ESPIPE)
    }
    fn fsync(fd: c_int) { process.fsync(fd) }
    fn fdatasync(fd: c_int) { process.fsync(fd) }
    fn syncfs(fd: c_int) { process.syncfs(fd) }
    fn sync() { process.sync() }
    fn flock(fd: c_int, operation: c_int) { process.flock(fd, operation) }
    fn getdents64(fd: c_int, into: *mut u8, size: c_uint) {
        process.getdents64(fd, writable(into, size as usize)?)
    }

    fn fstat(fd: c_int, out: *mut libc::stat) { store(out, process.fstat(fd)?) }
    fn fstatfs(fd: c_int, out: *mut libc::statfs) { store(out, process.fstatfs(fd)?) }
    fn fchmod(fd: c_int, mode: mode_t) { process.fchmodat(fd, None, mode, 0) }
    fn fchown(fd: c_int, _user: u32, _group: u32) { process.fchownat(fd, None, 0) }
    fn fchdir(fd: c_int) { process.chdir(fd, b".") }

    fn mmap(address: usize, length: usize, access: c_int, flags: c_int, fd: c_int, offset: off_t) {
        process.mmap(address, length, access, flags, fd, offset)
    }
    fn munmap(address: usize, length: usize) { process.munmap(address, length) }
    fn mremap(address: usize, old: usize, new: usize, flags: c_int, target: usize) {
        process.mremap(address, old, new, flags, target)
    }
    fn mprotect(address: usize, length: usize, access: c_int) {
        process.mprotect(address, length, access)
    }
    fn madvise(address: usize, length: usize, advice: c_int) {
        process.madvise(address, length, advice)
    }
    fn msync(address: usize, length: usize, flags: c_int) { process.msync(address, length, flags) }
}
