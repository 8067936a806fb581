//! Where a file is kept, which tells whether a call on it may wait for long. Only `learn` asks the
//! file system itself, which may be slow to answer.

use core::ffi::{CStr, c_int, c_uint};
use core::mem::zeroed;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::{Errno, MILLISECOND, Owned, Result, c, check, coarse, io};
use crate::tools;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Storage {
    /// tmpfs, where no call waits.
    Memory,
    /// A buffered write is a copy into the page cache.
    Local,
    /// Any call may wait for another machine or for another process.
    Remote,
}

/// The numbers that `statfs` has for remote file systems.
const REMOTE: [u32; 16] = [
    0x6969,      // NFS
    0x6573_5546, // FUSE
    0x0102_1997, // 9P
    0x00c3_6400, // Ceph
    0x517b,      // SMB
    0xff53_4d42, // CIFS
    0xfe53_4d42, // SMB2
    0x5346_414f, // OpenAFS
    0x6b41_4653, // kAFS
    0x7375_7245, // Coda
    0x0bd0_0bd0, // Lustre
    0x4750_4653, // GPFS
    0x2003_0528, // OrangeFS
    0x786f_4256, // VirtualBox
    0x0116_1970, // GFS2
    0x7461_636f, // OCFS2
];
const TMPFS: u32 = 0x0102_1994;
const OVERLAYFS: u32 = 0x794c_7630;

/// What has been learnt of the mounts. An entry is the hash of one, plus a `Storage` and perhaps
/// `COPIES_UP`.
static MOUNTS: [AtomicU64; 256] = [const { AtomicU64::new(0) }; _];
const STORAGE_BITS: u64 = 7;
/// Opening a file for writing may first copy all of it from a lower layer.
const COPIES_UP: u64 = 4;

pub(crate) struct Status {
    /// The type bits of its mode.
    pub(crate) kind: c::mode_t,
    pub(crate) size: u64,
    mount: u64,
}

/// The kernel's `struct statx`, which not every libc declares.
#[repr(C)]
struct Statx {
    mask: u32,
    _before_mode: [u32; 6],
    mode: u16,
    _inode: u64,
    size: u64,
    _before_device: [u64; 11],
    device: u64,
    mount: u64,
    _rest: [u64; 13],
}

const _: () = assert!(size_of::<Statx>() == 256);

impl Status {
    pub(crate) fn of(fd: c_int) -> Result<Self> {
        if fd < 0 { Err(Errno::BADF) } else { Self::at(fd, c"") }
    }

    /// Unlike `fstat` this does not ask for the file's times. Since Linux 6.13, that makes the next
    /// write record a finer time, which costs more than the write itself.
    fn at(folder: c_int, path: &CStr) -> Result<Self> {
        const TYPE_AND_SIZE: c_uint = 0x201;
        const UNIQUE_MOUNT: c_uint = 0x4000;
        const DO_NOT_SYNC: c_int = 0x4000;
        let (flags, mask) = (c::AT_EMPTY_PATH | DO_NOT_SYNC, TYPE_AND_SIZE | UNIQUE_MOUNT);
        // SAFETY: all zeros is a valid `Statx`, it is writable, and the path is a C string.
        let (result, status) = unsafe {
            let mut status: Statx = zeroed();
            (c::syscall(c::SYS_statx, folder, path.as_ptr(), flags, mask, &raw mut status), status)
        };
        let (mode, size, mount) = match check(result) {
            Ok(_) if status.mask & UNIQUE_MOUNT != 0 => {
                return Ok(Self::new(status.mode.into(), status.size, status.mount));
            }
            Ok(_) => (status.mode.into(), status.size, status.device),
            // A container's policy may refuse the call.
            Err(Errno::NOSYS | Errno::PERM) if path.is_empty() => {
                io::status(folder).map(|it| (it.st_mode, it.st_size as u64, it.st_dev))?
            }
            Err(error) => return Err(error),
        };
        // A later mount may get the same device number, so what is learnt lasts only a second.
        Ok(Self::new(mode, size, mount ^ (coarse() / (1000 * MILLISECOND)) << 44))
    }

