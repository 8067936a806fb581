//! How an entry of the table is defined.

use crate::sched::sys::Result;

/// Defines one function for each entry, and `part`, which finds them by number. An entry has the
/// name of its system call. An attribute says where that exists; the function exists everywhere.
macro_rules! system_calls {
    (|$process:ident| $(
        $(#[$only:meta])? fn $name:ident($($argument:ident: $type:ty),* $(,)?) { $($body:tt)* }
    )*) => {
        #[allow(unused_imports)]
        pub mod entries {
            pub use super::{$($name),*};
        }

        $(
            /// # Safety
            /// As for the system call.
            #[inline]
            #[allow(dead_code, unused_unsafe, unused_variables, clippy::too_many_arguments)]
            pub unsafe fn $name(
                $process: &$crate::sim::kernel::Process,
                $($argument: $type),*
            ) -> $crate::sched::sys::Result<usize> {
                // SAFETY: the caller's contract.
                super::define::as_word(|| unsafe { $($body)* })
            }
        )*

        /// # Safety
        /// As for the system call.
        pub(super) unsafe fn part(
            process: &$crate::sim::kernel::Process,
            number: syscalls::Sysno,
            arguments: [usize; 6],
        ) -> Option<$crate::sched::sys::Result<usize>> {
            Some(match number {
                $($(#[$only])? syscalls::Sysno::$name => {
                    let [$($argument,)* ..] = arguments;
                    // SAFETY: the caller's contract.
                    unsafe { $name(process, $(super::Word::from_word($argument)),*) }
                })*
                _ => return None,
            })
        }
    };
}

/// Calls an entry with arguments of any types that travel in the same registers.
macro_rules! system_call {
    ($process:expr, $name:ident($($argument:expr),*)) => {{
        #[allow(unused_imports)]
        use $crate::sim::front::table::{self, Word};
        table::$name($process, $(Word::from_word(Word::to_word($argument))),*)
    }};
}

/// What a register can hold.
pub trait Word {
    fn from_word(word: usize) -> Self;
    fn to_word(self) -> usize;
}

macro_rules! words {
    ($($(<$parameter:ident>)? [$type:ty])*) => {$(
        impl$(<$parameter>)? Word for $type {
            #[inline(always)]
            fn from_word(word: usize) -> Self {
                word as Self
            }

            #[inline(always)]
            fn to_word(self) -> usize {
                self as usize
            }
        }
    )*};
}
words!([i32] [u32] [i64] [u64] [isize] [usize] <T>[*const T] <T>[*mut T]);

impl Word for () {
    fn from_word(_: usize) {}

    fn to_word(self) -> usize {
        0
    }
}

#[inline(always)]
pub fn as_word<T: Word>(body: impl FnOnce() -> Result<T>) -> Result<usize> {
    body().map(T::to_word)
}
