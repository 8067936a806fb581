//! The process and its threads: ids, users, limits, scheduling and futexes.

use core::ffi::{c_char, c_int, c_uint};
use core::mem::zeroed;

use libc::{pid_t, rlimit, timespec};

use crate::hook::times::Time;
use crate::sched::sys::{Errno, Result, check};
use crate::sim::kernel::Ids::{self, Group, User};
use crate::sim::kernel::{Process, bytes_of, load, outside, readable, store, writable};
use crate::sim::model::clock::MILLISECOND;
use crate::sim::model::fail_if;

system_calls! { |process|
    fn getpid() { Ok(process.pid) }
    fn gettid() { Ok(process.pthread().id) }
    fn getppid() { Ok(1) }
    #[cfg(target_arch = "x86_64")]
    fn getpgrp() { Ok(process.pid) }
    fn getpgid(pid: pid_t) { process.check_own(pid).map(|()| process.pid) }
    fn getsid(pid: pid_t) { getpgid(process, pid) }
    fn setpgid(pid: pid_t, group: pid_t) {
        process.check_own(pid).and(process.check_own(group).or(Err(Errno::PERM)))
    }
    fn setsid() { Ok(process.pid) }
    fn exit_group(status: c_int) { process.exit(status) as Result<()> }
    fn exit(_status: c_int) { process.exit_pthread(core::ptr::null_mut()) as Result<()> }
    fn wait4() { Err::<(), _>(Errno::CHILD) }
    fn waitid() { Err::<(), _>(Errno::CHILD) }

    fn getuid() { Ok(process.getresid(User)[0]) }
    fn geteuid() { Ok(process.getresid(User)[1]) }
    fn getgid() { Ok(process.getresid(Group)[0]) }
    fn getegid() { Ok(process.getresid(Group)[1]) }
    fn getresuid(real: *mut u32, effective: *mut u32, saved: *mut u32) {
        store_ids(process, User, [real, effective, saved])
    }
    fn getresgid(real: *mut u32, effective: *mut u32, saved: *mut u32) {
        store_ids(process, Group, [real, effective, saved])
    }
    fn setuid(id: u32) { process.setid(User, id) }
    fn setgid(id: u32) { process.setid(Group, id) }
    fn setreuid(real: u32, effective: u32) { process.setreid(User, real, effective) }
    fn setregid(real: u32, effective: u32) { process.setreid(Group, real, effective) }
    fn setresuid(real: u32, effective: u32, saved: u32) {
        process.setresid(User, [real, effective, saved])
    }
    fn setresgid(real: u32, effective: u32, saved: u32) {
        process.setresid(Group, [real, effective, saved])
    }
    fn getgroups(room: c_int, into: *mut u32) {
        process.getgroups(writable(into, room.try_into().or(Err(Errno::INVAL))?)?)
    }
    fn setgroups(count: c_int, groups: *const u32) {
        fail_if(!(0..=65536).contains(&count), libc::EINVAL)?;
        process.setgroups(readable(groups, count as usize)?)
    }
    // No call asks for a capability, and a process holds none.
    fn capget(header: *mut [u32; 2], out: *mut [u32; 3]) {
        const VERSIONS: [u32; 3] = [0x1998_0330, 0x2007_1026, 0x2008_0522];
        let [version, pid] = load(header)?;
        if !VERSIONS.contains(&version) {
            store(header, [VERSIONS[2], pid])?;
            return fail_if(!out.is_null(), libc::EINVAL);
        }
        process.check_own(pid as pid_t)?;
        let sets = if version == VERSIONS[0] { 1 } else { 2 };
        Ok(_ = writable(out, sets).map(|it| it.fill([0; 3])))
    }

    fn getrlimit(resource: c_int, out: *mut rlimit) { store(out, process.getrlimit(resource)?) }
    fn setrlimit(resource: c_int, limit: *const rlimit) { process.setrlimit(resource, load(limit)?) }
    fn prlimit64(pid: pid_t, resource: c_int, new: *const rlimit, old: *mut rlimit) {
        process.check_own(pid)?;
        let before = process.getrlimit(resource)?;
        load(new).map_or(Ok(()), |new| process.setrlimit(resource, new))?;
        store(old, before).or(Ok(()))
    }
    fn getrusage(_who: c_int, out: *mut libc::rusage) {
        let ru_utime = Time::from_nanoseconds(process.clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID)?);
        store(out, libc::rusage { ru_utime, ..zeroed() })
    }
    fn sysinfo(out: *mut libc::sysinfo) { store(out, process.sysinfo()) }
    fn uname(out: *mut libc::utsname) {
        let mut names = zeroed();
        check(outside(|| libc::uname(&mut names)))?;
        for (field, text) in [(&mut names.nodename, process.host.name.as_bytes()), (&mut names.domainname, b"(none)")] {
            *field = [0; _];
            field.iter_mut().zip(text).for_each(|(to, &from)| *to = from as c_char);
        }
        store(out, names)
    }
    fn getrandom(into: *mut u8, length: usize, flags: c_uint) {
        fail_if(flags > 7, libc::EINVAL)?;
        Ok(process.getrandom(writable(into, length)?))
    }
    fn prctl(option: c_int, first: usize) {
        match option {
            libc::PR_SET_NAME => Ok(process.pthread().set_name(bytes_of(first as _)?)).map(|()| 0),
            libc::PR_GET_NAME => store(first as _, process.attributes_of(0)?.name).map(|()| 0),
            libc::PR_GET_DUMPABLE => Ok(1),
            // A host has no parent that could die, no core files and no tracer.
            libc::PR_SET_PDEATHSIG | libc::PR_SET_DUMPABLE | libc::PR_SET_PTRACER => Ok(0),
            // Linux says so of an option that it was built without.
            _ => Err(Errno::INVAL),
        }
    }

    fn sched_yield() { Ok(process.yield_now()) }
    fn getcpu(cpu: *mut c_uint, node: *mut c_uint) { Ok(_ = (store(cpu, 0), store(node, 0))) }
    fn sched_getaffinity(thread: pid_t, size: usize, set: *mut u8) {
        process.sched_getaffinity(thread, writable(set, size)?)
    }
    fn sched_setaffinity(thread: pid_t, size: usize, set: *const u8) {
        process.sched_setaffinity(thread, readable(set, size)?)
    }
    fn sched_getscheduler(thread: pid_t) { Ok(process.attributes_of(thread)?.policy) }
    fn sched_setscheduler(thread: pid_t, policy: c_int, priority: *const c_int) {
        process.sched_setscheduler(thread, Some(policy), load(priority).or(Err(Errno::INVAL))?)
    }
    fn sched_getparam(thread: pid_t, priority: *mut c_int) {
        process.attributes_of(thread).and_then(|_| store(priority, 0).or(Err(Errno::INVAL)))
    }
    fn sched_setparam(thread: pid_t, priority: *const c_int) {
        process.sched_setscheduler(thread, None, load(priority).or(Err(Errno::INVAL))?)
    }
    fn sched_get_priority_min(policy: c_int) { check(libc::sched_get_priority_min(policy)) }
    fn sched_get_priority_max(policy: c_int) { check(libc::sched_get_priority_max(policy)) }
    fn sched_rr_get_interval(thread: pid_t, out: *mut timespec) {
        process.attributes_of(thread).and_then(|_| store(out, Time::from_nanoseconds(MILLISECOND)))
    }
    fn getpriority(which: c_uint, who: pid_t) {
        Ok(20 - process.attributes_of(thread_for(which, who)?)?.niceness)
    }
    fn setpriority(which: c_uint, who: pid_t, niceness: c_int) {
        process.setpriority(thread_for(which, who)?, niceness)
    }

    fn futex(
        address: *mut u32, operation: c_int, value: u32, time: *const timespec, other: *mut u32,
        bits: u32,
    ) {
        process.futex((address, operation, value), time, (other, bits))
    }
}

/// # Safety
/// Each place is null or writable.
unsafe fn store_ids(process: &Process, of: Ids, places: [*mut u32; 3]) -> Result<()> {
    // SAFETY: the caller's contract.
    places.into_iter().zip(process.getresid(of)).try_for_each(|(at, id)| unsafe { store(at, id) })
}

/// The thread that `getpriority` asks about. A group or a user has only the caller's process.
fn thread_for(which: c_uint, who: pid_t) -> Result<pid_t> {
    match which as _ {
        libc::PRIO_PROCESS => Ok(who),
        libc::PRIO_PGRP | libc::PRIO_USER => Ok(0),
        _ => Err(Errno::INVAL),
    }
}
