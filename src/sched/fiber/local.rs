//! Fiber-local values. They are a list with the newest first, which is the order in which they are
//! destroyed. Most fibers have few, so only a list that grows long gets an index.

use core::cell::{Cell, RefCell};
use core::ffi::c_void;

use crate::ptr::{Link, Ptr};
use crate::sched::sys::{Result, allocate, free};
use crate::sched::util::AddressMap;
use crate::wait::{Chain, chained};

/// A list with more entries than this has an index.
const FEW: usize = 8;

/// A value that is not null, and the function that may be called with it.
#[derive(Clone, Copy)]
pub(crate) struct Value {
    pointer: *mut c_void,
    destroy: Option<unsafe extern "C" fn(*mut c_void)>,
}

impl Value {
    /// `None` for a null pointer.
    ///
    /// # Safety
    /// `destroy` may be called with `pointer` when the fiber that holds the value ends.
    pub(crate) unsafe fn new(
        pointer: *mut c_void,
        destroy: Option<unsafe extern "C" fn(*mut c_void)>,
    ) -> Option<Self> {
        (!pointer.is_null()).then_some(Self { pointer, destroy })
    }

    pub(crate) fn pointer(self) -> *mut c_void {
        self.pointer
    }

    pub(super) fn destroy(self) {
        // SAFETY: the contract of `new`.
        self.destroy.inspect(|destroy| unsafe { destroy(self.pointer) });
    }
}

struct Entry {
    key: *const c_void,
    value: Cell<Value>,
    next: Link<Entry>,
    prev: Link<Entry>,
}

chained!(Entry);

type Index = RefCell<AddressMap<Ptr<Entry>>>;

#[derive(Default)]
pub(crate) struct Locals {
    newest: Link<Entry>,
    /// It has every entry, and is freed with the last.
    index: Link<Index>,
}

impl Locals {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.newest.get().is_none()
    }

    fn entries(&self) -> impl Iterator<Item = Ptr<Entry>> {
        core::iter::successors(self.newest.get(), |entry| entry.next.get())
    }

    /// Nothing needs the end of the list, so a fiber spends no room on it.
    fn join(&self, newer: Option<Ptr<Entry>>, older: Option<Ptr<Entry>>) {
        Chain { head: &self.newest, tail: &Cell::new(None) }.join(newer, older);
    }

    #[inline]
    fn find(&self, key: *const c_void) -> Option<Ptr<Entry>> {
        #[cold]
        fn look_up(index: Ptr<Index>, key: *const c_void) -> Option<Ptr<Entry>> {
            index.borrow().get(&key.addr()).copied()
        }
        match self.index.get() {
            None => self.entries().find(|entry| entry.key == key),
            Some(index) => look_up(index, key),
        }
    }

    pub(crate) fn get(&self, key: *const c_void) -> Option<Value> {
        self.find(key).map(|entry| entry.value.get())
    }

    pub(crate) fn set(&self, key: *const c_void, value: Option<Value>) -> Result<()> {
        match (self.find(key), value) {
            (Some(entry), Some(value)) => entry.value.set(value),
            (Some(entry), None) => _ = self.remove(entry),
            (None, Some(value)) => self.add(key, value)?,
            (None, None) => {}
        }
        Ok(())
    }

    fn add(&self, key: *const c_void, value: Value) -> Result<()> {
        if self.index.get().is_none() && self.entries().count() == FEW {
            self.make_index()?;
        }
        self.index.get().map_or(Ok(()), |index| index.borrow_mut().try_reserve(1))?;
        let (value, next, prev) = (Cell::new(value), Cell::new(None), Cell::new(None));
        let entry = allocate()?.write(Entry { key, value, next, prev });
        self.join(Some(entry), self.newest.get());
        self.join(None, Some(entry));
        self.index.get().inspect(|index| _ = index.borrow_mut().insert(key.addr(), entry));
        Ok(())
    }

    #[cold]
    fn make_index(&self) -> Result<()> {
        let mut map = AddressMap::default();
        map.try_reserve(FEW + 1)?;
        self.entries().for_each(|entry| _ = map.insert(entry.key.addr(), entry));
        self.index.set(Some(allocate()?.write(RefCell::new(map))));
        Ok(())
    }

    fn remove(&self, entry: Ptr<Entry>) -> Value {
        let value = entry.value.get();
        self.join(entry.prev.get(), entry.next.get());
        if let Some(index) = self.index.get() {
            index.borrow_mut().remove(&entry.key.addr());
            if self.is_empty() {
                self.index.set(None);
                // SAFETY: only that field led to it.
                unsafe { free(index) };
            }
        }
        // SAFETY: only the list and the index led to it.
        unsafe { free(entry) };
        value
    }

    pub(super) fn take_newest(&self) -> Option<Value> {
        self.newest.get().map(|entry| self.remove(entry))
    }
}
