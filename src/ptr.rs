//! The pointer through which the library reaches every object that C owns.

use core::cell::Cell;
use core::ops::Deref;
use core::ptr::NonNull;

/// C's `size_t`. A bare `usize` stands for `uintptr_t`.
pub type Size = usize;

/// C's `ssize_t`.
#[cfg(feature = "sched")]
pub type SignedSize = isize;

/// A non-null pointer to an object that its owner keeps alive and in place.
///
/// # Invariants
/// - The object is live whenever the pointer is dereferenced. That is the contract of the exported
///   function that received it, and of the list that holds it.
/// - Whatever changes while the object is shared is a `Cell`, so no `&mut` is ever needed.
/// - A borrow ends before any callback or switch, since either may free the object. Hence a
///   function that can reach one takes a `Ptr`, never a reference: those are the `impl Ptr<T>`
///   blocks. Methods on `&T` call no foreign code.
#[repr(transparent)]
pub struct Ptr<T>(NonNull<T>);

/// A nullable, mutable pointer field.
pub type Link<T> = Cell<Option<Ptr<T>>>;

impl<T> Ptr<T> {
    /// # Safety
    /// `raw` is not null, and the invariants of the type hold for the result.
    pub(crate) const unsafe fn from_raw(raw: *mut T) -> Self {
        // SAFETY: the caller's contract.
        Self(unsafe { NonNull::new_unchecked(raw) })
    }

    pub(crate) const fn as_raw(self) -> *mut T {
        self.0.as_ptr()
    }

    /// Overwrites the object, which may be uninitialised.
    pub(crate) fn write(self, value: T) {
        // SAFETY: the storage is live and nothing borrows it.
        unsafe { self.0.write(value) }
    }

    /// # Safety
    /// A `U` starts at this address.
    pub(crate) const unsafe fn cast<U>(self) -> Ptr<U> {
        Ptr(self.0.cast())
    }

    /// The work behind `field!`.
    pub(crate) fn project<U>(self, field: impl FnOnce(*mut T) -> *mut U) -> Ptr<U> {
        // SAFETY: a field of a live object is live.
        unsafe { Ptr::from_raw(field(self.as_raw())) }
    }
}

impl<T> Deref for Ptr<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the invariants of the type.
        unsafe { self.0.as_ref() }
    }
}

impl<T> Clone for Ptr<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Ptr<T> {}

impl<T> PartialEq for Ptr<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

/// Stores a result where the caller asked for it, if it did.
pub(crate) fn store<T>(out: Option<Ptr<T>>, value: T) {
    if let Some(out) = out {
        out.write(value);
    }
}

/// `field!(pointer, a.b)` is a `Ptr` to that field. It borrows nothing, so the object may be
/// uninitialised, and `container_of!` may lead back to it.
macro_rules! field {
    ($pointer:expr, $($name:ident).+) => {
        // SAFETY: the field lies inside the object, and only its address is taken.
        $pointer.project(|object| unsafe { &raw mut (*object).$($name).+ })
    };
}

/// The inverse of `field!`. Unsafe: the pointer must be to that field of such an object.
macro_rules! container_of {
    ($pointer:expr, $type:ty, $($name:ident).+) => {
        $crate::ptr::Ptr::from_raw(
            $pointer.as_raw().byte_sub(core::mem::offset_of!($type, $($name).+)).cast::<$type>(),
        )
    };
}
