//! The process itself: its id, its limits, its end, and its share of chance.

use core::ffi::{c_char, c_int, c_long, c_uint, c_void};

use libc::{id_t, idtype_t, pid_t, rlimit, rusage, siginfo_t};

use crate::sim::define::{fail_if, store, writable};
use crate::sim::descriptors::{DEFAULT_LIMIT, FIRST};
use crate::sim::world::Ending;
use crate::sim::{Errno, Process, Result, files};

const NOFILE: c_int = libc::RLIMIT_NOFILE as c_int;

simulated! {
    fn getpid() -> pid_t, also gettid {
        |process| Ok(process.pid)
    }
    fn getppid() -> pid_t {
        |_| Ok(1)
    }
    fn exit(status: c_int) -> () {
        |process| {
            files::flush_streams(process);
            end(process, status)
        }
    }
    fn _exit(status: c_int) -> (), also _Exit quick_exit {
        |process| end(process, status)
    }
    fn getrlimit(resource: c_int, out: *mut rlimit) -> c_int, also getrlimit64 {
        if resource == NOFILE, |process| {
            let rlim_cur = process.descriptors.limit.get() as _;
            store(out, rlimit { rlim_cur, rlim_max: DEFAULT_LIMIT as _ })
        }
    }
    fn setrlimit(resource: c_int, limit: *const rlimit) -> c_int, also setrlimit64 {
        |process| {
            let limit = limit.as_ref().ok_or(Errno(libc::EFAULT))?;
            if resource != NOFILE {
                return Err(process.refuse("setrlimit, but for RLIMIT_NOFILE,"));
            }
            fail_if(limit.rlim_cur > limit.rlim_max, libc::EINVAL)?;
            fail_if(limit.rlim_cur > DEFAULT_LIMIT as _, libc::EPERM)?;
            // It allows as many descriptors as on Linux, although their numbers are higher.
            let bound = limit.rlim_cur as c_int + FIRST - 3;
            process.descriptors.limit.set(bound.min(DEFAULT_LIMIT));
            Ok(())
        }
    }
    fn sysconf(name: c_int) -> c_long {
        if matches!(name, libc::_SC_NPROCESSORS_CONF | libc::_SC_NPROCESSORS_ONLN), |_| Ok(1u64)
    }
    fn get_nprocs() -> c_int, also get_nprocs_conf {
        |_| Ok(1)
    }
    fn sched_getcpu() -> c_int {
        |_| Ok(0)
    }
    fn sched_getaffinity(_pid: pid_t, size: usize, set: *mut u8) -> c_int {
        |_| {
            let set = writable(set, size)?;
            set.fill(0);
            set.first_mut().map(|first| *first = 1).ok_or(Errno::INVAL)
        }
    }
    fn getrandom(buffer: *mut c_void, length: usize, _flags: c_uint) -> isize {
        |process| draw(process, buffer, length).map(|()| length)
    }
    fn getentropy(buffer: *mut c_void, length: usize) -> c_int {
        |process| fail_if(length > 256, libc::EIO).and_then(|()| draw(process, buffer, length))
    }
    fn arc4random_buf(buffer: *mut c_void, length: usize) -> () {
        |process| draw(process, buffer, length)
    }
    fn arc4random() -> u32 {
        |process| Ok(process.host.world.random.next() as u32)
    }
    fn arc4random_uniform(bound: u32) -> u32 {
        |process| Ok(process.host.world.random.below(bound.into()) as u32)
    }
    fn posix_spawn(
        pid: *mut pid_t, path: *const c_char, actions: *const c_void, attributes: *const c_void,
        arguments: *const c_void, environment: *const c_void,
    ) -> c_int, also posix_spawnp {
        |process| Ok(process.refuse("posix_spawn").0)
    }
}

refused! {
    fork: () -> c_int;
    daemon, execv, execvp: (first, second) -> c_int;
    execve, execvpe, fexecve: (first, second, third) -> c_int;
    popen: (command, mode) -> *mut c_void;
    posix_openpt: (flags) -> c_int;
    openpty: (master, terminal, name, settings, size) -> c_int;
    forkpty: (master, name, settings, size) -> c_int;
}

/// A simulated process has no children.
pub(super) mod diverted {
    use super::*;

    diverted! {
        fn system(_command: *const c_char) -> c_int {
            |process| Err::<(), _>(process.refuse("system"))
        }
        fn waitpid(_pid: pid_t, _status: *mut c_int, _options: c_int) -> pid_t {
            |_| Err::<(), _>(Errno::CHILD)
        }
        fn wait4(_pid: pid_t, _status: *mut c_int, _options: c_int, _usage: *mut rusage) -> pid_t {
            |_| Err::<(), _>(Errno::CHILD)
        }
        fn waitid(_kind: idtype_t, _id: id_t, _info: *mut siginfo_t, _options: c_int) -> c_int {
            |_| Err::<(), _>(Errno::CHILD)
        }
    }
}

fn end(process: &'static Process, status: c_int) -> Result<()> {
    process.finish(Ending::Exited(process.host, status))
}

/// # Safety
/// `buffer` is null, or has `length` bytes.
unsafe fn draw(process: &Process, buffer: *mut c_void, length: usize) -> Result<()> {
    // SAFETY: the caller's contract.
    process.host.world.random.fill(unsafe { writable(buffer.cast(), length) }?);
    Ok(())
}
