//! The seccomp filter, which lets through only those real system calls that cannot matter to a run.

use core::ffi::c_int;
use core::mem::offset_of;
use core::ops::Range;

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, FUTEX_PRIVATE_FLAG,
    FUTEX_WAKE, SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO, SECCOMP_RET_TRAP, seccomp_data, sock_filter,
};
use syscalls::Sysno::{self, *};

use crate::hook::modules::{self, Module};
use crate::sched::sys::{Result, check};
use crate::sim::kernel::FIRST;

#[rustfmt::skip]
const HARMLESS: &[Sysno] = &[
    // Memory, and the memory files behind shared mappings.
    brk, mmap, munmap, mremap, mprotect, madvise, mincore, msync, mlock, mlock2, munlock,
    membarrier, get_mempolicy, memfd_create, process_vm_readv,
    // Looking at descriptors.
    fstat, ioctl, getdents64,
    // Looking at files, as libc does for its libraries, time zones and users.
    FSTATAT, statx, statfs, fstatfs, faccessat, faccessat2, readlinkat, getcwd,
    // The real threads that lend their storage, and the end of the process.
    set_robust_list, rseq, sched_yield, exit, exit_group, restart_syscall,
    rt_sigaction, rt_sigreturn, sigaltstack,
    // Questions.
    getpid, gettid, getuid, geteuid, getgid, getegid, getresuid, getresgid, getrlimit, sysinfo,
    uname, sched_getaffinity, sched_getparam, sched_getscheduler, sched_get_priority_min,
    sched_get_priority_max,
    #[cfg(target_arch = "x86_64")] arch_prctl,
    #[cfg(target_arch = "x86_64")] access,
    #[cfg(target_arch = "x86_64")] readlink,
    #[cfg(target_arch = "x86_64")] stat,
    #[cfg(target_arch = "x86_64")] lstat,
];

/// These are harmless on a real descriptor, such as standard output.
const ON_DESCRIPTORS: &[Sysno] = &[
    read, readv, pread64, write, writev, pwrite64, lseek, ftruncate, fallocate, fcntl, dup, close,
];

/// In the sixth argument, it marks a call that the simulator makes for itself.
pub const OWN_CALL: u32 = 0x7863_6F21;

const FSTATAT: Sysno = Sysno::new(libc::SYS_newfstatat as usize).unwrap();

/// A test of the 32 bits at an offset in `seccomp_data`, and whether it is to succeed.
#[derive(Clone, Copy)]
struct Test(usize, u32, u32, bool);

const fn argument(index: usize) -> usize {
    offset_of!(seccomp_data, args) + 8 * index
}

fn equals(offset: usize, value: u32) -> Test {
    Test(offset, BPF_JEQ, value, true)
}

fn is(call: Sysno) -> Test {
    equals(offset_of!(seccomp_data, nr), call.id() as u32)
}

fn has_any(index: usize, bits: c_int) -> Test {
    Test(argument(index), BPF_JSET, bits as u32, true)
}

fn not(Test(offset, operation, value, outcome): Test) -> Test {
    Test(offset, operation, value, !outcome)
}

fn is_null(index: usize) -> [Test; 2] {
    [equals(argument(index), 0), equals(argument(index) + 4, 0)]
}

/// A list of rules, of which the first that matches decides.
#[derive(Default)]
pub struct Filter(Vec<sock_filter>);

impl Filter {
    fn push(&mut self, code: u32, k: u32, (jt, jf): (usize, usize)) {
        self.0.push(sock_filter { code: code as u16, jt: jt as u8, jf: jf as u8, k });
    }

    fn rule(&mut self, tests: &[Test], verdict: u32) {
        for (index, &Test(offset, operation, value, outcome)) in tests.iter().enumerate() {
            let to_next_rule = 2 * (tests.len() - index) - 1;
            self.push(BPF_LD | BPF_W | BPF_ABS, offset as u32, (0, 0));
            let jumps = if outcome { (0, to_next_rule) } else { (to_next_rule, 0) };
            self.push(BPF_JMP | operation, value, jumps);
        }
        self.push(BPF_RET, verdict, (0, 0));
    }

    /// A rule for the calls that are made by code in `range`.
    fn rule_within(&mut self, range: Range<usize>, tests: &[Test], verdict: u32) {
        const LOW: usize = offset_of!(seccomp_data, instruction_pointer);
        for high in range.start >> 32..=range.end >> 32 {
            let [start, end] = [range.start, range.end]
                .map(|it| it.saturating_sub(high << 32).min(u32::MAX as usize) as u32);
            let place = [
                equals(LOW + 4, high as u32),
                Test(LOW, BPF_JGE, start, true),
                Test(LOW, BPF_JGE, end, false),
            ];
            self.rule(&[tests, &place].concat(), verdict);
        }
    }

