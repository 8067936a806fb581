//! A vDSO, with which a program reads the simulated clocks without a system call.
//!
//! Time stands still while a program runs, so the readings are written before it does. It may use
//! them a few times. Then it makes the call, and time passes for all of those, so a loop that polls
//! the clock comes to an end.

use core::mem::{offset_of, zeroed};

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym, PROT_EXEC, PROT_READ, PROT_WRITE, timespec};

use super::space::{PAGE, Space};
use crate::hook::times::Time;
use crate::sched::sys::{Result, check};
use crate::sim::kernel::{Host, outside};

const NAMES: [&str; 4] = ["clock_gettime", "gettimeofday", "time", "getcpu"];
const ENTRY_SIZE: usize = 128;
const BUDGET: i64 = 128;

/// They have the page after the library's.
#[repr(C)]
struct Readings {
    budget: i64,
    monotonic: timespec,
    calendar: timespec,
    microseconds: i64,
}

/// The smallest shared library that the loaders of glibc, musl and Go accept.
#[repr(C)]
struct Library {
    header: Elf64_Ehdr,
    segments: [Elf64_Phdr; 2],
    dynamic: [[u64; 2]; 9],
    /// It has one bucket, whose chain has all the symbols.
    hash: [u32; 4 + NAMES.len()],
    symbols: [Elf64_Sym; 1 + NAMES.len()],
    /// The `Elf64_Verdef` and `Elf64_Verdaux` of LINUX_2.6, and each symbol's index for it. Go
    /// reads the list of versions without asking whether there is one.
    version: [u32; 7],
    symbol_versions: [u16; 1 + NAMES.len()],
    strings: [u8; 128],
    code: [u8; NAMES.len() * ENTRY_SIZE],
}

#[unsafe(naked)]
extern "C" fn code() {
    vdso_code!(ENTRY_SIZE, PAGE - offset_of!(Library, code))
}

impl Library {
    fn new() -> Self {
        const GLOBAL_FUNCTION: u8 = 0x12;
        // SAFETY: it is all numbers.
        let mut this: Self = unsafe { zeroed() };
        let header = &mut this.header;
        header.e_ident[..7].copy_from_slice(b"\x7fELF\x02\x01\x01");
        (header.e_type, header.e_machine, header.e_version) = (libc::ET_DYN, libc::EM_X86_64, 1);
        (header.e_ehsize, header.e_phoff) =
            (size_of::<Elf64_Ehdr>() as _, offset_of!(Self, segments) as _);
        (header.e_phentsize, header.e_phnum) = (size_of::<Elf64_Phdr>() as _, 2);
        let segment = |p_type, p_flags, start: usize, size: usize| {
            let (at, size) = (start as u64, size as u64);
            Elf64_Phdr {
                p_type,
                p_flags,
                p_offset: at,
                p_vaddr: at,
                p_paddr: at,
                p_filesz: size,
                p_memsz: size,
                p_align: 8,
            }
        };
        this.segments = [
            segment(libc::PT_LOAD, libc::PF_R | libc::PF_X, 0, size_of::<Self>()),
            segment(
                libc::PT_DYNAMIC,
                libc::PF_R,
                offset_of!(Self, dynamic),
                size_of_val(&this.dynamic),
            ),
        ];
        use object::elf::{DT_HASH, DT_NULL, DT_SONAME, DT_STRSZ, DT_STRTAB, DT_SYMENT, DT_SYMTAB};
        this.dynamic = [
            (DT_HASH, offset_of!(Self, hash)),
            (DT_STRTAB, offset_of!(Self, strings)),
            (DT_SYMTAB, offset_of!(Self, symbols)),
            (DT_STRSZ, this.strings.len()),
            (DT_SYMENT, size_of::<Elf64_Sym>()),
            (DT_SONAME, 1),
            (object::elf::DT_VERDEF, offset_of!(Self, version)),
            (object::elf::DT_VERSYM, offset_of!(Self, symbol_versions)),
            (DT_NULL, 0),
        ]
        .map(|(tag, value)| [tag.0 as u64, value as u64]);
        this.hash = [1, this.symbols.len() as u32, 1, 0, 2, 3, 4, 0];
        let mut strings = String::from("\0linux-vdso.so.1\0");
        let hash = object::elf::hash(b"LINUX_2.6");
        this.version = [1, 0x1_0002, hash, 20, 0, strings.len() as u32, 0];
        this.symbol_versions[1..].fill(2);
        strings += "LINUX_2.6\0";
        for (index, name) in NAMES.into_iter().enumerate() {
            this.symbols[1 + index] = Elf64_Sym {
                st_name: strings.len() as u32,
                st_info: GLOBAL_FUNCTION,
                st_other: 0,
                st_shndx: 1,
                st_value: (offset_of!(Self, code) + index * ENTRY_SIZE) as u64,
                st_size: ENTRY_SIZE as u64,
            };
            strings += &format!("__vdso_{name}\0");
        }
        this.strings[..strings.len()].copy_from_slice(strings.as_bytes());
        // SAFETY: the function is that long.
        this.code = unsafe { (code as *const () as *const [u8; _]).read() };
        this
    }
}

/// # Invariants
/// It points into the space of its image.
pub struct Vdso(*mut Readings);

impl Vdso {
    pub fn new(space: &Space) -> Result<Self> {
        let pages = space.find(2 * PAGE)?;
        space.add(pages.clone(), PROT_READ | PROT_WRITE)?;
        // SAFETY: the pages are new, and the library fits in one.
        outside(|| unsafe {
            (pages.start as *mut Library).write(Library::new());
            check(libc::mprotect(pages.start as _, PAGE, PROT_READ | PROT_EXEC))
        })?;
        Ok(Self((pages.start + PAGE) as _))
    }

    pub fn start(&self) -> usize {
        self.0.addr() - PAGE
    }

    #[inline]
    pub fn refresh(&self, host: &Host) {
        let [monotonic, calendar] =
            [host.monotonic(), host.calendar()].map(timespec::from_nanoseconds);
        let microseconds = calendar.tv_nsec / 1000;
        // SAFETY: the invariant.
        unsafe { self.0.write(Readings { budget: BUDGET, monotonic, calendar, microseconds }) };
    }

    /// How often the program has used the readings since `refresh`.
    #[inline]
    pub fn uses(&self) -> i64 {
        // SAFETY: the invariant.
        BUDGET - unsafe { (*self.0).budget }.clamp(0, BUDGET)
    }
}
