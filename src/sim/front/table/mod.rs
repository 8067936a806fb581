//! The table of system calls: for each number, a function that decodes Linux's arguments and calls
//! the kernel. `syscall` comes here, and so does each libc function that is only a system call.

#[macro_use]
mod define;

mod clocks;
mod process;
mod signals;

use core::ffi::c_long;

use syscalls::Sysno;

pub use self::clocks::entries::*;
pub use self::define::Word;
pub use self::process::entries::*;
pub use self::signals::entries::*;
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::Process;

/// Whether the call concerns only the address space, or the real thread's own stack for signals,
/// and so goes to Linux.
pub fn stays_real(number: c_long) -> bool {
    use Sysno::*;
    matches!(
        Sysno::new(number as usize),
        Some(brk | mlock | mlock2 | munlock | mincore | membarrier | sigaltstack | get_mempolicy)
    )
}

/// Makes the system call with this number.
///
/// # Safety
/// The arguments are as Linux requires.
pub unsafe fn call(process: &Process, number: c_long, arguments: [usize; 6]) -> Result<usize> {
    let Some(number) = Sysno::new(number as usize) else {
        return Err(process.refuse(&format!("system call {number}")));
    };
    let parts = [process::part, signals::part, clocks::part];
    // SAFETY: the caller's contract.
    let result = parts.into_iter().find_map(|part| unsafe { part(process, number, arguments) });
    result.unwrap_or_else(|| Err::<_, Errno>(process.refuse(number.name())))
}
