//! Unchanged executables as hosts.
//!
//! Each boot maps the executable and its interpreter into a part of this address space, as `execve`
//! would. Each of its threads runs on a thread of the kernel. Linux's syscall user dispatch turns
//! every system call into a signal, and most then go to the table that `syscall` uses. This front
//! end adds only what a process has below libc: its memory, its registers and its signal frames.

include!("../../../../platform/x86_64/program.rs");

mod backtrace;
mod calls;
mod console;
mod debugger;
mod elf;
mod files;
mod frames;
mod generated;
mod image;
mod memory;
mod netlink;
mod plan;
mod processor;
mod shown;
mod space;
mod thread;
mod vdso;

use std::rc::Rc;

use self::image::Image;
pub use self::plan::Launch;
use self::plan::Plan;
use self::processor::Processor;
use self::space::Space;
use crate::sched::sys::Errno;
use crate::sim::kernel::{Boot, World};

/// Why a program cannot be started, in words.
pub struct Refusal(pub Errno, pub String);

/// Checks that the program can run, and gives what boots it.
pub fn prepare(world: &World, launch: Launch) -> Result<Boot, Refusal> {
    let plan = Rc::new(Plan::new(launch)?);
    let explain = |error| {
        let reason = match error {
            Errno::BUSY => "it is not position-independent, and another program has its addresses",
            _ => "the address space has no room for another program",
        };
        Refusal(error, reason.into())
    };
    Space::new(Processor::of(world)?, plan.fixed_place()).map_err(explain)?;
    Ok(Boot::Executable(Box::new(move |process| {
        Image::boot(process, &plan).inspect_err(|&error| {
            if error == Errno::BUSY {
                let host = &process.host.machine;
                crate::sim::kernel::complain(format_args!(
                    "{host} cannot start: {}",
                    explain(error).1
                ));
            }
        })
    })))
}
