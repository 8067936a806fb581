//! The library's only global state: pointers to what is current on this thread.

/// Without `XCO_MT` one thread per process uses the library, so a plain static serves.
#[cfg(not(feature = "XCO_MT"))]
macro_rules! thread_local_word {
    (static $name:ident; fn $address:ident;) => {
        static mut $name: usize = 0;

        fn $address() -> *mut usize {
            &raw mut $name
        }
    };
}

/// Defines a per-thread pointer `$name`, at first null, and `$link()` to reach it.
macro_rules! thread_link {
    ($(#[$attribute:meta])* static $name:ident; $visibility:vis fn $link:ident() -> $type:ty;) => {
        thread_local_word! { $(#[$attribute])* static $name; fn thread_link_address; }

        #[inline(always)]
        $visibility fn $link() -> $crate::ptr::Ptr<$crate::ptr::Link<$type>> {
            // SAFETY: the word lives as long as the thread, and zero is an empty link.
            unsafe { $crate::ptr::Ptr::from_raw(thread_link_address().cast()) }
        }
    };
}