    /// With `sees_blocking`, blocking signals is trapped, so that `SIGSYS` can be kept out of it.
    pub fn new(sees_blocking: bool) -> Self {
        const QUIETLY: u32 = SECCOMP_RET_ERRNO | libc::EACCES as u32;
        const WRITES: c_int = libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC;
        let mut this = Self::default();
        this.push(BPF_LD | BPF_W | BPF_ABS, offset_of!(seccomp_data, nr) as u32, (0, 0));
        for (index, call) in HARMLESS.iter().enumerate() {
            let later = HARMLESS.len() - index - 1;
            this.push(BPF_JMP | BPF_JEQ, call.id() as u32, (later, usize::from(later == 0)));
        }
        this.push(BPF_RET, SECCOMP_RET_ALLOW, (0, 0));

        this.rule(&[equals(argument(5), OWN_CALL)], SECCOMP_RET_ALLOW);
        for &call in ON_DESCRIPTORS {
            let from = |first| Test(argument(0), BPF_JGE, first, true);
            this.rule(&[is(call), not(from(FIRST as u32))], SECCOMP_RET_ALLOW);
            this.rule(&[is(call), from(c_int::MIN as u32)], SECCOMP_RET_ALLOW);
        }
        this.rule(
            &[is(futex), equals(argument(1), (FUTEX_WAKE | FUTEX_PRIVATE_FLAG) as u32)],
            SECCOMP_RET_ALLOW,
        );
        this.rule(&[is(futex), equals(argument(1), FUTEX_WAKE as u32)], SECCOMP_RET_ALLOW);
        this.rule(&[is(openat), not(has_any(2, WRITES))], SECCOMP_RET_ALLOW);
        #[cfg(target_arch = "x86_64")]
        this.rule(&[is(open), not(has_any(1, WRITES))], SECCOMP_RET_ALLOW);
        this.rule(&[&[is(prlimit64)], &is_null(2)[..]].concat(), SECCOMP_RET_ALLOW);
        // The last is that of syscall user dispatch.
        for option in [libc::PR_SET_VMA, libc::PR_SET_TSC, 59] {
            this.rule(&[is(prctl), equals(argument(0), option as u32)], SECCOMP_RET_ALLOW);
        }
        // libc asks every thread to change its user with this signal, before it changes its own.
        this.rule(&[is(tgkill), equals(argument(2), 33)], QUIETLY);
        this.rule(&[is(tgkill)], SECCOMP_RET_ALLOW);
        // Its flags cannot be seen, and libc goes on to `clone`.
        this.rule(&[is(clone3)], SECCOMP_RET_ERRNO | libc::ENOSYS as u32);
        if sees_blocking {
            let blocks = [is(rt_sigprocmask), equals(argument(0), libc::SIG_BLOCK as u32)];
            this.rule(&[&blocks[..], &[has_any(1, -1), has_any(2, -1)]].concat(), SECCOMP_RET_TRAP);
        }
        this.rule(&[is(rt_sigprocmask)], SECCOMP_RET_ALLOW);

        // SAFETY: no preconditions.
        let [vdso, loader] = [libc::AT_SYSINFO_EHDR, libc::AT_BASE]
            .map(|it| unsafe { libc::getauxval(it) } as usize);
        let has_sanitizer = crate::tools::present();
        modules::for_each(|module| {
            let code = code_of(&module);
            // These wait for real threads. Nothing would end a wait of other code, such as OpenMP's,
            // and one with a time is a sleep.
            if module.is_libc() || module.contains(loader) {
                let is_untimed = [&[is(futex)], &is_null(3)[..]].concat();
                this.rule_within(code.clone(), &is_untimed, SECCOMP_RET_ALLOW);
            }
            if module.is_libc() {
                // A report takes back the SIGPIPE that it may have caused.
                this.rule_within(code.clone(), &[is(rt_sigtimedwait)], SECCOMP_RET_ALLOW);
                // It tries to reach nscd, syslog and the console.
                let is_local = equals(argument(0), libc::AF_UNIX as u32);
                this.rule_within(code.clone(), &[is(socket), is_local], QUIETLY);
                this.rule_within(code.clone(), &[is(openat), has_any(2, libc::O_NOCTTY)], QUIETLY);
                let is_thread = has_any(0, libc::CLONE_THREAD);
                this.rule_within(code.clone(), &[is(clone), is_thread], SECCOMP_RET_ALLOW);
                this.rule_within(code, &[], SECCOMP_RET_TRAP);
            } else if module.contains(vdso) {
                // Whether it needs the kernel to read a clock depends on the machine.
                this.rule_within(code, &[], SECCOMP_RET_ALLOW);
            }
        });
        // A sanitizer makes its own calls, and starts a process to find symbols.
        this.rule(&[], if has_sanitizer { SECCOMP_RET_ALLOW } else { SECCOMP_RET_TRAP });
        this
    }

    /// It holds for the calling thread and those that it starts, and cannot be taken away.
    pub fn install(&self) -> Result<()> {
        let program =
            libc::sock_fprog { len: self.0.len() as u16, filter: self.0.as_ptr().cast_mut() };
        // The filter is no defence, and does not need the slower processor that one would.
        let flags = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // SAFETY: the program is whole, and Linux copies it.
        unsafe {
            check(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))?;
            let mode = libc::SECCOMP_SET_MODE_FILTER;
            check(libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program)).map(drop)
        }
    }
}

fn code_of(module: &Module) -> Range<usize> {
    let code = module.segments(libc::PT_LOAD).find(|segment| segment.p_flags & libc::PF_X != 0);
    code.map_or(0..0, |segment| module.extent_of(segment))
}
