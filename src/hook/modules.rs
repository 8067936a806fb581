//! What the loader knows of the program and of each shared library, which are all called modules.
//!
//! Nothing here allocates, since an allocator may call the hooks while it starts.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ops::Range;
use core::slice;

use libc::{Elf64_Phdr, Elf64_Rela, Elf64_Sym, dl_phdr_info};

// The tags of the dynamic section.
const DT_PLTRELSZ: u64 = 2;
const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_JMPREL: u64 = 23;
const DT_FLAGS: u64 = 30;
const DT_GNU_HASH: u64 = 0x6fff_fef5;
const DT_VERSYM: u64 = 0x6fff_fff0;

const DF_STATIC_TLS: u64 = 0x10;
const STT_FUNC: u8 = 2;
const STT_TLS: u8 = 6;
/// In a symbol's version: it is not the default one.
const HIDDEN: u16 = 0x8000;

/// # Invariants
/// The module is loaded.
#[derive(Clone, Copy)]
pub(crate) struct Module {
    base: usize,
    name: *const c_char,
    headers: *const [Elf64_Phdr],
    /// What `__tls_get_addr` calls it, or 0 if it has no thread-local variables.
    pub(super) tls_id: usize,
    /// The thread-local variables of the thread that found the module, or null.
    tls_block: *mut c_void,
}

/// Shows `visit` the modules in the loader's order, until it gives a result.
pub(crate) fn find_map<R>(mut visit: impl FnMut(Module) -> Option<R>) -> Option<R> {
    type Visit<'a> = &'a mut dyn FnMut(Module) -> bool;
    unsafe extern "C" fn call(info: *mut dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: libc passes a valid record, and the address of the closure.
        let (info, visit) = unsafe { (&*info, &mut *visit.cast::<Visit>()) };
        let headers = core::ptr::slice_from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
        let (base, name, tls_id) = (info.dlpi_addr as usize, info.dlpi_name, info.dlpi_tls_modid);
        visit(Module { base, name, headers, tls_id, tls_block: info.dlpi_tls_data }).into()
    }
    let mut result = None;
    let mut visit: Visit = &mut |module| {
        result = visit(module);
        result.is_some()
    };
    // SAFETY: `call` takes that argument.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
    result
}

pub(crate) fn for_each(mut visit: impl FnMut(Module)) {
    find_map(|module| {
        visit(module);
        None::<()>
    });
}

/// # Safety
/// What lies at the address stays loaded while the result is used.
pub(super) unsafe fn at(address: usize) -> Option<Module> {
    find_map(|module| module.contains(address).then_some(module))
}

impl Module {
    /// It is empty for the program.
    pub(super) fn name(&self) -> &CStr {
        // SAFETY: the invariant.
        unsafe { CStr::from_ptr(self.name) }
    }

    pub(crate) fn is_program(&self) -> bool {
        self.name().is_empty()
    }

    pub(crate) fn is_libc(&self) -> bool {
        self.function(c"gnu_get_libc_version").is_some()
    }

    pub(super) fn is_ours(&self) -> bool {
        self.contains(Self::is_ours as *const () as usize)
    }

    pub(crate) fn segments(&self, kind: u32) -> impl Iterator<Item = &Elf64_Phdr> {
        // SAFETY: the invariant.
        unsafe { &*self.headers }.iter().filter(move |header| header.p_type == kind)
    }

    pub(super) fn address_of(&self, offset: u64) -> usize {
        self.base.wrapping_add(offset as usize)
    }

    pub(crate) fn extent_of(&self, segment: &Elf64_Phdr) -> Range<usize> {
        self.address_of(segment.p_vaddr)..self.address_of(segment.p_vaddr + segment.p_memsz)
    }

    pub(crate) fn contains(&self, address: usize) -> bool {
        self.segments(libc::PT_LOAD).any(|segment| self.extent_of(segment).contains(&address))
    }

    fn entry(&self, tag: u64) -> Option<u64> {
        let section = self.extent_of(self.segments(libc::PT_DYNAMIC).next()?);
        // SAFETY: the invariant. An entry is a tag and a value.
        let entries = unsafe { slice::from_raw_parts(section.start as _, section.len() / 16) };
        let mut entries = entries.iter().take_while(|entry: &&[u64; 2]| entry[0] != 0);
        entries.find(|entry| entry[0] == tag).map(|entry| entry[1])
    }

