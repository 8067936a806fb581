//! Macros that declare a thread-local pointer, such as the one to the current coroutine.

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

/// Defines a zeroed thread-local word `$name`, and `$address()` to find the caller's copy.
///
/// Stable Rust cannot export a thread-local to C, so this places a static where the linker expects
/// one, and the port reaches it in assembly. Rust must never use the static's own address.
/// `#[used]` keeps LLVM from merging two of them into one symbol with offsets.
#[cfg(feature = "XCO_MT")]
macro_rules! thread_local_word {
    ($(#[$attribute:meta])* static $name:ident; fn $address:ident;) => {
        $(#[$attribute])*
        #[cfg(not(target_vendor = "apple"))]
        #[used]
        #[cfg_attr(not(windows), unsafe(link_section = ".tbss"))]
        #[cfg_attr(windows, unsafe(link_section = ".tls$"))]
        static mut $name: usize = 0;

        $(#[$attribute])*
        #[cfg(target_vendor = "apple")]
        #[used]
        #[unsafe(link_section = "__DATA,__thread_vars,thread_local_variables")]
        static mut $name: $crate::local::Descriptor = {
            #[used]
            #[unsafe(link_section = "__DATA,__thread_data,thread_local_regular")]
            static mut INITIAL: usize = 0;
            $crate::local::Descriptor::new(&raw const INITIAL)
        };

        #[inline(always)]
        fn $address() -> *mut usize {
            let address;
            // SAFETY: `$name` is a thread-local to the linker. No port's assembly is `pure`,
            // because a coroutine may come back from a switch on another thread.
            unsafe { thread_local_address!($name, address) };
            address
        }
    };
}

/// What the symbol of a thread-local names in Mach-O. The loader fills it in.
#[cfg(all(feature = "XCO_MT", target_vendor = "apple"))]
#[repr(C)]
pub(crate) struct Descriptor {
    find: unsafe extern "C" fn(),
    key: usize,
    initial: *const usize,
}

#[cfg(all(feature = "XCO_MT", target_vendor = "apple"))]
impl Descriptor {
    pub(crate) const fn new(initial: *const usize) -> Self {
        unsafe extern "C" {
            fn _tlv_bootstrap();
        }
        Self { find: _tlv_bootstrap, key: 0, initial }
    }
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
