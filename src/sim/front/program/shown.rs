//! A file that a program sees although it is not on its host's disk: a real one, or one that the
//! simulator makes up. Except for the name of a thread, it can only be read.
//!
//! No real descriptor is kept, since there are too few for all hosts. Each use opens the file again.

use core::cell::{Cell, RefCell};
use core::ffi::c_int;
use core::mem::zeroed;
use core::ops::Range;
use std::ffi::{CString, OsStr};
use std::fs;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{DirEntryExt, FileExt};
use std::path::Path;
use std::rc::Weak;

use libc::{S_IFDIR, S_IFLNK, S_IFMT, S_IFREG};

use super::space::map_real;
use crate::sched::sys::{Errno, Result, check};
use crate::sim::kernel::files::{Listed, directory_entry};
use crate::sim::kernel::{Pthread, outside};
use crate::sim::model::{File, fail_if};

pub enum Source {
    /// The real file at this path.
    Real(Vec<u8>),
    Text(Vec<u8>),
    /// The `comm` of a thread, through which `pthread_setname_np` names it.
    Name(Weak<Pthread>),
    Link(Vec<u8>),
    /// One that is made up, with the names that it lists.
    Directory(Vec<String>),
}

pub fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub fn name_of(thread: &Pthread) -> String {
    let name = thread.attributes.get().name;
    String::from_utf8_lossy(name.split(|&byte| byte == 0).next().unwrap_or_default()).into()
}

fn copy_from(text: &[u8], offset: u64, into: &mut [u8]) -> usize {
    let rest = text.get(offset as usize..).unwrap_or_default();
    let count = rest.len().min(into.len());
    into[..count].copy_from_slice(&rest[..count]);
    count
}

impl Source {
    pub fn status(&self, follows: bool) -> Result<libc::stat> {
        // SAFETY: it is all numbers.
        let mut status: libc::stat = unsafe { zeroed() };
        (status.st_nlink, status.st_blksize) = (1, 4096);
        match self {
            Self::Text(text) => {
                (status.st_mode, status.st_size) = (S_IFREG | 0o444, text.len() as _)
            }
            Self::Name(_) => status.st_mode = S_IFREG | 0o644,
            Self::Directory(_) => status.st_mode = S_IFDIR | 0o555,
            Self::Link(target) if follows => return Self::Real(target.clone()).status(true),
            Self::Link(_) => status.st_mode = S_IFLNK | 0o777,
            Self::Real(path) => {
                let path = CString::new(path.clone()).or(Err(Errno::NOENT))?;
                let flags = if follows { 0 } else { libc::AT_SYMLINK_NOFOLLOW };
                outside(|| {
                    // SAFETY: the path is a C string, and the status is writable.
                    check(unsafe {
                        libc::fstatat(libc::AT_FDCWD, path.as_ptr(), &mut status, flags)
                    })
                })?;
                fail_if(
                    ![S_IFREG, S_IFDIR, S_IFLNK].contains(&(status.st_mode & S_IFMT)),
                    libc::ENOENT,
                )?;
                // Reading it must not change the next run.
                (status.st_atime, status.st_atime_nsec) = (status.st_mtime, status.st_mtime_nsec);
            }
        }
        Ok(status)
    }

    /// Those of a directory, but for the dots, in no order.
    pub fn entries(&self) -> Result<Vec<Listed>> {
        let path = match self {
            Self::Directory(names) => {
                return Ok(names
                    .iter()
                    .map(|it| (it.clone().into(), 1, libc::DT_UNKNOWN))
                    .collect());
            }
            Self::Real(path) => as_path(path),
            _ => return Err(Errno(libc::ENOTDIR)),
        };
        outside(|| {
            let mut all = Vec::new();
            for entry in fs::read_dir(path)? {
                let (entry, kinds) = (entry?, [libc::DT_DIR, libc::DT_REG, libc::DT_LNK]);
                let is =
                    entry.file_type().map(|it| [it.is_dir(), it.is_file(), it.is_symlink()])?;
                let kind = kinds.into_iter().zip(is).find(|it| it.1);
                all.extend(kind.map(|(kind, _)| (entry.file_name().into_vec(), entry.ino(), kind)));
            }
            Ok(all)
        })
    }

    pub fn target(&self) -> Result<Vec<u8>> {
        match self {
            Self::Real(path) => {
                Ok(outside(|| fs::read_link(as_path(path)))?.into_os_string().into_vec())
            }
            Self::Link(target) => Ok(target.clone()),
            _ => Err(Errno::INVAL),
        }
    }
}

pub struct Shown {
    source: Source,
    /// The path by which it was opened.
    pub path: Vec<u8>,
    pub status: libc::stat,
    position: Cell<u64>,
    flags: Cell<c_int>,
    /// The entries of a directory, once it has been read.
    listing: RefCell<Vec<Vec<u8>>>,
    /// Where the loader has put its first page, or 0.
    pub mapped_at: Cell<usize>,
}

