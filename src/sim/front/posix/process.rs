//! The process itself: its id, its limits, its end, and its share of chance.

use core::ffi::{c_char, c_int, c_long, c_uint, c_void};

use libc::{pid_t, rlimit};

use super::files::stdio::flush_streams;
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{store, writable};
use crate::sim::model::fail_if;

const NOFILE: c_int = libc::RLIMIT_NOFILE as c_int;

simulated! {
    fn getpid() -> pid_t, also gettid { |process| Ok(process.pid) }
    fn getppid() -> pid_t { |_| Ok(1) }
    fn exit(status: c_int) -> () {
        |process| {
            flush_streams(process);
            process.exit(status) as Result<()>
        }
    }
    fn _exit(status: c_int) -> (), also _Exit quick_exit {
        |process| process.exit(status) as Result<()>
    }
    fn getrlimit(resource: c_int, out: *mut rlimit) -> c_int, also getrlimit64 {
        if resource == NOFILE, |process| store(out, process.descriptor_limit())
    }
    fn setrlimit(resource: c_int, limit: *const rlimit) -> c_int, also setrlimit64 {
        |process| process.setrlimit(resource, limit.as_ref().ok_or(Errno(libc::EFAULT))?)
    }
    fn sysconf(name: c_int) -> c_long {
        if matches!(name, libc::_SC_NPROCESSORS_CONF | libc::_SC_NPROCESSORS_ONLN), |_| Ok(1u64)
    }
    fn get_nprocs() -> c_int, also get_nprocs_conf { |_| Ok(1) }
    fn sched_getcpu() -> c_int { |_| Ok(0) }
    fn sched_getaffinity(_pid: pid_t, size: usize, set: *mut u8) -> c_int {
        |_| {
            let set = writable(set, size)?;
            set.fill(0);
            set.first_mut().map(|first| *first = 1).ok_or(Errno::INVAL)
        }
    }
    fn getrandom(buffer: *mut c_void, length: usize, _flags: c_uint) -> isize {
        |process| Ok(process.getrandom(writable(buffer.cast(), length)?))
    }
    fn getentropy(buffer: *mut c_void, length: usize) -> c_int {
        |process| {
            fail_if(length > 256, libc::EIO)?;
            writable(buffer.cast(), length).map(|into| _ = process.getrandom(into))
        }
    }
    fn arc4random_buf(buffer: *mut c_void, length: usize) -> () {
        |process| writable(buffer.cast(), length).map(|into| _ = process.getrandom(into))
    }
    fn arc4random() -> u32 { |process| Ok(process.host.world.random.next() as u32) }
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
        fn system(_command) { |process| Err::<(), _>(process.refuse("system")) }
        fn waitpid(_pid, _status, _options) { |_| Err::<(), _>(Errno::CHILD) }
        fn wait4(_pid, _status, _options, _usage) { |_| Err::<(), _>(Errno::CHILD) }
        fn waitid(_kind, _id, _info, _options) { |_| Err::<(), _>(Errno::CHILD) }
    }
}
