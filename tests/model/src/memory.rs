//! Each object has a page to itself. It starts full of junk, and faults once it is freed.

use std::cell::Cell;
use std::ptr::null_mut;
use std::rc::Rc;

/// A multiple of every page size in use.
const SLOT: usize = 64 * 1024;
const SLOTS: usize = 1024;

pub struct Arena {
    base: *mut u8,
    used: usize,
}

impl Arena {
    pub fn new() -> Self {
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON;
        let base = unsafe { libc::mmap(null_mut(), SLOTS * SLOT, protection, flags, -1, 0) };
        assert_ne!(base, libc::MAP_FAILED);
        // Touching one object must not commit a huge page.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::madvise(base, SLOTS * SLOT, libc::MADV_NOHUGEPAGE)
        };
        Self { base: base.cast(), used: 0 }
    }

    pub fn allocate<T>(&mut self) -> (*mut T, Rc<Storage>) {
        assert!(self.used < SLOTS);
        let address = self.base.wrapping_add(self.used * SLOT);
        self.used += 1;
        unsafe { address.write_bytes(0xa5, size_of::<T>()) };
        (address.cast(), Rc::new(Storage { address, pins: Cell::new(0), freed: Cell::new(false) }))
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        unsafe { libc::munmap(self.base.cast(), SLOTS * SLOT) };
    }
}

pub unsafe fn free(address: *mut u8) {
    assert_eq!(unsafe { libc::mprotect(address.cast(), SLOT, libc::PROT_NONE) }, 0);
}

/// What the model knows of an object's memory.
pub struct Storage {
    pub address: *mut u8,
    pub freed: Cell<bool>,
    pins: Cell<usize>,
}

/// A reason why the rules forbid freeing an object. Whatever has no pin is fair game.
pub struct Pin(Rc<Storage>);

impl Storage {
    pub fn pin(self: &Rc<Self>) -> Pin {
        assert!(!self.freed.get(), "the model uses an object that it has freed");
        self.pins.set(self.pins.get() + 1);
        Pin(self.clone())
    }

    pub fn is_pinned(&self) -> bool {
        self.pins.get() > 0
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        self.0.pins.set(self.0.pins.get() - 1);
    }
}

/// `field!(pointer->a.b)` is the address of that field.
macro_rules! field {
    ($pointer:ident->$($name:ident).+) => {
        unsafe { &raw mut (*$pointer).$($name).+ }
    };
}
pub(crate) use field;
