//! A program's view of the files: its host's disk, and beneath that the files that show through.

use core::ffi::c_int;
use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;

use libc::{AT_FDCWD, AT_SYMLINK_NOFOLLOW, O_CREAT, O_RDONLY};
use syscalls::Sysno::{self, *};

use super::console::Console;
use super::generated;
use super::image::Image;
use super::shown::{Shown, Source, as_path};
use crate::sched::sys::{Errno, Result};
use crate::sim::front::table;
use crate::sim::kernel::files::{extended_status, make_directories, pump};
use crate::sim::kernel::{Process, bytes_of, store, writable};
use crate::sim::model::{File, fail_if};

/// The real directories that every program sees.
const SYSTEM: [&str; 8] = ["/usr", "/lib", "/lib64", "/lib32", "/bin", "/sbin", "/etc", "/opt"];
const READ_ONLY: Errno = Errno(libc::EROFS);

/// What a call does with its path.
#[derive(Clone, Copy)]
enum Use {
    Open(c_int),
    /// With the flags of `fstatat`, where the result goes, and for `statx` its mask.
    Status(c_int, usize, Option<u32>),
    Access(c_int),
    ReadLink(usize, usize),
    /// Reads extended attributes: their list, or one of them.
    Attributes {
        lists: bool,
    },
    /// `statfs`, with where the result goes.
    FileSystem(usize),
    Enter,
    Change,
}

/// For a call that has a path: whether a directory's descriptor comes before that, and its use.
fn use_of(call: Sysno, [_, b, c, d, e, _]: [usize; 6]) -> Option<(bool, Use)> {
    Some(match call {
        open => (false, Use::Open(b as _)),
        openat => (true, Use::Open(c as _)),
        stat => (false, Use::Status(0, b, None)),
        lstat => (false, Use::Status(AT_SYMLINK_NOFOLLOW, b, None)),
        newfstatat => (true, Use::Status(d as _, c, None)),
        statx => (true, Use::Status(c as _, e, Some(d as _))),
        access => (false, Use::Access(b as _)),
        faccessat | faccessat2 => (true, Use::Access(c as _)),
        readlink => (false, Use::ReadLink(b, c)),
        readlinkat => (true, Use::ReadLink(c, d)),
        listxattr | llistxattr => (false, Use::Attributes { lists: true }),
        getxattr | lgetxattr => (false, Use::Attributes { lists: false }),
        statfs => (false, Use::FileSystem(b)),
        chdir => (false, Use::Enter),
        creat | mkdir | rmdir | unlink | rename | link | truncate | chmod | chown | lchown => {
            (false, Use::Change)
        }
        mkdirat | unlinkat | renameat | renameat2 | linkat | fchmodat | fchownat => {
            (true, Use::Change)
        }
        _ => return None,
    })
}

pub struct View<'a> {
    pub process: &'a Process,
    pub image: &'a Image,
    /// Whether the program's interpreter has made the call, in its search for a library.
    pub is_loader: bool,
}

