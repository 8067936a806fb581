//! The process itself: its ids, its limits, its scheduling, and its share of chance.

use core::ffi::{c_char, c_int, c_long, c_uint, c_void};

use libc::pid_t;

use crate::sched::sys::Errno;
use crate::sim::front::table;
use crate::sim::kernel::writable;
use crate::sim::model::fail_if;

forwarded! {
    getpid() -> c_int;
    gettid() -> c_int;
    getppid() -> c_int;
    getpgrp() -> c_int;
    getpgid(pid) -> c_int;
    getsid(pid) -> c_int;
    setpgid(pid, group) -> c_int;
    setsid() -> c_int;
    getrlimit(resource, out) -> c_int, also getrlimit64;
    setrlimit(resource, limit) -> c_int, also setrlimit64;
    prlimit64(pid, resource, new, old) -> c_int, also prlimit;
    getrusage(who, out) -> c_int;
    sysinfo(out) -> c_int;
    uname(out) -> c_int;
    getrandom(into, length, flags) -> isize;
    getcpu(cpu, node) -> c_int;
    sched_setaffinity(thread, size, set) -> c_int;
    sched_getscheduler(thread) -> c_int;
    sched_setscheduler(thread, policy, priority) -> c_int;
    sched_getparam(thread, priority) -> c_int;
    sched_setparam(thread, priority) -> c_int;
    sched_rr_get_interval(thread, out) -> c_int;
    setpriority(which, who, niceness) -> c_int;
}

simulated! {
    // The name of an anonymous mapping and the size of its pages concern only the address space.
    fn prctl(option: c_int, first: usize, second: usize, third: usize, fourth: usize) -> c_int {
        if !matches!(option, libc::PR_SET_VMA | libc::PR_GET_THP_DISABLE),
        |process| system_call!(process, prctl(option, first))
    }
    fn sysconf(name: c_int) -> c_long {
        if matches!(name, libc::_SC_NPROCESSORS_CONF | libc::_SC_NPROCESSORS_ONLN), |_| Ok(1u64)
    }
    fn get_nprocs() -> c_int, also get_nprocs_conf { |_| Ok(1) }
    fn getloadavg(out: *mut f64, count: c_int) -> c_int {
        |_| Ok((0..count.min(3) as isize).map(|index| out.offset(index).write(0.0)).count())
    }
    fn sched_getcpu() -> c_int { |_| Ok(0) }
    fn sched_getaffinity(thread: pid_t, size: usize, set: *mut u8) -> c_int {
        |process| system_call!(process, sched_getaffinity(thread, size, set)).map(drop)
    }
    fn getpriority(which: c_uint, who: pid_t) -> c_int {
        |process| system_call!(process, getpriority(which, who)).map(|it| 20 - it as c_int)
    }
    fn nice(change: c_int) -> c_int {
        |process| {
            let niceness = process.attributes_of(0)?.niceness.saturating_add(change);
            process.setpriority(0, niceness).or(Err(Errno::PERM))?;
            Ok(process.attributes_of(0)?.niceness)
        }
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
    fn arc4random() -> u32 { |process| Ok(process.host.chance.entropy.next() as u32) }
    fn arc4random_uniform(bound: u32) -> u32 {
        |process| Ok(process.host.chance.entropy.below(bound.into()) as u32)
    }
    fn posix_spawn(
        pid: *mut pid_t, path: *const c_char, actions: *const c_void, attributes: *const c_void,
        arguments: *const c_void, environment: *const c_void,
    ) -> c_int, also posix_spawnp {
        |process| Ok(process.refuse("posix_spawn").0)
    }
}

/// Programs look these up before they call them, so they must not fail worse where libc lacks them.
mod since_2_39 {
    use super::*;
    use crate::sim::kernel::with_process;

    macro_rules! spawns {
        ($($name:ident)*) => {
            hooks! {$(
                fn $name(
                    fd: usize, path: usize, actions: usize, attributes: usize, arguments: usize,
                    environment: usize,
                ) -> c_int {
                    forward match with_process(|process| process.refuse("pidfd_spawn")) {
                        None if real::pointers::$name::find() => {
                            real::$name(fd, path, actions, attributes, arguments, environment)
                        }
                        _ => libc::ENOSYS,
                    }
                }
            )*}
        };
    }

    spawns! { pidfd_spawn pidfd_spawnp }
}

refused! {
    fork: () -> c_int;
    daemon, execv, execvp: (first, second) -> c_int;
    execve, execvpe, fexecve: (first, second, third) -> c_int;
    popen: (command, mode) -> *mut c_void;
    posix_openpt, mlockall, mq_unlink: (argument) -> c_int;
    openpty: (master, terminal, name, settings, size) -> c_int;
    forkpty: (master, name, settings, size) -> c_int;
    mq_open: (name, flags, mode, attributes) -> c_int;
    __mq_open_2, msgget, sethostname, setdomainname: (first, second) -> c_int;
    semget, shmget: (key, size, flags) -> c_int;
}

/// A simulated process has no children.
pub(super) mod diverted {
    use super::*;

    diverted! {
        fn syscall(number, a, b, c, d, e, f) {
            if !table::stays_real(number), |it| table::call(it, number, [a, b, c, d, e, f])
        }
        fn _Fork() { |process| Err::<(), _>(process.refuse("fork")) }
        fn clone(_function, _stack, _flags, _argument, _parent, _tls, _child) {
            |process| Err::<(), _>(process.refuse("clone"))
        }
        fn system(_command) { |process| Err::<(), _>(process.refuse("system")) }
        fn waitpid(_pid, _status, _options) { |process| system_call!(process, wait4()) }
        fn wait4(_pid, _status, _options, _usage) { |process| system_call!(process, wait4()) }
        fn waitid(_kind, _id, _info, _options) { |process| system_call!(process, waitid()) }
    }
}
