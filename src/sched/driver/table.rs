//! An array with an entry for each descriptor number, which grows as needed.

use core::cell::{Ref, RefCell};
use core::ffi::c_int;

use crate::sched::sys::{Errno, Result};

/// No entry may be borrowed across a callback, since that may grow the table.
#[derive(Default)]
pub(crate) struct Table<T>(RefCell<Vec<T>>);

impl<T: Default> Table<T> {
    #[inline]
    pub(crate) fn get(&self, fd: c_int) -> Option<Ref<'_, T>> {
        Ref::filter_map(self.0.borrow(), |entries| entries.get(fd as usize)).ok()
    }

    /// The caller has seen that `fd` is open, which bounds the table.
    #[inline]
    pub(crate) fn get_or_add(&self, fd: c_int) -> Result<Ref<'_, T>> {
        if fd as usize >= self.len() {
            self.grow(usize::try_from(fd).map_err(|_| Errno::BADF)? + 1)?;
        }
        Ok(Ref::map(self.0.borrow(), |entries| &entries[fd as usize]))
    }

    #[cold]
    fn grow(&self, length: usize) -> Result<()> {
        let mut entries = self.0.borrow_mut();
        let missing = length - entries.len();
        entries.try_reserve(missing)?;
        entries.resize_with(length, T::default);
        Ok(())
    }

    pub(crate) fn len(&self) -> usize {
        self.0.borrow().len()
    }
}
