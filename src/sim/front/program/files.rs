//! A program's view of the files: its host's disk, and beneath that the files that show through.

use core::ffi::c_int;
use std::collections::BTreeSet;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, PathBuf};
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
use crate::sim::kernel::{Process, bytes_of, optional, outside, readable, store, writable};
use crate::sim::model::disk::SECTOR;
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

impl Use {
    /// Whether a link at the end of the path stands for its target.
    fn follows(self) -> bool {
        match self {
            Self::Open(flags) => flags & (libc::O_NOFOLLOW | libc::O_EXCL) == 0,
            Self::Status(flags, ..) => flags & AT_SYMLINK_NOFOLLOW == 0,
            Self::Access(_) | Self::FileSystem(_) | Self::Enter => true,
            Self::ReadLink(..) | Self::Attributes { .. } | Self::Change => false,
        }
    }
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
            // These are on the stack, since the call may wait.
            let [first, second, third] = &mut [[0; libc::PATH_MAX as usize]; 3];
            let (mut at, mut path) = (folder, path);
            if let Some(folder) =
                self.shown(folder).filter(|_| matches!(path, [it, ..] if *it != b'/'))
            {
                (at, path) = (AT_FDCWD, keep([&folder.path[..], b"/", path].concat(), first)?);
                (arguments[0], arguments[1]) = (AT_FDCWD as usize, path.as_ptr().addr());
            }
            let missing = |at, path| self.process.missing_path(at, path, used.follows());
            let mut whole = missing(at, path).map(|it| keep(it, second)).transpose()?;
            // `..` may lead out of a real directory, and so back to the disk.
            if let Some(own) = whole.filter(|it| !self.is_loader && is_system(it))
                && !is_system(tidy(own).as_os_str().as_bytes())
            {
                path = keep(tidy(own).into_os_string().into_vec(), third)?;
                whole = missing(AT_FDCWD, path).map(|_| path);
                arguments[index] = path.as_ptr().addr();
            }
            if let (Use::Open(flags), Some(fd)) = (used, descriptor_at(whole.unwrap_or(path))) {
                let is_closed = flags & libc::O_CLOEXEC != 0;
                let command = if is_closed { libc::F_DUPFD_CLOEXEC } else { libc::F_DUPFD };
                return self
                    .process
                    .fcntl(fd, command, 0)
                    .map(|fd| fd as usize)
                    .or(Err(Errno::NOENT));
            }
            let Some(whole) = whole else { return by_table(arguments) };
            let (changes, keeps_contents) = match used {
                Use::Open(flags) => (
                    flags & (libc::O_ACCMODE | O_CREAT | libc::O_TRUNC) != O_RDONLY,
                    flags & libc::O_TRUNC == 0,
                ),
                used => (matches!(used, Use::Change), false),
            };
            let is_shown = match self.source_of(whole) {
                Some(source @ Source::Name(_)) => return self.on_source(source, whole, used),
                Some(source) if !changes => return self.on_source(source, whole, used),
                // An empty file must not come to cover it.
                Some(source) if keeps_contents && source.status(true).is_ok() => {
                    return Err(READ_ONLY);
                }
                source => source.is_some(),
            };
            by_table(arguments)
                .map_err(|it| if it == Errno::NOENT && is_shown { READ_ONLY } else { it })
        }
    }

    fn source_of(&self, path: &[u8]) -> Option<Source> {
        let (tidy, plan) = (tidy(path), &self.image.plan);
        let real = || {
            let is_real =
                self.is_loader || is_system(path) || plan.own_files().any(|it| *it == tidy);
            is_real.then(|| Source::Real(path.into()))
        };
        // So that the executable can find itself, the directories above it exist. What else they
        // hold must not change the run.
        let above_own_file = || {
            let next = |file: &PathBuf| {
                Some(file.strip_prefix(&tidy).ok()?.iter().next()?.display().to_string())
            };
            let names = BTreeSet::from_iter(plan.own_files().filter_map(next));
            (!names.is_empty()).then(|| Source::Directory(Vec::from_iter(names)))
        };
        generated::find(self.process, self.image, tidy.as_os_str().as_bytes())
            .or_else(real)
            .or_else(above_own_file)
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
        // A real link, such as /lib, must not turn into a directory.
        let mut room = [0; libc::PATH_MAX as usize];
        let real = is_system(path).then(|| outside(|| as_path(path).canonicalize().ok())).flatten();
        let path = real.map_or(Ok(path), |it| keep(it.into_os_string().into_vec(), &mut room))?;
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
                preadv => file().map(|it| {
                    readable(b as *const libc::iovec, c)?.iter().try_fold(0, |done, part| {
                        let into = writable(part.iov_base.cast(), part.iov_len)?;
                        Ok(done + it.read_at(into, d.saturating_add(done) as u64)?)
                    })
                })?,
                getdents64 => writable(b as _, c as u32 as usize).and_then(|into| match file() {
                    Some(file) => file.list(into),
                    None => self.process.list_with(fd as c_int, into, |path| {
                        let real = path().ok().filter(|it| is_system(it)).map(Source::Real);
                        real.and_then(|it| it.entries().ok()).unwrap_or_default()
                    }),
                }),
                // Nobody can write to it, so no lock has to wait.
                fcntl if matches!(b as c_int, libc::F_SETLK | libc::F_SETLKW) => {
                    file().map(|_| Ok(0))?
                }
                sendfile => {
                    self.shown(b as c_int)?;
                    optional(c as *mut i64).and_then(|at| self.send(fd as c_int, b as c_int, at, d))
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

/// Copies a path into `room`, which is all zeros.
fn keep(path: Vec<u8>, room: &mut [u8]) -> Result<&[u8]> {
    fail_if(path.len() >= room.len(), libc::ENAMETOOLONG)?;
    room[..path.len()].copy_from_slice(&path);
    Ok(&room[..path.len()])
}

/// An absolute path without its dots, as if it had no links.
fn tidy(path: &[u8]) -> PathBuf {
    as_path(path).components().fold(PathBuf::new(), |mut tidy, part| {
        if part == Component::ParentDir {
            _ = tidy.pop()
        } else {
            tidy.push(part)
        }
        tidy
    })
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
            Some(mask) => store(out as _, extended_status(SECTOR, status, mask)),
            None => store(out as _, status),
        }
    }
    .map(|()| 0)
}
