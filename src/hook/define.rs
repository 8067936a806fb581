//! The macro that defines libc's names, and finding the functions that they hide.

use core::ffi::{CStr, c_void};
use core::ptr::null_mut;

use super::modules::{self, Module};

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

/// Defines a libc function that may return twice, and so cannot be called from a frame of ours. The
/// body gives another function to go on to, or `None` for libc's.
macro_rules! frameless_hook {
    (fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty { $($body:tt)* }) => {
        mod $name {
            use super::*;

            real_functions! { fn $name($($argument: $type),*) -> $result; }

            extern "C" fn choose() -> *const () {
                fn other() -> Option<unsafe extern "C" fn($($type),*) -> $result> {
                    $($body)*
                }
                other().map_or_else(real::pointers::$name::resolved, |it| it as *const ())
            }

            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            #[unsafe(link_section = concat!(".text.hook.", stringify!($name)))]
            unsafe extern "C" fn $name($($argument: $type),*) -> $result {
                jump_to_result_of!(choose)
            }
        }
    };
}

include!("../../platform/unwind.rs");

macro_rules! hook_body {
    ($name:ident $arguments:tt -> $result:ty { forward $value:expr }) => {
        $value
    };
    // Every other kind of body comes here, so this is where a call can be diverted.
    ($name:ident($($argument:ident: $type:ty),*) -> $result:ty { always $value:expr }) => {{
        $crate::hook::scheduler::divert!($name($($argument),*));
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
        #[allow(dead_code, non_snake_case, clippy::unused_unit, clippy::too_many_arguments)]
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

                    pub(crate) fn resolved() -> *const () {
                        if ADDRESS.load(Relaxed) == first as *mut () && !find() {
                            let name = concat!(stringify!($name), "\0");
                            $crate::hook::define::stop_for_lack_of(name);
                        }
                        ADDRESS.load(Relaxed)
                    }

                    /// # Safety
                    /// As for libc's function.
                    #[cold]
                    unsafe extern "C" fn first($($argument: $type),*) -> $result {
                        resolved();
                        // SAFETY: the caller's contract.
                        unsafe { super::super::$name($($argument),*) }
                    }
                }
            )*}

            $(
                /// Its type, for another implementation of it.
                #[allow(non_camel_case_types)]
                pub(crate) type $name = unsafe fn($($type),*) -> $result;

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
    let Ok(interceptor) = CStr::from_bytes_with_nul(interceptor.as_bytes()) else {
        return null_mut();
    };
    // A sanitizer calls us while it starts, when a `dlsym` that fails would crash in its allocator.
    let in_ours = |module: Module| module.is_ours().then(|| module.function(interceptor));
    if crate::tools::present()
        && let Some(Some(found)) = modules::find_map(in_ours)
    {
        return found as _;
    }
    next_in_order(&interceptor["__interceptor_".len()..]).map_or(null_mut(), |it| it as _)
}

/// The default version of the function, in the first module after this one that has it. If libc
/// comes before this library, none does, and it is then the first module's.
pub(super) fn next_in_order(name: &CStr) -> Option<usize> {
    let next = Some(look_up(libc::RTLD_NEXT, name).addr()).filter(|&address| address != 0);
    // Before glibc 2.36, `dlsym` gives the oldest version here.
    let in_module = |module: Module| match next {
        Some(next) => module.contains(next).then(|| module.function(name).unwrap_or(next)),
        None => module.is_libc().then(|| module.function(name))?,
    };
    modules::find_map(in_module)
}

/// `dlsym`, leaving no trace in `errno` or `dlerror`.
pub(super) fn look_up(handle: *mut c_void, name: &CStr) -> *mut c_void {
    super::errno::keeping(|| {
        // SAFETY: the name is a C string, and a handle is only compared with those that are open.
        let found = unsafe { libc::dlsym(handle, name.as_ptr()) };
        if found.is_null() {
            // SAFETY: no preconditions. The second call frees the message that the first returns.
            let _ = unsafe { (libc::dlerror(), libc::dlerror()) };
        }
        found
    })
}

/// Whether a sanitizer in another module gets the program's calls of this function before we do.
pub(crate) fn is_intercepted(name: &CStr) -> bool {
    crate::tools::present() && !is_ours(look_up(libc::RTLD_DEFAULT, name))
}

fn is_ours(address: *mut c_void) -> bool {
    modules::find_map(|it| it.contains(address.addr()).then(|| it.is_ours())) == Some(true)
}

/// `name` ends in a NUL.
#[cold]
pub(crate) fn stop_for_lack_of(name: &str) -> ! {
    unsafe extern "C" {
        fn dprintf(fd: core::ffi::c_int, format: *const core::ffi::c_char, ...)
        -> core::ffi::c_int;
    }
    let format = c"xco-hook: cannot find libc's %s; libc must be linked dynamically\n";
    // SAFETY: both are C strings. libc's `write` may be the function that is missing.
    unsafe {
        dprintf(2, format.as_ptr(), name.as_ptr());
        libc::abort()
    }
}
