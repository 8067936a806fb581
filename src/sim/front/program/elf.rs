//! Reading the headers of an executable, and mapping it.

use core::ffi::c_int;
use core::ops::Range;
use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::PathBuf;

use libc::{MAP_FIXED, MAP_PRIVATE, PROT_WRITE, PT_LOAD};
use object::LittleEndian as LE;
use object::elf::{EM_X86_64, ET_DYN, ET_EXEC, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};

use super::space::{PAGE, Space, map_real, round_up};
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::outside;
use crate::sim::model::fail_if;

const NOT_EXECUTABLE: Errno = Errno(libc::ENOEXEC);

#[derive(Clone)]
pub struct Segment {
    pub kind: u32,
    pub access: c_int,
    /// Before the file is moved to where it is loaded.
    pub addresses: Range<usize>,
    offset: u64,
    length_in_file: usize,
}

pub struct Elf {
    pub path: PathBuf,
    pub is_fixed: bool,
    pub entry: usize,
    /// The address of the program headers.
    pub headers: usize,
    pub segments: Vec<Segment>,
}

impl Elf {
    /// Reads the headers from the first bytes of a file.
    pub fn parse(path: PathBuf, start: &[u8]) -> Option<Self> {
        let header = FileHeader64::<LE>::parse(start).ok().filter(|it| it.is_little_endian())?;
        let kind = header.e_type(LE);
        ([ET_EXEC, ET_DYN].contains(&kind) && header.e_machine(LE) == EM_X86_64).then_some(())?;
        let convert = |it: &object::elf::ProgramHeader64<LE>| {
            let (start, flags) = (it.p_vaddr(LE) as usize, it.p_flags(LE).0 as c_int);
            Some(Segment {
                kind: it.p_type(LE).0,
                // The bits for reading and executing change places.
                access: flags >> 2 & 1 | flags & 2 | (flags & 1) << 2,
                addresses: start
                    ..start.checked_add(it.p_memsz(LE) as usize).filter(|&end| end < 1 << 47)?,
                offset: it.p_offset(LE),
                length_in_file: it.p_filesz(LE) as usize,
            })
        };
        let segments = header
            .program_headers(LE, start)
            .ok()?
            .iter()
            .map(convert)
            .collect::<Option<Vec<_>>>()?;
        let first = segments.iter().find(|it| it.kind == PT_LOAD)?;
        let headers =
            first.addresses.start.checked_sub(first.offset as usize)? + header.e_phoff(LE) as usize;
        Some(Self {
            path,
            is_fixed: kind == ET_EXEC,
            entry: header.e_entry(LE) as usize,
            headers,
            segments,
        })
    }

    /// Returns it with the path of its interpreter, if it has one.
    pub fn open(path: PathBuf) -> Result<(Self, Option<PathBuf>)> {
        let status = std::fs::metadata(&path)?;
        fail_if(!status.is_file() || status.permissions().mode() & 0o111 == 0, libc::EACCES)?;
        let (file, mut start) = (File::open(&path)?, vec![0; PAGE]);
        file.read_at(&mut start, 0)?;
        let this = Self::parse(path, &start).ok_or(NOT_EXECUTABLE)?;
        let is_whole = |it: &Segment| {
            it.offset.saturating_add(it.length_in_file as u64) <= status.len()
                && it.length_in_file <= it.addresses.len()
        };
        fail_if(!this.of_kind(PT_LOAD).all(is_whole) || this.entry == 0, libc::ENOEXEC)?;
        let read_name = |segment: &Segment| {
            let mut name = vec![0; segment.length_in_file.clamp(1, PAGE) - 1];
            file.read_exact_at(&mut name, segment.offset).or(Err(NOT_EXECUTABLE))?;
            Ok::<_, Errno>(PathBuf::from(OsStr::from_bytes(&name)))
        };
        let interpreter = this.of_kind(libc::PT_INTERP).next().map(read_name).transpose()?;
        Ok((this, interpreter))
    }

    pub fn of_kind(&self, kind: u32) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(move |segment| segment.kind == kind)
    }

    /// The pages that it takes, before it is moved.
    pub fn extent(&self) -> Range<usize> {
        let start = self.of_kind(PT_LOAD).map(|it| it.addresses.start).min().unwrap_or(0);
        let end = self.of_kind(PT_LOAD).map(|it| it.addresses.end).max().unwrap_or(0);
        start & !(PAGE - 1)..end.next_multiple_of(PAGE)
    }

    /// Maps it so that its first page lies at `start`.
    pub fn load(&self, space: &Space, start: usize) -> Result<()> {
        let (whole, bias) = (space.own(start, self.extent().len())?, start - self.extent().start);
        space.mark(whole, true);
        outside(|| {
            let file = File::open(&self.path)?;
            self.of_kind(PT_LOAD).try_for_each(|segment| segment.load(space, &file, bias))
        })
    }
}

impl Segment {
    fn load(&self, space: &Space, file: &File, bias: usize) -> Result<()> {
        let (start, end) = (bias + self.addresses.start, round_up(bias + self.addresses.end)?);
        let (first_page, end_of_file) = (start & !(PAGE - 1), start + self.length_in_file);
        let from_file =
            first_page..if self.length_in_file > 0 { round_up(end_of_file)? } else { first_page };
        if !from_file.is_empty() {
            let offset =
                self.offset.checked_sub((start - first_page) as u64).ok_or(NOT_EXECUTABLE)?;
            // SAFETY: the pages are the program's. The rest of the last one is to be zeros.
            unsafe {
                map_real(
                    &from_file,
                    self.access,
                    MAP_PRIVATE | MAP_FIXED,
                    (file.as_raw_fd(), offset),
                )?;
                if self.access & PROT_WRITE != 0 && self.length_in_file < self.addresses.len() {
                    (end_of_file as *mut u8).write_bytes(0, from_file.end - end_of_file);
                }
            }
        }
        if from_file.end < end { space.add(from_file.end..end, self.access) } else { Ok(()) }
    }
}
