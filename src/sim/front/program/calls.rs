//! A program's system calls. Those that concern more than its own threads, memory and view of the
//! files go to the table.

use core::ffi::c_int;

use syscalls::Sysno;

use super::netlink::Netlink;
use super::thread::Running;
use super::{files, frames, memory};
use crate::sched::sys::guest::{self, Steering};
use crate::sched::sys::{Errno, Result};
use crate::sim::front::table;
use crate::sim::kernel::{Ending, bytes_of, load, store, writable};
use crate::sim::model::fail_if;

const ARCH_SET_FS: usize = 0x1002;
const ARCH_GET_FS: usize = 0x1003;

/// # Safety
/// The program has made the call.
pub unsafe fn make(running: &mut Running, number: usize, arguments: [usize; 6]) -> Result<usize> {
    use Sysno::*;
    let (process, image, [first, second, third, ..]) =
        (running.process, &**running.image, arguments);
    let (task, done) = (&mut *running.task, |result: Result<()>| result.map(|()| 0));
    // SAFETY: the caller's contract.
    unsafe {
        let by_table = |arguments| table::call(process, number as _, arguments);
        if number == guest::CALL {
            let call = [Steering::Maybe, Steering::Goal, Steering::Reached]
                .get(first)
                .ok_or(Errno::INVAL)?;
            return Ok(process.host.steer(bytes_of(second as _)?, *call).into());
        }
        let Some(call) = Sysno::new(number) else { return by_table(arguments) };
        // Most calls take no time, and a loop of any of them must let some pass.
        process.spend();
        match call {
            mmap => memory::map(process, image, arguments),
            munmap => done(memory::unmap(process, image, first, second)),
            mremap => memory::remap(process, image, arguments),
            brk => Ok(memory::set_break(process, image, first)),
            // Linux would free the pages only if the real machine ran short.
            madvise if third as c_int == libc::MADV_FREE => {
                let at_once = [first, second, libc::MADV_DONTNEED as usize, 0, 0, 0];
                image.space.own(first, second).and_then(|_| by_table(at_once))
            }
            // A bad address is otherwise noticed only when the bytes have gone.
            write | pwrite64 | sendto
                if third > 0 && !image.space.is_used(&(second..second.saturating_add(third))) =>
            {
                Err(Errno(libc::EFAULT))
            }
            mprotect | madvise | msync => {
                image.space.own(first, second).and_then(|_| by_table(arguments))
            }
            mlock | mlock2 | munlock | mlockall | munlockall => Ok(0),
            // Whether a page is in memory must not depend on the real machine.
            mincore => {
                let pages = image.space.own(first, second)?;
                fail_if(!image.space.is_used(&pages), libc::ENOMEM)?;
                done(
                    writable(third as *mut u8, pages.len() / super::space::PAGE)
                        .map(|it| it.fill(1)),
                )
            }
            // Linux says so on a processor without protection keys.
            pkey_alloc => Err(Errno(libc::ENOSPC)),
            // One thread runs at a time, so every kind of barrier is there, and is free.
            membarrier => Ok(if first == 0 { 0x7F } else { 0 }),

            clone => running.clone_thread(arguments),
            exit => done(Ok(running.exit_thread(first as c_int))),
            exit_group => running.end(Ending::Exited(process.host.index, first as c_int & 0xFF)),
            arch_prctl => match first {
                ARCH_SET_FS if second >> 47 != 0 => Err(Errno::PERM),
                ARCH_SET_FS => done(Ok(task.registers.storage = second)),
                ARCH_GET_FS => done(store(second as _, task.registers.storage)),
                _ => Err(Errno::INVAL),
            },
            set_tid_address => {
                task.id_word = first as _;
                Ok(process.pthread().id as usize)
            }
            set_robust_list => done(Ok(task.robust_list = first)),
            // Every libc tries these, and does without.
            clone3 | rseq => Err(Errno::NOSYS),
            socket if first as c_int == libc::AF_NETLINK => {
                Netlink::open(process, second as c_int, third as c_int)
            }
            bind | getsockname | setsockopt | sendto | sendmsg | recvfrom | recvmsg => {
                let routing = process.descriptors.get_as::<Netlink>(first as c_int).ok().flatten();
                routing.map_or_else(|| by_table(arguments), |it| it.call(process, call, arguments))
            }

            rt_sigaction => {
                fail_if(arguments[3] != size_of::<u64>(), libc::EINVAL)?;
                let new = (second != 0).then(|| load(second as _)).transpose()?;
                let old = process.sigaction(first as c_int, new)?;
                done(if third == 0 { Ok(()) } else { store(third as _, old) })
            }
            sigaltstack => {
                let old = task.signal_stack.show(&task.registers);
                load(first as _)
                    .map_or(Ok(()), |new| task.signal_stack.set(new, &task.registers))?;
                done(store(second as _, old).or(Ok(())))
            }
            rt_sigreturn => {
                let Ok(mask) = frames::pop(&mut task.registers, &mut task.signal_stack) else {
                    running.end(Ending::Signalled(process.host.index, libc::SIGSEGV))
                };
                process.pthread().signals.set_mask(mask);
                Ok(task.registers.get(libc::REG_RAX))
            }

            _ => {
                let is_loader = image.loader.contains(&task.registers.get(libc::REG_RIP));
                files::View { process, image, is_loader }.make(call, arguments)
            }
        }
    }
}
