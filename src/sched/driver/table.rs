//! An array with an entry for each descriptor number, which grows as needed.

use core::cell::{Ref, RefCell};
use core::ffi::c_int;

use crate::sched::seam::table_index as index;
use crate::sched::sys::{Errno, Result};

/// No entry may be borrowed across a callback, since that may grow the table.
#[derive(Default)]
pub(crate) struct Table<T>(RefCell<Vec<T>>);

impl<T: Default> Table<T> {
    #[inline]
    pub(crate) fn get(&self, fd: c_int) -> Option<Ref<'_, T>> {
        Ref::filter_map(self.0.borrow(), |entries| entries.get(index(fd) as usize)).ok()
    }

    /// The caller has seen that `fd` is open, which bounds the table.
    #[inline]
    pub(crate) fn get_or_add(&self, fd: c_int) -> Result<Ref<'_, T>> {
        let at = index(fd);
        if at as usize >= self.len() {
            self.grow(usize::try_from(at).map_err(|_| Errno::BADF)? + 1)?;
        }
        Ok(Ref::map(self.0.borrow(), |entries| &entries[at as usize]))
    }

    #[cold]
    fn grow(&self, length: usize) -> Result<()> {
        let mut entries = self.0.borrow_mut();
        let missing = length - entries.len();
        entries.try_reserve(missing)?;
        entries.resize_with(length, T::default);
        Ok(())
    }

    /// The descriptors that have an entry.
    pub(crate) fn numbers(&self) -> impl Iterator<Item = c_int> + use<T> {
        (0..self.len() as c_int).map(index)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.borrow().len()
    }
}
