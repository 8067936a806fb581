//! What the tested sources import from the rest of the library. The pointer and the list are the
//! library's own. The lock is loom's.

#[macro_use]
#[path = "../../../src/core/ptr.rs"]
#[allow(dead_code, unused_macros)]
mod own_ptr;

#[path = "../../../src/core/wait/chain.rs"]
pub(crate) mod wait;

#[path = "../../../src/sched/util/list.rs"]
#[allow(dead_code)]
mod list;

/// This is both `crate::ptr` and `core::ptr`.
pub(crate) mod ptr {
    pub(crate) use std::ptr::*;

    pub(crate) use super::own_ptr::{Link, Ptr};
}

pub(crate) mod tools {
    pub(crate) fn acquire<T>(_: *const T) {}
    pub(crate) fn release<T>(_: *const T) {}
}

pub(crate) mod sched {
    pub(crate) mod util {
        pub(crate) use crate::library::list::List;

        pub(crate) struct Apart<T>(pub(crate) T);

        pub(crate) type Callback<T> = unsafe extern "C" fn(crate::ptr::Ptr<T>, usize);
    }

    pub(crate) mod sys {
        pub(crate) use loom::sync::MutexGuard as SpinGuard;

        #[derive(Clone, Copy, Debug, PartialEq)]
        #[allow(clippy::upper_case_acronyms)] // the library's spelling
        pub(crate) enum Errno {
            AGAIN,
            PIPE,
            TIMEDOUT,
        }

        pub(crate) mod thread {
            pub(crate) fn is_alone() -> bool {
                false
            }
        }

        pub(crate) type Result<T> = std::result::Result<T, Errno>;

        pub(crate) use SpinLock as Lock;

        pub(crate) struct SpinLock<T>(loom::sync::Mutex<T>);

        impl<T> SpinLock<T> {
            pub(crate) fn new(value: T) -> Self {
                Self(loom::sync::Mutex::new(value))
            }

            pub(crate) fn lock(&self) -> SpinGuard<'_, T> {
                self.0.lock().unwrap()
            }
        }
    }
}