    fn new(mode: c::mode_t, size: u64, mount: u64) -> Self {
        let mount = mount.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15) & !STORAGE_BITS;
        Self { kind: mode & c::S_IFMT, size, mount }
    }

    fn entry(&self) -> &AtomicU64 {
        &MOUNTS[(self.mount >> 56) as usize]
    }

    /// `None` until `learn` has been called for some file of the same mount.
    pub(crate) fn storage(&self) -> Option<Storage> {
        let known = [Storage::Memory, Storage::Local, Storage::Remote];
        match *known.get((self.entry().load(Relaxed) & !COPIES_UP ^ self.mount) as usize)? {
            // The folder of a device says nothing about the device.
            Storage::Memory if self.kind == c::S_IFBLK => Some(Storage::Local),
            storage => Some(storage),
        }
    }

    /// `storage`, as far as opening a file goes.
    fn storage_for_open(&self, is_for_writing: bool) -> Option<Storage> {
        let may_copy = is_for_writing && self.entry().load(Relaxed) & COPIES_UP != 0;
        if may_copy { Some(Storage::Remote) } else { self.storage() }
    }

    /// `fd` is the descriptor that has this status.
    pub(crate) fn learn(&self, fd: c_int) -> Storage {
        self.storage().unwrap_or_else(|| {
            // SAFETY: all zeros is a valid `statfs`, and it is writable.
            let kind = unsafe {
                let mut system: c::statfs = zeroed();
                check(c::fstatfs(fd, &mut system)).map(|_| system.f_type as u32)
            };
            let storage = match kind {
                Ok(TMPFS) => Storage::Memory,
                Ok(kind) if !REMOTE.contains(&kind) => Storage::Local,
                _ => Storage::Remote,
            };
            let copies_up = if kind == Ok(OVERLAYFS) { COPIES_UP } else { 0 };
            self.entry().store(self.mount | storage as u64 | copies_up, Relaxed);
            self.storage().unwrap_or(Storage::Remote)
        })
    }
}

/// Opens a file only if all of its path is in the kernel's cache. It needs Linux 5.12.
fn open_cached(folder: c_int, path: &CStr, flags: c_int, resolve: u64) -> Result<Owned> {
    const CACHED: u64 = 0x20;
    let how = [flags as u64, 0, CACHED | resolve];
    // SAFETY: the path is a C string, and `how` is laid out as `struct open_how`.
    let fd = unsafe { c::syscall(c::SYS_openat2, folder, path.as_ptr(), &how, size_of_val(&how)) };
    check(fd).map(|fd| Owned(fd as c_int))
}

/// Whether the folder at which a path starts is on a local disk. A yes lasts for one tick of the
/// kernel's clock, so just after a `chdir`, a remote file may be opened as if it were local.
fn starts_on_disk(folder: c_int, path: &CStr, is_for_writing: bool) -> bool {
    static ROOT: [AtomicU64; 2] = [const { AtomicU64::new(0) }; _];
    static CURRENT: [AtomicU64; 2] = [const { AtomicU64::new(0) }; _];
    let (start, known_at) = match folder {
        _ if path.to_bytes().starts_with(b"/") => (c"/", Some(&ROOT[usize::from(is_for_writing)])),
        c::AT_FDCWD => (c"", Some(&CURRENT[usize::from(is_for_writing)])),
        _ => (c"", None),
    };
    let now = coarse();
    if known_at.is_some_and(|tick| tick.load(Relaxed) == now) {
        return true;
    }
    let is_local = Status::at(folder, start)
        .is_ok_and(|it| it.storage_for_open(is_for_writing) == Some(Storage::Local));
    known_at.filter(|_| is_local).inspect(|tick| tick.store(now, Relaxed));
    is_local
}

/// `openat` with `O_NONBLOCK`, if that waits neither for a disk nor for a remote file system. It
/// also gives the type bits of the file's mode, which may be those of a FIFO. `None` means that it
/// has done nothing.
pub(crate) fn open_now(
    folder: c_int,
    path: &CStr,
    flags: c_int,
    mode: c_uint,
) -> Option<Result<(Owned, c::mode_t)>> {
    const SAME_MOUNT: u64 = 1;
    // The tools know nothing of `openat2`.
    if flags & (c::O_TRUNC | c::O_EXCL | c::O_TMPFILE & !c::O_DIRECTORY) != 0 || tools::present() {
        return None;
    }
    let (flags, may_create) = (flags | c::O_NONBLOCK, flags & c::O_CREAT != 0);
    let is_for_writing = flags & c::O_ACCMODE != c::O_RDONLY;
    // A path that stays on the mount where it starts can be opened in one step.
    if !may_create && starts_on_disk(folder, path, is_for_writing) {
        match open_cached(folder, path, flags, SAME_MOUNT) {
            Ok(file) => return Some(Status::of(file.0).map(|status| (file, status.kind))),
            Err(Errno::NOENT) => return Some(Err(Errno::NOENT)),
            Err(_) => {}
        }
    }
    let only_path = c::O_PATH | c::O_CLOEXEC | flags & c::O_NOFOLLOW;
    let status = match open_cached(folder, path, only_path, 0) {
        Err(Errno::NOENT) if !may_create => return Some(Err(Errno::NOENT)),
        found => found.and_then(|place| Status::of(place.0)).ok()?,
    };
    if status.storage_for_open(is_for_writing)? == Storage::Remote
        || !matches!(status.kind, c::S_IFREG | c::S_IFDIR)
    {
        return None;
    }
    // SAFETY: the path is a C string.
    let fd = check(unsafe { c::openat(folder, path.as_ptr(), flags, mode) }).ok()?;
    Some(Ok((Owned(fd), status.kind)))
}