impl View<'_> {
    fn shown(&self, fd: c_int) -> Option<Rc<Shown>> {
        self.process.descriptors.get_as(fd).ok()?
    }

    /// # Safety
    /// As for the system call.
    pub unsafe fn make(&self, call: Sysno, mut arguments: [usize; 6]) -> Result<usize> {
        // SAFETY: the caller's contract.
        unsafe {
            let by_table = |arguments| table::call(self.process, call.id().into(), arguments);
            let Some((has_folder, used)) = use_of(call, arguments) else {
                return self.on_descriptor(call, arguments).unwrap_or_else(|| by_table(arguments));
            };
            let (folder, index) =
                if has_folder { (arguments[0] as c_int, 1) } else { (AT_FDCWD, 0) };
            let path = match (bytes_of(arguments[index] as _), used) {
                (Ok(b"") | Err(_), Use::Status(flags, out, mask))
                    if flags & libc::AT_EMPTY_PATH != 0 && folder != AT_FDCWD =>
                {
                    return store_status(self.status_of(folder)?, out, mask);
                }
                (path, _) => path?,
            };
            // It is on the stack, since the call may wait.
            let mut room = [0; libc::PATH_MAX as usize];
            let Some(whole) = self.absolute(folder, path, &mut room)? else {
                return by_table(arguments);
            };
            if self.shown(folder).is_some() {
                (arguments[0], arguments[1]) = (AT_FDCWD as usize, whole.as_ptr().addr());
            }
            if let (Use::Open(flags), Some(fd)) = (used, descriptor_at(whole)) {
                let command = if flags & libc::O_CLOEXEC != 0 {
                    libc::F_DUPFD_CLOEXEC
                } else {
                    libc::F_DUPFD
                };
                return self
                    .process
                    .fcntl(fd, command, 0)
                    .map(|fd| fd as usize)
                    .or(Err(Errno::NOENT));
            }
            let is_thread_name = |path: &[u8]| {
                path.ends_with(b"/comm") && matches!(self.source_of(path), Some(Source::Name(_)))
            };
            let changes = matches!(used, Use::Change)
                || matches!(used, Use::Open(it) if it & (libc::O_ACCMODE | O_CREAT | libc::O_TRUNC) != O_RDONLY);
            if self.process.is_on_disk(whole) {
                by_table(arguments)
            } else if changes && !(matches!(used, Use::Open(_)) && is_thread_name(whole)) {
                let is_shown = || is_system(whole) || self.source_of(whole).is_some();
                by_table(arguments)
                    .map_err(|it| if it == Errno::NOENT && is_shown() { READ_ONLY } else { it })
            } else if let Some(source) = self.source_of(whole) {
                self.on_source(source, whole, used)
            } else {
                by_table(arguments)
            }
        }
    }

    /// The path from the root, with a NUL after it. `None` if it starts at a directory of the disk
    /// other than the working one, or is empty.
    fn absolute<'b>(
        &self,
        folder: c_int,
        path: &[u8],
        room: &'b mut [u8],
    ) -> Result<Option<&'b [u8]>> {
        let start = match self.shown(folder) {
            _ if path.is_empty() => return Ok(None),
            _ if path.starts_with(b"/") => Vec::new(),
            Some(folder) => [&folder.path[..], b"/"].concat(),
            None if folder != AT_FDCWD => return Ok(None),
            None => match self.process.getcwd() {
                Ok(root) if root == b"/" => root,
                Ok(own) => [&own[..], b"/"].concat(),
                Err(_) => return Ok(None),
            },
        };
        let length = start.len() + path.len();
        fail_if(length >= room.len(), libc::ENAMETOOLONG)?;
        room[..length].copy_from_slice(&[&start, path].concat());
        Ok(Some(&room[..length]))
    }

    fn source_of(&self, path: &[u8]) -> Option<Source> {
        let tidy = std::path::PathBuf::from_iter(as_path(path).components());
        // The directories above the executable can be looked at, so that it can find itself.
        let is_real = self.is_loader || is_system(path) || self.image.plan.leads_to_own_file(&tidy);
        generated::find(self.process, self.image, tidy.as_os_str().as_bytes())
            .or_else(|| is_real.then(|| Source::Real(path.into())))
    }

    /// # Safety
    /// The addresses in `used` are the program's.
    unsafe fn on_source(&self, source: Source, path: &[u8], used: Use) -> Result<usize> {
        // SAFETY: the caller's contract.
        unsafe {
            match used {
                Use::Open(flags) => {
                    let file = Rc::new(Shown::open(source, path, flags)?);
                    self.process.install(file, flags).map(|fd| fd as usize)
                }
                Use::Status(flags, out, mask) => {
                    store_status(source.status(flags & AT_SYMLINK_NOFOLLOW == 0)?, out, mask)
                }
                Use::Access(mode) => {
                    let permissions = source.status(true)?.st_mode;
                    fail_if(mode & libc::W_OK != 0, libc::EROFS)?;
                    fail_if(mode & libc::X_OK != 0 && permissions & 0o111 == 0, libc::EACCES)
                        .map(|()| 0)
                }
                Use::ReadLink(out, room) => {
                    let target = source.target()?;
                    let into = writable(out as *mut u8, room.min(target.len()))?;
                    into.copy_from_slice(&target[..into.len()]);
                    Ok(into.len())
                }
                Use::Attributes { lists } => {
                    source.status(false).and(fail_if(!lists, libc::EOPNOTSUPP)).map(|()| 0)
                }
                Use::FileSystem(out) => {
                    source.status(true)?;
                    store(out as _, self.process.statfs(b"/")?).map(|()| 0)
                }
                Use::Enter => self.enter(path, source.status(true)?),
                Use::Change => Err(READ_ONLY),
            }
        }
    }

    /// The working directory is on the disk, so an empty one is made there for a real one.
    fn enter(&self, path: &[u8], status: libc::stat) -> Result<usize> {
        fail_if(status.st_mode & libc::S_IFMT != libc::S_IFDIR, libc::ENOTDIR)?;
        make_directories(&self.process.host, path)?;
        self.process.chdir(AT_FDCWD, path).map(|()| 0)
    }

    /// `sendfile`. The write may wait, and so no reference to the file is kept across it.
    fn send(
        &self,
        to: c_int,
        from: c_int,
        offset: Option<&mut i64>,
        length: usize,
    ) -> Result<usize> {
        let file = || self.shown(from).ok_or(Errno::BADF);
        let start = match offset.as_deref() {
            Some(&offset) => u64::try_from(offset).or(Err(Errno::INVAL))?,
            None => file()?.seek(0, libc::SEEK_CUR)?,
        };
        let take = |into: &mut [u8], done| file()?.read_at(into, start + done);
        let sent = pump(length, take, |bytes, _| self.process.write_from(to, bytes))?;
        let end = (start + sent as u64) as i64;
        match offset {
            Some(offset) => *offset = end,
            None => _ = file()?.seek(end, libc::SEEK_SET)?,
        }
        Ok(sent)
    }

    fn status_of(&self, fd: c_int) -> Result<libc::stat> {
        match self.shown(fd) {
            Some(file) => Ok(file.status),
            None if self.process.descriptors.get_as::<Console>(fd)?.is_some() => {
                self.process.fstat(fd).map(Console::describe)
            }
            None => self.process.fstat(fd),
        }
    }

    /// `None` if the table can make the call.
    ///
    /// # Safety
    /// As for the system call.
    unsafe fn on_descriptor(
        &self,
        call: Sysno,
        [fd, b, c, d, ..]: [usize; 6],
    ) -> Option<Result<usize>> {
        let file = || self.shown(fd as c_int);
        // SAFETY: the caller's contract.
        unsafe {
            Some(match call {
                fstat => self.status_of(fd as c_int).and_then(|it| store_status(it, b, None)),
                lseek => file()?.seek(b as _, c as _).map(|it| it as usize),
                pread64 => file().map(|it| it.read_at(writable(b as _, c)?, d as u64))?,
                getdents64 => file().map(|it| it.list(writable(b as _, c as u32 as usize)?))?,
                sendfile => {
                    self.shown(b as c_int)?;
                    self.send(fd as c_int, b as c_int, (c as *mut i64).as_mut(), d)
                }
                // Linux says so of two file systems, and callers then read and write.
                copy_file_range => file().map(|_| Err(Errno(libc::EXDEV)))?,
                fchdir => file().map(|it| self.enter(&it.path, it.status))?,
                fadvise64 | readahead | flock => file().map(|_| Ok(0))?,
                _ => return None,
            })
        }
    }
}

fn is_system(path: &[u8]) -> bool {
    SYSTEM.iter().any(|folder| as_path(path).starts_with(folder))
}

/// The descriptor that a path such as `/dev/stdout` stands for.
fn descriptor_at(path: &[u8]) -> Option<c_int> {
    let standard =
        [&b"/dev/stdin"[..], b"/dev/stdout", b"/dev/stderr"].iter().position(|it| *it == path);
    let number = || path.strip_prefix(b"/dev/fd/").or_else(|| path.strip_prefix(b"/proc/self/fd/"));
    standard.map(|fd| fd as c_int).or_else(|| str::from_utf8(number()?).ok()?.parse().ok())
}

/// # Safety
/// `out` is the address of a `stat`, or with a mask of a `statx`.
unsafe fn store_status(status: libc::stat, out: usize, mask: Option<u32>) -> Result<usize> {
    // SAFETY: the caller's contract.
    unsafe {
        match mask {
            Some(mask) => store(out as _, extended_status(status, mask)),
            None => store(out as _, status),
        }
    }
    .map(|()| 0)
}
