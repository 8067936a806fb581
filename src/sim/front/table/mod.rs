//! The table of system calls: for each number, a function that decodes Linux's arguments and calls
//! the kernel. `syscall` comes here, and so does each libc function that is only a system call.

#[macro_use]
mod define;

mod attributes;
mod clocks;
mod descriptors;
mod files;
mod paths;
mod polling;
mod process;
mod signals;
mod sockets;

use core::ffi::c_long;

use syscalls::Sysno;

pub use self::clocks::entries::*;
pub use self::define::Word;
pub use self::descriptors::entries::*;
pub use self::files::entries::*;
pub use self::paths::entries::*;
pub use self::paths::from_timevals;
pub use self::polling::entries::*;
pub use self::process::entries::*;
pub use self::signals::entries::*;
pub use self::sockets::entries::*;
use crate::sched::sys::Result;
use crate::sim::kernel::Process;

/// Whether the call goes to the real kernel. Those calls concern only what all hosts share: the
/// address space and the handlers of signals.
pub fn stays_real(number: c_long) -> bool {
    use Sysno::*;
    matches!(
        Sysno::new(number as usize),
        Some(
            brk | mlock
                | mlock2
                | munlock
                | mincore
                | membarrier
                | rt_sigaction
                | sigaltstack
                | get_mempolicy
        )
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
    let parts = [
        descriptors::part,
        process::part,
        polling::part,
        clocks::part,
        sockets::part,
        files::part,
        paths::part,
        signals::part,
        attributes::part,
    ];
    // SAFETY: the caller's contract.
    let result = parts.into_iter().find_map(|part| unsafe { part(process, number, arguments) });
    result.unwrap_or_else(|| Err(process.refuse(number.name())))
}
