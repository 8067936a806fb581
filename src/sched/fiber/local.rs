//! Fiber-local values. A fiber has few, so they are a list, with the newest first.

use core::cell::Cell;
use core::ffi::c_void;

use crate::ptr::{Link, Ptr};
use crate::sched::sys::{Result, allocate, free};
use crate::sched::util::List;
use crate::wait::chained;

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

#[derive(Default)]
pub(crate) struct Locals(List<Entry>);

impl Locals {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn find(&self, key: *const c_void) -> Option<Ptr<Entry>> {
        self.0.iter().find(|entry| entry.key == key)
    }

    pub(crate) fn get(&self, key: *const c_void) -> Option<Value> {
        self.find(key).map(|entry| entry.value.get())
    }

    pub(crate) fn set(&self, key: *const c_void, value: Option<Value>) -> Result<()> {
        match (self.find(key), value) {
            (Some(entry), Some(value)) => entry.value.set(value),
            (Some(entry), None) => _ = self.remove(entry),
            (None, Some(value)) => {
                let (value, next, prev) = (Cell::new(value), Cell::new(None), Cell::new(None));
                self.0.push_front(allocate()?.write(Entry { key, value, next, prev }));
            }
            (None, None) => {}
        }
        Ok(())
    }

    fn remove(&self, entry: Ptr<Entry>) -> Value {
        let value = entry.value.get();
        self.0.remove(entry);
        // SAFETY: only the list led to it.
        unsafe { free(entry) };
        value
    }

    pub(super) fn take_newest(&self) -> Option<Value> {
        self.0.first().map(|entry| self.remove(entry))
    }
}
