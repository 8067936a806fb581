//! The types through which the library reaches what C owns.

use core::cell::Cell;
use core::mem::{MaybeUninit, transmute_copy};
use core::ops::Deref;
use core::ptr::NonNull;

/// C's `size_t`. A bare `usize` stands for `uintptr_t`.
pub type Size = usize;

/// A non-null pointer to an object that its owner keeps alive and in place.
///
/// # Invariants
/// - The object is live and initialised whenever the pointer is dereferenced. That is the contract
///   of the exported function that received it, and of the list that holds it.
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

    /// Overwrites the object without dropping it.
    ///
    /// # Safety
    /// Nothing borrows the object, and no list leads to it.
    pub(crate) unsafe fn write(self, value: T) {
        // SAFETY: the caller's contract.
        unsafe { self.0.write(value) }
    }

    /// # Safety
    /// A `U` starts at this address.
    pub(crate) const unsafe fn cast<U>(self) -> Ptr<U> {
        Ptr(self.0.cast())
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

/// The right to write a `T` once, to memory that may be uninitialised: where a caller wants a
/// result, or an object that it asks to have initialised.
///
/// # Invariants
/// The memory is writable and nothing borrows it. Once written, it meets the invariants of `Ptr`.
#[repr(transparent)]
pub struct Out<T>(NonNull<T>);

impl<T> Out<T> {
    /// # Safety
    /// `raw` is not null, and the invariants of the type hold for the result.
    pub(crate) const unsafe fn from_raw(raw: *mut T) -> Self {
        // SAFETY: the caller's contract.
        Self(unsafe { NonNull::new_unchecked(raw) })
    }

    /// Where the object will be, for one that points into itself.
    ///
    /// # Safety
    /// What the result points to is not read before it has been written.
    pub(crate) const unsafe fn address(&self) -> Ptr<T> {
        Ptr(self.0)
    }

    #[inline(always)]
    pub(crate) fn write(self, value: T) -> Ptr<T> {
        // SAFETY: the invariants of the type.
        unsafe { self.0.write(value) };
        Ptr(self.0)
    }
}

/// A `Cell` may be written at any time.
impl<T> From<Ptr<Cell<T>>> for Out<T> {
    fn from(cell: Ptr<Cell<T>>) -> Self {
        Self(cell.0.cast())
    }
}

/// Stores a result where the caller asked for it, if it did.
pub(crate) fn store<T>(out: Option<Out<T>>, value: T) {
    if let Some(out) = out {
        out.write(value);
    }
}

/// A value of the C enum `E` that C has supplied. C allows any integer there, which in a Rust enum
/// would be undefined behaviour. So this can be compared with an `E`, but is never read as one.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct FromC<E: Copy>(MaybeUninit<E>);

impl<E: Copy> FromC<E> {
    pub(crate) const fn new(value: E) -> Self {
        Self(MaybeUninit::new(value))
    }

    pub(crate) fn number(self) -> usize {
        const { assert!(size_of::<E>() == 1 || size_of::<E>() == 4) };
        // SAFETY: it holds an integer of that size. Bare-metal ARM has enums of one byte.
        unsafe {
            match size_of::<E>() {
                1 => transmute_copy::<_, u8>(&self.0).into(),
                _ => transmute_copy::<_, u32>(&self.0) as usize,
            }
        }
    }
}

impl<E: Copy> PartialEq<E> for FromC<E> {
    fn eq(&self, other: &E) -> bool {
        self.number() == Self::new(*other).number()
    }
}

/// `field!(pointer, a.b)` is a `Ptr` to that field of the object behind a `Ptr`. It borrows
/// nothing, so `container_of!` may lead back to the whole object.
macro_rules! field {
    ($pointer:expr, $($name:ident).+) => {{
        let object = $crate::ptr::Ptr::as_raw($pointer);
        // SAFETY: the field lives as long as the object, and only its address is taken.
        #[allow(unused_unsafe)]
        unsafe { $crate::ptr::Ptr::from_raw(&raw mut (*object).$($name).+) }
    }};
}

/// The inverse of `field!`. Unsafe: the pointer must be to that field of such an object.
macro_rules! container_of {
    ($pointer:expr, $type:ty, $($name:ident).+) => {
        $crate::ptr::Ptr::from_raw(
            $pointer.as_raw().byte_sub(core::mem::offset_of!($type, $($name).+)).cast::<$type>(),
        )
    };
}

/// `callback!(Type, a.b, handler)` is the callback for a waiter that lies in that field of a `Type`.
/// It calls `handler` with a pointer to the whole object, and the payload. The result is an unsafe
/// function: whoever stores it promises to call it with such a field only.
macro_rules! callback {
    ($type:ty, $($name:ident).+, $handler:expr) => {{
        /// # Safety
        /// `field` is that field of a live struct of that type.
        unsafe extern "C" fn call<Field>(field: $crate::ptr::Ptr<Field>, value: usize) {
            // SAFETY: the caller's contract.
            $handler(unsafe { container_of!(field, $type, $($name).+) }, value)
        }
        call
    }};
}
