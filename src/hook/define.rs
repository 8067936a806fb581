//! The macro that defines libc's names, and finding the functions that they hide.

use core::ffi::{CStr, c_void};
use core::mem::MaybeUninit;
use core::ptr::null_mut;

/// Defines libc functions. For each entry it makes the exported function `NAME`, and `real::NAME`,
/// which calls libc's. The braces say what the exported function does:
///
/// | Body | Meaning |
/// |---|---|
/// | `{ on_fiber \|call\| RESULT }` | In a fiber that may wait, `RESULT`; elsewhere libc's |
/// | `{ always VALUE }` | `VALUE`, wherever it is called |
/// | `{}` | libc's function |
/// | `{ forward VALUE }` | As `always`, but never diverted: for another spelling of a hook |
///
/// Stable Rust cannot define a variadic function, so `open` and `fcntl` have their optional
/// argument as a fixed one. On Linux for x86-64, AArch64 and RISC-V, an integer or a pointer is
/// passed in the same register either way. If the caller passed none, we read a register that means
/// nothing and hand it to libc, which ignores it.
///
/// platform/packaging/build.sh finds the names to export by their sections.
macro_rules! hooks {
    ($(
        $(#[$attribute:meta])*
        fn $name:ident($($argument:ident: $type:ty),* $(,)?) -> $result:ty { $($body:tt)* }
    )*) => {
        real_functions! { $(fn $name($($argument: $type),*) -> $result;)* }
        $(
            $(#[$attribute])*
            #[unsafe(no_mangle)]
            #[unsafe(link_section = concat!(".text.hook.", stringify!($name)))]
            pub(crate) unsafe extern "C" fn $name($($argument: $type),*) -> $result {
                // SAFETY: the caller keeps the contract of the libc function with this name.
                #[allow(unused_unsafe)]
                unsafe { hook_body!($name($($argument: $type),*) -> $result { $($body)* }) }
            }
        )*
    };
}

macro_rules! hook_body {
    ($name:ident $arguments:tt -> $result:ty { forward $value:expr }) => {
        $value
    };
    // Every other kind of body comes here, so this is where a call can be diverted.
    ($name:ident($($argument:ident: $type:ty),*) -> $result:ty { always $value:expr }) => {{
        #[cfg(feature = "sim")]
        if $crate::sim::seam::is_active() {
            return $crate::sim::posix::$name($($argument),*);
        }
        $value
    }};
    ($name:ident($($argument:ident: $type:ty),*) -> $result:ty {}) => {
        hook_body!($name($($argument: $type),*) -> $result { always real::$name($($argument),*) })
    };
    (
        $name:ident($($argument:ident: $type:ty),*) -> $result:ty
        { on_fiber |$call:ident| $value:expr }
    ) => {
        hook_body!($name($($argument: $type),*) -> $result { always {
            // It is a function of its own so that the path outside a fiber needs no stack frame.
            #[inline(never)]
            unsafe extern "C" fn on_fiber($($argument: $type),*) -> $result {
                // SAFETY: as in the exported function.
                unsafe {
                    match $crate::hook::call::Call::begin(stringify!($name)) {
                        Some(call) => call.run(|$call| $value),
                        None => real::$name($($argument),*),
                    }
                }
            }
            if $crate::hook::scheduler::Caller::current().is_none() {
                real::$name($($argument),*)
            } else {
                on_fiber($($argument),*)
            }
        }})
    };
}

/// Defines the module `real`, whose functions call libc's whatever the hooks do.
///
/// Each calls through a pointer. The pointers are set when the library is loaded, since `dlsym` is
/// not safe in a signal handler. A call that comes earlier, from another library's constructor,
/// sets its own.
macro_rules! real_functions {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        #[allow(dead_code, clippy::unused_unit, clippy::too_many_arguments)]
        pub(crate) mod real {
            #[allow(unused_imports)]
            use super::*;

            pub(crate) mod pointers {$(
                pub(crate) mod $name {
                    use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

                    #[allow(unused_imports)]
                    use super::super::super::*;

                    pub(crate) static ADDRESS: AtomicPtr<()> = AtomicPtr::new(first as *mut ());

                    /// False if no other library has the function.
                    pub(crate) fn find() -> bool {
                        let name = concat!("__interceptor_", stringify!($name), "\0");
                        let found = $crate::hook::define::find_next(name);
                        if !found.is_null() {
                            ADDRESS.store(found.cast(), Relaxed);
                        }
                        !found.is_null()
                    }

                    #[cold]
                    unsafe extern "C" fn first($($argument: $type),*) -> $result {
                        if !find() {
                            $crate::hook::define::stop_for_lack_of(stringify!($name));
                        }
                        // SAFETY: the caller's contract.
                        unsafe { super::super::$name($($argument),*) }
                    }
                }
            )*}

            $(
                #[inline(always)]
                pub(crate) unsafe extern "C" fn $name($($argument: $type),*) -> $result {
                    type Function = unsafe extern "C" fn($($type),*) -> $result;
                    let address =
                        pointers::$name::ADDRESS.load(core::sync::atomic::Ordering::Relaxed);
                    // SAFETY: it is the address of a function with this name and signature.
                    unsafe { core::mem::transmute::<*mut (), Function>(address)($($argument),*) }
                }
            )*

            #[used]
            #[unsafe(link_section = ".init_array")]
            static FIND_ALL: extern "C" fn() = {
                extern "C" fn find_all() {
                    $(pointers::$name::find();)*
                }
                find_all
            };
        }
    };
}

/// The function that our definition hides, or null. `interceptor` is its name, after the prefix
/// `__interceptor_` and with a NUL.
///
/// That is the next in the loader's order, except in a program that has both this library and a
/// sanitizer linked in statically. There our definition replaced the sanitizer's, which must still
/// see the call, and has it under the longer name too.
pub(crate) fn find_next(interceptor: &str) -> *mut c_void {
    let name = &interceptor["__interceptor_".len()..];
    let is_ours =
        |address: *mut c_void| module_of(address) == module_of(find_next as *const c_void);
    // A shared sanitizer calls us while it starts, and a `dlsym` that fails then leaks its message.
    // So ask first for a name that every sanitizer has.
    if crate::tools::present() && is_ours(look_up(libc::RTLD_DEFAULT, "__interceptor_malloc\0")) {
        let found = look_up(libc::RTLD_DEFAULT, interceptor);
        if !found.is_null() && is_ours(found) {
            return found;
        }
    }
    let next = look_up(libc::RTLD_NEXT, name);
    // x86-64 has an old kind of condition variable too, which `dlsym` gives before glibc 2.36.
    // Asking for the new kind outright would pass over a sanitizer, whose names have no version.
    #[cfg(all(target_arch = "x86_64", target_env = "gnu"))]
    if name.starts_with("pthread_cond_") && !name.starts_with("pthread_cond_clock") {
        // SAFETY: both are C strings.
        let with_version = |version: &CStr| unsafe {
            libc::dlvsym(libc::RTLD_NEXT, name.as_ptr().cast(), version.as_ptr())
        };
        if next == with_version(c"GLIBC_2.2.5") {
            return with_version(c"GLIBC_2.3.2");
        }
    }
    next
}

/// `dlsym`, leaving no trace in `errno` or `dlerror`.
pub(super) fn look_up(handle: *mut c_void, name: &str) -> *mut c_void {
    let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else { return null_mut() };
    let errno = super::errno::get();
    // SAFETY: the name is a C string, and a handle is only compared with those that are open.
    let found = unsafe { libc::dlsym(handle, name.as_ptr()) };
    if found.is_null() {
        // SAFETY: no preconditions. The second call frees the message that the first returns.
        let _ = unsafe { (libc::dlerror(), libc::dlerror()) };
    }
    super::errno::set(errno);
    found
}

/// Whether a sanitizer in another module gets the program's calls of this function before we do.
#[cfg(feature = "sim")]
pub(crate) fn is_intercepted(name: &str) -> bool {
    crate::tools::present()
        && module_of(look_up(libc::RTLD_DEFAULT, name)) != module_of(find_next as *const c_void)
}

fn module_of(address: *const c_void) -> *mut c_void {
    let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: all zeros is a valid `Dl_info`, and it is writable.
    unsafe {
        libc::dladdr(address, info.as_mut_ptr());
        info.assume_init().dli_fbase
    }
}

#[cold]
pub(crate) fn stop_for_lack_of(name: &str) -> ! {
    for part in ["xco-hook: cannot find libc's ", name, "; libc must be linked dynamically\n"] {
        // SAFETY: the bytes are readable. libc's `write` may be the function that is missing.
        unsafe { libc::syscall(libc::SYS_write, 2, part.as_ptr(), part.len()) };
    }
    // SAFETY: no preconditions.
    unsafe { libc::abort() }
}