impl Shown {
    pub fn open(source: Source, path: &[u8], flags: c_int) -> Result<Self> {
        let source = if let Source::Link(target) = source { Source::Real(target) } else { source };
        let status = source.status(flags & libc::O_NOFOLLOW == 0)?;
        let kind = status.st_mode & S_IFMT;
        fail_if(flags & libc::O_DIRECTORY != 0 && kind != S_IFDIR, libc::ENOTDIR)?;
        fail_if(kind == S_IFLNK && flags & libc::O_PATH == 0, libc::ELOOP)?;
        let (position, listing, mapped_at) = Default::default();
        let flags = Cell::new(flags & !(libc::O_CLOEXEC | libc::O_CREAT));
        Ok(Self { source, path: path.into(), status, position, flags, listing, mapped_at })
    }

    pub fn real_path(&self) -> Option<&Path> {
        if let Source::Real(path) = &self.source { Some(as_path(path)) } else { None }
    }

    pub fn seek(&self, offset: i64, whence: c_int) -> Result<u64> {
        let from = match whence {
            libc::SEEK_SET => 0,
            libc::SEEK_CUR => self.position.get() as i64,
            libc::SEEK_END => self.status.st_size,
            _ => return Err(Errno::INVAL),
        };
        let position =
            from.checked_add(offset).and_then(|it| it.try_into().ok()).ok_or(Errno::INVAL)?;
        self.position.set(position);
        Ok(position)
    }

    /// `getdents64`. The real order differs between machines, so the names are sorted.
    pub fn list(&self, into: &mut [u8]) -> Result<usize> {
        fail_if(self.kind() != S_IFDIR, libc::ENOTDIR)?;
        let mut listing = self.listing.borrow_mut();
        if listing.is_empty() {
            let mut all = vec![(b".".to_vec(), 1, libc::DT_DIR), (b"..".to_vec(), 1, libc::DT_DIR)];
            all.extend(self.source.entries()?);
            all.sort_unstable();
            let encode = |(next, (name, number, kind)): (u64, (Vec<u8>, _, _))| {
                directory_entry(number, next, kind, &name)
            };
            *listing = (1..).zip(all).map(encode).collect();
        }
        let mut filled = 0;
        for bytes in listing.iter().skip(self.position.get() as usize) {
            let Some(room) = into.get_mut(filled..filled + bytes.len()) else {
                return fail_if(filled == 0, libc::EINVAL).map(|()| filled);
            };
            room.copy_from_slice(bytes);
            filled += bytes.len();
            self.position.update(|position| position + 1);
        }
        Ok(filled)
    }

    /// # Safety
    /// The pages are the program's.
    pub unsafe fn map(
        &self,
        pages: &Range<usize>,
        access: c_int,
        flags: c_int,
        offset: u64,
    ) -> Result<()> {
        let path = self.real_path().ok_or(Errno(libc::ENODEV))?;
        // SAFETY: the caller's contract. Linux lets nothing be written to a file that is opened so.
        outside(|| unsafe {
            map_real(pages, access, flags, (fs::File::open(path)?.as_raw_fd(), offset))
        })
    }
}

impl File for Shown {
    fn read(&self, into: &mut [u8]) -> Result<usize> {
        let count = self.read_at(into, self.position.get())?;
        self.position.update(|position| position + count as u64);
        Ok(count)
    }

    fn read_at(&self, into: &mut [u8], offset: u64) -> Result<usize> {
        match &self.source {
            Source::Real(path) => {
                Ok(outside(|| fs::File::open(as_path(path))?.read_at(into, offset))?)
            }
            Source::Text(text) => Ok(copy_from(text, offset, into)),
            Source::Name(thread) => {
                let line = name_of(&*thread.upgrade().ok_or(Errno::SRCH)?) + "\n";
                Ok(copy_from(line.as_bytes(), offset, into))
            }
            _ => Err(Errno(libc::EISDIR)),
        }
    }

    fn write(&self, from: &[u8]) -> Result<usize> {
        let Source::Name(thread) = &self.source else { return Err(Errno::BADF) };
        fail_if(self.flags.get() & libc::O_ACCMODE == libc::O_RDONLY, libc::EBADF)?;
        thread.upgrade().ok_or(Errno::SRCH)?.set_name(from);
        Ok(from.len())
    }

    fn kind(&self) -> libc::mode_t {
        self.status.st_mode & S_IFMT
    }

    fn flags(&self) -> &Cell<c_int> {
        &self.flags
    }

    /// Reading it is no event: a boot would bury the rest.
    fn is_real(&self) -> bool {
        true
    }
}
