//! `nftw` and `ftw`. libc's own would walk the real disk.

use core::ffi::{CStr, c_char, c_int};
use std::collections::BTreeSet;

use libc::{AT_FDCWD, AT_SYMLINK_NOFOLLOW, S_IFDIR, S_IFLNK, S_IFMT};

use super::directory::list;
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Process, bytes_of};

// What the callback is told that it has got.
const FTW_F: c_int = 0;
const FTW_D: c_int = 1;
const FTW_NS: c_int = 3;
const FTW_SL: c_int = 4;
const FTW_DP: c_int = 5;
const FTW_SLN: c_int = 6;
// The flags.
const FTW_PHYS: c_int = 1;
const FTW_CHDIR: c_int = 4;
const FTW_DEPTH: c_int = 8;
const FTW_ACTIONRETVAL: c_int = 16;
// What the callback may answer with the last of those.
const FTW_SKIP_SUBTREE: c_int = 2;
const FTW_SKIP_SIBLINGS: c_int = 3;

/// `struct FTW`.
#[repr(C)]
pub struct Position {
    base: c_int,
    level: c_int,
}

type Visit = unsafe extern "C" fn(*const c_char, *const libc::stat, c_int, *mut Position) -> c_int;
type PlainVisit = unsafe extern "C" fn(*const c_char, *const libc::stat, c_int) -> c_int;

struct Walk<'a> {
    process: &'a Process,
    flags: c_int,
    visit: &'a dyn Fn(*const c_char, &libc::stat, c_int, &mut Position) -> c_int,
    /// The directories that have been entered, since links may lead in a circle.
    seen: BTreeSet<u64>,
}

impl Walk<'_> {
    fn start(mut self, mut path: &[u8]) -> Result<c_int> {
        if self.has(FTW_CHDIR) {
            return Err(self.process.refuse("nftw with FTW_CHDIR"));
        }
        while path.len() > 1 && path.ends_with(b"/") {
            path = &path[..path.len() - 1];
        }
        self.enter(path, 0).map(|answer| self.unless(answer, FTW_SKIP_SIBLINGS))
    }

    fn has(&self, flag: c_int) -> bool {
        self.flags & flag != 0
    }

    /// The answer, or 0 if it asks for an action that has now been taken.
    fn unless(&self, answer: c_int, action: c_int) -> c_int {
        if self.has(FTW_ACTIONRETVAL) && answer == action { 0 } else { answer }
    }

    fn enter(&mut self, path: &[u8], level: c_int) -> Result<c_int> {
        let (process, visit, terminated) = (self.process, self.visit, [path, b"\0"].concat());
        let base = path.iter().rposition(|&byte| byte == b'/').map_or(0, |at| at as c_int + 1);
        let report = |status: &libc::stat, kind| {
            visit(terminated.as_ptr().cast(), status, kind, &mut Position { base, level })
        };
        let look = |flags| process.fstatat(AT_FDCWD, path, flags);
        let answer = match look(if self.has(FTW_PHYS) { AT_SYMLINK_NOFOLLOW } else { 0 }) {
            Ok(status) if status.st_mode & S_IFMT == S_IFLNK => report(&status, FTW_SL),
            Ok(status) if status.st_mode & S_IFMT != S_IFDIR => report(&status, FTW_F),
            Ok(status) if !self.seen.insert(status.st_ino) => 0,
            Ok(status) if self.has(FTW_DEPTH) => match self.enter_children(path, level)? {
                0 => report(&status, FTW_DP),
                answer => answer,
            },
            Ok(status) => match report(&status, FTW_D) {
                0 => self.enter_children(path, level)?,
                answer => answer,
            },
            Err(Errno::NOENT) => match look(AT_SYMLINK_NOFOLLOW) {
                Ok(link) => report(&link, FTW_SLN),
                // SAFETY: all zeros is a valid `stat`.
                Err(_) if level > 0 => report(&unsafe { core::mem::zeroed() }, FTW_NS),
                Err(error) => return Err(error),
            },
            Err(error) => return Err(error),
        };
        Ok(self.unless(answer, FTW_SKIP_SUBTREE))
    }

    fn enter_children(&mut self, path: &[u8], level: c_int) -> Result<c_int> {
        let directory = path.strip_suffix(b"/").unwrap_or(path);
        let entries = match list(self.process, AT_FDCWD, path) {
            // The callback has removed it.
            Err(Errno::NOENT) => return Ok(0),
            entries => entries?,
        };
        for entry in &entries {
            // SAFETY: an entry's name is a C string.
            let name = unsafe { CStr::from_ptr(entry.d_name.as_ptr()) }.to_bytes();
            if !matches!(name, b"." | b"..") {
                match self.enter(&[directory, b"/", name].concat(), level + 1)? {
                    0 => {}
                    answer => return Ok(self.unless(answer, FTW_SKIP_SIBLINGS)),
                }
            }
        }
        Ok(0)
    }
}

simulated! {
    fn nftw(path: *const c_char, callback: Visit, descriptors: c_int, flags: c_int) -> c_int,
        also nftw64
    {
        |process| {
            let visit = &|path, status: &_, kind, at: &mut _| callback(path, status, kind, at);
            Walk { process, flags, visit, seen: BTreeSet::new() }.start(bytes_of(path)?)
        }
    }
    fn ftw(path: *const c_char, callback: PlainVisit, descriptors: c_int) -> c_int, also ftw64 {
        |process| {
            let visit = &|path, status: &_, kind, _: &mut _| {
                callback(path, status, if kind == FTW_SLN { FTW_NS } else { kind })
            };
            Walk { process, flags: 0, visit, seen: BTreeSet::new() }.start(bytes_of(path)?)
        }
    }
}
