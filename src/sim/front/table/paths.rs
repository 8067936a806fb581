//! Files by their names. The older calls, which start at the working directory, are x86-64's alone.

use core::ffi::{c_char, c_int, c_uint};

use libc::{AT_FDCWD, AT_SYMLINK_NOFOLLOW, mode_t, off_t, timespec, timeval};

use crate::sim::kernel::{bytes_of, load, store, writable};
use crate::sim::model::fail_if;

type Path = *const c_char;

system_calls! { |process|
    fn openat(at: c_int, path: Path, flags: c_int, mode: mode_t) {
        process.openat(at, bytes_of(path)?, flags, mode)
    }
    fn mkdirat(at: c_int, path: Path, mode: mode_t) { process.mkdirat((at, bytes_of(path)?), mode) }
    fn mknodat(at: c_int, path: Path, mode: mode_t, _device: c_uint) {
        process.mknodat((at, bytes_of(path)?), mode)
    }
    fn unlinkat(at: c_int, path: Path, flags: c_int) {
        process.unlinkat((at, bytes_of(path)?), flags)
    }
    fn renameat2(from_at: c_int, from: Path, to_at: c_int, to: Path, flags: c_uint) {
        process.renameat2((from_at, bytes_of(from)?), (to_at, bytes_of(to)?), flags)
    }
    fn linkat(from_at: c_int, from: Path, to_at: c_int, to: Path, flags: c_int) {
        process.linkat((from_at, bytes_of(from)?), (to_at, bytes_of(to)?), flags)
    }
    fn symlinkat(target: Path, at: c_int, path: Path) {
        process.symlinkat(bytes_of(target)?, (at, bytes_of(path)?))
    }
    fn readlinkat(at: c_int, path: Path, into: *mut u8, size: usize) {
        process.readlinkat((at, bytes_of(path)?), writable(into, size)?)
    }
    fn truncate(path: Path, length: off_t) { process.truncate(bytes_of(path)?, length) }
    fn chdir(path: Path) { process.chdir(AT_FDCWD, bytes_of(path)?) }
    fn getcwd(into: *mut u8, size: usize) {
        let path = [&process.getcwd()?[..], b"\0"].concat();
        fail_if(size < path.len(), libc::ERANGE)?;
        writable(into, path.len())?.copy_from_slice(&path);
        Ok(path.len())
    }
    fn umask(mask: mode_t) { Ok(process.umask(mask)) }

    #[cfg(not(target_arch = "aarch64"))]
    fn newfstatat(at: c_int, path: Path, out: *mut libc::stat, flags: c_int) {
        store(out, process.fstatat(at, bytes_of(path)?, flags)?)
    }
    #[cfg(target_arch = "aarch64")]
    fn fstatat(at: c_int, path: Path, out: *mut libc::stat, flags: c_int) {
        newfstatat(process, at, path, out, flags)
    }
    fn statx(at: c_int, path: Path, flags: c_int, mask: c_uint, out: *mut libc::statx) {
        store(out, process.statx(at, bytes_of(path)?, flags, mask)?)
    }
    fn statfs(path: Path, out: *mut libc::statfs) { store(out, process.statfs(bytes_of(path)?)?) }
    fn faccessat(at: c_int, path: Path, mode: c_int) { faccessat2(process, at, path, mode, 0) }
    fn faccessat2(at: c_int, path: Path, mode: c_int, flags: c_int) {
        process.faccessat(at, bytes_of(path)?, mode, flags)
    }
    fn fchmodat(at: c_int, path: Path, mode: mode_t) { fchmodat2(process, at, path, mode, 0) }
    fn fchmodat2(at: c_int, path: Path, mode: mode_t, flags: c_int) {
        process.fchmodat(at, Some(bytes_of(path)?), mode, flags)
    }
    fn fchownat(at: c_int, path: Path, _user: u32, _group: u32, flags: c_int) {
        process.fchownat(at, Some(bytes_of(path)?), flags)
    }
    // Without a path, it is about the descriptor.
    fn utimensat(at: c_int, path: Path, times: *const [timespec; 2], flags: c_int) {
        fail_if(path.is_null() && at == AT_FDCWD, libc::EFAULT)?;
        process.utimensat(at, bytes_of(path).ok(), load(times).ok(), flags)
    }

    #[cfg(target_arch = "x86_64")]
    fn open(path: Path, flags: c_int, mode: mode_t) { openat(process, AT_FDCWD, path, flags, mode) }
    #[cfg(target_arch = "x86_64")]
    fn creat(path: Path, mode: mode_t) {
        open(process, path, libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC, mode)
    }
    #[cfg(target_arch = "x86_64")]
    fn mkdir(path: Path, mode: mode_t) { mkdirat(process, AT_FDCWD, path, mode) }
    #[cfg(target_arch = "x86_64")]
    fn mknod(path: Path, mode: mode_t, device: c_uint) {
        mknodat(process, AT_FDCWD, path, mode, device)
    }
    #[cfg(target_arch = "x86_64")]
    fn rmdir(path: Path) { unlinkat(process, AT_FDCWD, path, libc::AT_REMOVEDIR) }
    #[cfg(target_arch = "x86_64")]
    fn unlink(path: Path) { unlinkat(process, AT_FDCWD, path, 0) }
    #[cfg(target_arch = "x86_64")]
    fn rename(from: Path, to: Path) { renameat2(process, AT_FDCWD, from, AT_FDCWD, to, 0) }
    #[cfg(not(target_arch = "riscv64"))]
    fn renameat(from_at: c_int, from: Path, to_at: c_int, to: Path) {
        renameat2(process, from_at, from, to_at, to, 0)
    }
    #[cfg(target_arch = "x86_64")]
    fn link(from: Path, to: Path) { linkat(process, AT_FDCWD, from, AT_FDCWD, to, 0) }
    #[cfg(target_arch = "x86_64")]
    fn symlink(target: Path, path: Path) { symlinkat(process, target, AT_FDCWD, path) }
    #[cfg(target_arch = "x86_64")]
    fn readlink(path: Path, into: *mut u8, size: usize) {
        readlinkat(process, AT_FDCWD, path, into, size)
    }
    #[cfg(target_arch = "x86_64")]
    fn stat(path: Path, out: *mut libc::stat) { newfstatat(process, AT_FDCWD, path, out, 0) }
    #[cfg(target_arch = "x86_64")]
    fn lstat(path: Path, out: *mut libc::stat) {
        newfstatat(process, AT_FDCWD, path, out, AT_SYMLINK_NOFOLLOW)
    }
    #[cfg(target_arch = "x86_64")]
    fn access(path: Path, mode: c_int) { faccessat(process, AT_FDCWD, path, mode) }
    #[cfg(target_arch = "x86_64")]
    fn chmod(path: Path, mode: mode_t) { fchmodat(process, AT_FDCWD, path, mode) }
    #[cfg(target_arch = "x86_64")]
    fn chown(path: Path, user: u32, group: u32) { fchownat(process, AT_FDCWD, path, user, group, 0) }
    #[cfg(target_arch = "x86_64")]
    fn lchown(path: Path, user: u32, group: u32) {
        fchownat(process, AT_FDCWD, path, user, group, AT_SYMLINK_NOFOLLOW)
    }
    #[cfg(target_arch = "x86_64")]
    fn utime(path: Path, times: *const libc::utimbuf) {
        let whole = |tv_sec| timespec { tv_sec, tv_nsec: 0 };
        let times = load(times).ok().map(|times| [times.actime, times.modtime].map(whole));
        process.utimensat(AT_FDCWD, Some(bytes_of(path)?), times, 0)
    }
    #[cfg(target_arch = "x86_64")]
    fn utimes(path: Path, times: *const [timeval; 2]) { futimesat(process, AT_FDCWD, path, times) }
    #[cfg(target_arch = "x86_64")]
    fn futimesat(at: c_int, path: Path, times: *const [timeval; 2]) {
        let times = load(times).ok().map(from_timevals);
        utimensat(process, at, path, times.as_ref().map_or(core::ptr::null(), |it| it), 0)
    }
}

pub fn from_timevals(times: [timeval; 2]) -> [timespec; 2] {
    times.map(|it| timespec { tv_sec: it.tv_sec, tv_nsec: it.tv_usec.saturating_mul(1000) })
}