    /// The loader turns these offsets into addresses, unless the section is read-only.
    fn table<T>(&self, tag: u64) -> Option<*const T> {
        let value = self.entry(tag)?;
        Some(if self.contains(value as usize) { value as usize } else { self.address_of(value) }
            as _)
    }

    fn symbol(&self, index: usize) -> Option<(&CStr, &Elf64_Sym)> {
        let (symbols, names) = (self.table::<Elf64_Sym>(DT_SYMTAB)?, self.table(DT_STRTAB)?);
        // SAFETY: each caller has the index from the module's own tables.
        unsafe {
            let symbol = &*symbols.add(index);
            Some((CStr::from_ptr(<*const c_char>::add(names, symbol.st_name as usize)), symbol))
        }
    }

    /// The indexes of the exported symbols that may have this name, or of them all.
    fn candidates(&self, name: Option<&CStr>) -> Range<usize> {
        // SAFETY: this is the layout of the two kinds of hash table.
        unsafe {
            let Some(table) = self.table::<u32>(DT_GNU_HASH) else {
                return 0..self.table::<u32>(DT_HASH).map_or(0, |table| *table.add(1) as usize);
            };
            let [count, first, filter_words] =
                table.cast::<[u32; 3]>().read().map(|it| it as usize);
            let buckets = slice::from_raw_parts(table.add(4 + 2 * filter_words), count);
            let step = |hash: u32, &byte: &u8| hash.wrapping_mul(33).wrapping_add(byte.into());
            let start = match name.map(|name| name.to_bytes().iter().fold(5381, step)) {
                Some(hash) => buckets.get(hash as usize % count.max(1)),
                None => buckets.iter().max(),
            };
            let Some(start) = start.map(|&it| it as usize).filter(|&it| it >= first.max(1)) else {
                return 0..0;
            };
            // The low bit of a symbol's hash says that it is the last of its bucket.
            let is_last = |index: &usize| *buckets.as_ptr_range().end.add(index - first) & 1 != 0;
            let end = (start..usize::MAX).find(is_last).unwrap_or(start) + 1;
            if name.is_some() { start..end } else { first..end }
        }
    }

    /// The address of the default version of a function that the module exports.
    pub(crate) fn function(&self, name: &CStr) -> Option<usize> {
        let versions = self.table::<u16>(DT_VERSYM);
        self.candidates(Some(name)).find_map(|index| {
            let (_, symbol) = self.symbol(index).filter(|(found, _)| *found == name)?;
            // SAFETY: the table has an entry for each symbol.
            let is_default = versions.is_none_or(|all| unsafe { *all.add(index) } & HIDDEN == 0);
            (is_default && symbol.st_shndx != 0 && symbol.st_info & 0xf == STT_FUNC)
                .then(|| self.address_of(symbol.st_value))
        })
    }

    /// The aligned words of the thread-local variables of the thread that found the module.
    pub(super) fn thread_local_words(&self) -> Option<*mut [usize]> {
        let count = self.segments(libc::PT_TLS).next()?.p_memsz as usize / size_of::<usize>();
        let start = self.tls_block.cast::<usize>();
        (!start.is_null() && start.is_aligned())
            .then(|| core::ptr::slice_from_raw_parts_mut(start, count))
    }

    pub(super) fn exports_thread_local(&self) -> bool {
        let mut symbols = self.candidates(None).filter_map(|index| self.symbol(index));
        symbols.any(|(_, symbol)| symbol.st_shndx != 0 && symbol.st_info & 0xf == STT_TLS)
    }

    /// Whether it reaches some thread-local variable at a fixed distance from the thread's base.
    pub(super) fn has_static_tls(&self) -> bool {
        self.entry(DT_FLAGS).is_some_and(|flags| flags & DF_STATIC_TLS != 0)
    }

    pub(super) fn relocations(&self) -> impl Iterator<Item = &Elf64_Rela> {
        [(DT_RELA, DT_RELASZ), (DT_JMPREL, DT_PLTRELSZ)].into_iter().flat_map(|(start, size)| {
            let count = self.entry(size).unwrap_or(0) as usize / size_of::<Elf64_Rela>();
            // SAFETY: the invariant.
            self.table(start).map_or(&[][..], |it| unsafe { slice::from_raw_parts(it, count) })
        })
    }

    /// The name of the function or variable of another module that a relocation refers to.
    pub(super) fn import_of(&self, relocation: &Elf64_Rela) -> Option<&CStr> {
        let (name, symbol) = self.symbol((relocation.r_info >> 32) as usize)?;
        (symbol.st_shndx == 0 && !name.is_empty()).then_some(name)
    }
}
