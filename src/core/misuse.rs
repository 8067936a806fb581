//! Stopping a program that has broken the rules, at link time or at once.

/// Stops the program with one line that names the call and the cause.
macro_rules! misuse {
    ($call:literal, $cause:literal) => {
        $crate::misuse::stop(concat!("xco: ", $call, ": ", $cause, "\n"))
    };
}

#[cfg(not(target_os = "none"))]
#[cold]
#[inline(never)]
pub(crate) fn stop(line: &str) -> ! {
    #[cfg_attr(not(windows), link(name = "c"))]
    unsafe extern "C" {
        #[cfg(not(windows))]
        // The program may have hooked `write`, which could let other fibers run first.
        #[cfg_attr(all(feature = "sched", target_env = "gnu"), link_name = "__write")]
        fn write(fd: core::ffi::c_int, bytes: *const core::ffi::c_void, length: usize) -> isize;
        #[cfg(windows)]
        #[link_name = "_write"]
        fn write(fd: core::ffi::c_int, bytes: *const core::ffi::c_void, length: u32) -> i32;
        safe fn abort() -> !;
    }
    // SAFETY: the bytes are readable.
    unsafe { write(2, line.as_ptr().cast(), line.len() as _) };
    abort()
}

#[cfg(target_os = "none")]
pub(crate) fn stop(_line: &str) -> ! {
    crate::platform::trap()
}

#[cfg(all(panic = "abort", standalone, not(test)))]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    stop("xco: internal error\n")
}

/// Without optimisation, parts of `core` that name this symbol are still linked. None calls it.
#[cfg(all(panic = "abort", debug_assertions, standalone, not(test)))]
#[unsafe(no_mangle)]
extern "C" fn rust_eh_personality() {}

/// The symbol that xco_platform.h makes every object refer to.
#[cfg_attr(feature = "XCO_MT", unsafe(export_name = "xco__needs_library_built_with_XCO_MT"))]
#[cfg_attr(
    not(feature = "XCO_MT"),
    unsafe(export_name = "xco__needs_library_built_without_XCO_MT")
)]
extern "C" fn layout_guard() {}
