//! `syscall`. Nearly every number goes straight to libc.

use core::ffi::{c_int, c_long};

use super::locks::futex;
use super::{close, credentials, fork};

hooks! {
    fn syscall(
        number: c_long, first: usize, second: usize, third: usize, fourth: usize, fifth: usize,
        sixth: usize,
    ) -> c_long {
        always match number {
            libc::SYS_futex => futex::futex([first, second, third, fourth, fifth, sixth]),
            libc::SYS_close => close::close_real(first as c_int).into(),
            _ if copies_process(number, first) => {
                let result = real::syscall(number, first, second, third, fourth, fifth, sixth);
                fork::note_if_child(result)
            }
            _ => {
                if credentials::SYSTEM_CALLS.contains(&number) {
                    credentials::note_change();
                }
                real::syscall(number, first, second, third, fourth, fifth, sixth)
            }
        }
    }
}

/// # Safety
/// `first` is the first argument of that system call.
unsafe fn copies_process(number: c_long, first: usize) -> bool {
    let flags = match number {
        #[cfg(target_arch = "x86_64")]
        libc::SYS_fork => 0,
        libc::SYS_clone => first,
        // SAFETY: the flags are the first field of its arguments.
        libc::SYS_clone3 if first != 0 => unsafe { *(first as *const usize) },
        _ => return false,
    };
    flags & libc::CLONE_VM as usize == 0
}
