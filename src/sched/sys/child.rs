//! Starting, watching and reaping child processes.

use core::ffi::{c_char, c_int, c_short};
use core::mem::{MaybeUninit, zeroed};

use super::io::{Control, control, flags, set_flags};
use super::signal::SignalSet;
use super::{Errno, Owned, Result, c, check, plain};

pub(crate) use c::{SIGKILL, pid_t};

/// What to run. The strings are C's, and each list ends with a null.
pub(crate) struct Command {
    pub(crate) arguments: *const *const c_char,
    /// Null for the parent's.
    pub(crate) environment: *const *const c_char,
    /// Null for the parent's.
    pub(crate) directory: *const c_char,
    /// What becomes the child's 0, 1 and 2. None is the number of another of the three.
    pub(crate) stdio: [Source; 3],
    pub(crate) has_own_group: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Source {
    Inherited,
    Null,
    Copy(c_int),
}

/// Makes a C object in place, lends it to `body`, and destroys it.
///
/// # Safety
/// `init` and `destroy` are the constructor and destructor of a `T`.
unsafe fn with_object<T, R>(
    init: unsafe extern "C" fn(*mut T) -> c_int,
    destroy: unsafe extern "C" fn(*mut T) -> c_int,
    body: impl FnOnce(*mut T) -> Result<R>,
) -> Result<R> {
    let mut object = MaybeUninit::uninit();
    // SAFETY: the caller's contract.
    unsafe {
        Errno::unless_zero(init(object.as_mut_ptr()))?;
        let result = body(object.as_mut_ptr());
        destroy(object.as_mut_ptr());
        result
    }
}

impl Command {
    /// Starts the child with no signal blocked or ignored. Unlike `fork`, `posix_spawn` copies no
    /// page tables and runs none of the program's fork handlers.
    ///
    /// # Safety
    /// The pointers are valid, and there is at least one argument.
    pub(crate) unsafe fn start(&self) -> Result<pid_t> {
        use c::{posix_spawn_file_actions_destroy, posix_spawn_file_actions_init};
        // SAFETY: the caller's contract, and each object is initialised while it is lent.
        unsafe {
            with_object(c::posix_spawnattr_init, c::posix_spawnattr_destroy, |attributes| {
                self.set_attributes(attributes)?;
                with_object(posix_spawn_file_actions_init, posix_spawn_file_actions_destroy, |it| {
                    self.add_actions(it)?;
                    self.spawn(it, attributes)
                })
            })
        }
    }

    /// # Safety
    /// `attributes` is initialised.
    unsafe fn set_attributes(&self, attributes: *mut c::posix_spawnattr_t) -> Result<()> {
        // The group's number is 0 to begin with, which asks for a new group.
        let group = if self.has_own_group { c::POSIX_SPAWN_SETPGROUP } else { 0 };
        let flags = c::POSIX_SPAWN_SETSIGMASK | c::POSIX_SPAWN_SETSIGDEF | group;
        // glibc starts a child with its two reserved signals ignored, unless they are named here.
        let defaulted = SignalSet::all_with_reserved();
        // SAFETY: the caller's contract.
        unsafe {
            Errno::unless_zero(c::posix_spawnattr_setsigmask(attributes, &SignalSet::none().0))?;
            Errno::unless_zero(c::posix_spawnattr_setsigdefault(attributes, &defaulted.0))?;
            Errno::unless_zero(c::posix_spawnattr_setflags(attributes, flags as c_short))
        }
    }

    /// # Safety
    /// As for `start`, and `actions` is initialised.
    unsafe fn add_actions(&self, actions: *mut c::posix_spawn_file_actions_t) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe {
            for (target, source) in (0..).zip(self.stdio) {
                Errno::unless_zero(match source {
                    Source::Inherited => 0,
                    Source::Copy(fd) => c::posix_spawn_file_actions_adddup2(actions, fd, target),
                    Source::Null => {
                        let path = c"/dev/null".as_ptr();
                        c::posix_spawn_file_actions_addopen(actions, target, path, c::O_RDWR, 0)
                    }
                })?;
            }
            if self.directory.is_null() {
                return Ok(());
            }
            Errno::unless_zero(c::posix_spawn_file_actions_addchdir_np(actions, self.directory))
        }
    }

    /// # Safety
    /// As for `start`, and both objects are initialised.
    unsafe fn spawn(
        &self,
        actions: *const c::posix_spawn_file_actions_t,
        attributes: *const c::posix_spawnattr_t,
    ) -> Result<pid_t> {
        let (mut id, given) = (0, self.environment);
        let environment = if given.is_null() { native::environment() } else { given };
        // SAFETY: the caller's contract. Despite its types, the call writes to neither list.
        Errno::unless_zero(unsafe {
            let (name, arguments) = (*self.arguments, self.arguments.cast());
            c::posix_spawnp(&mut id, name, actions, attributes, arguments, environment.cast())
        })?;
        Ok(id)
    }
}

/// Whether the descriptor is open, and stays so in a new program.
pub(crate) fn is_inherited(fd: c_int) -> Result<bool> {
    match control(fd, Control::GetCloseOnExec, 0) {
        Err(Errno::BADF) => Ok(false),
        flags => Ok(flags? & c::FD_CLOEXEC == 0),
    }
}

pub(crate) fn make_blocking(fd: c_int) -> Result<()> {
    let before = flags(fd)?;
    if before & c::O_NONBLOCK == 0 { Ok(()) } else { set_flags(fd, before & !c::O_NONBLOCK) }
}

/// The child's status if it has ended, and it is then gone. With `blocks`, waits for that.
pub(crate) fn reap(id: pid_t, blocks: bool) -> Result<Option<c_int>> {
    let mut status = 0;
    loop {
        // SAFETY: the status is writable.
        match check(unsafe { c::waitpid(id, &mut status, if blocks { 0 } else { c::WNOHANG }) }) {
            Err(Errno::INTR) => {}
            reaped => return Ok((reaped? != 0).then_some(status)),
        }
    }
}

/// What `reap` would return now, but the child stays, and keeps its id.
pub(crate) fn peek(id: pid_t) -> Result<Option<c_int>> {
    const DUMPED_CORE: c_int = 0x80;
    let flags = c::WEXITED | c::WNOHANG | c::WNOWAIT;
    // SAFETY: all zeros is a valid `siginfo_t`, and the call fills in the fields of a child.
    let (code, status) = unsafe {
        let mut info: c::siginfo_t = zeroed();
        check(c::waitid(c::P_PID, id as c::id_t, &mut info, flags))?;
        (info.si_code, info.si_status())
    };
    Ok(match code {
        c::CLD_EXITED => Some((status & 0xff) << 8),
        c::CLD_KILLED => Some(status),
        c::CLD_DUMPED => Some(status | DUMPED_CORE),
        _ => None,
    })
}

/// Whether the id is that of a child of this process that nobody has reaped.
pub(crate) fn is_unreaped(id: pid_t) -> bool {
    peek(id) != Err(Errno::CHILD)
}

/// A negative `target` is a process group.
pub(crate) fn kill(target: pid_t, signal: c_int) -> Result<()> {
    plain::kill(target, signal).map(drop)
}

pub(crate) use native::watch;

#[cfg(target_os = "linux")]
mod native {
    use super::*;

    pub(super) fn environment() -> *const *const c_char {
        unsafe extern "C" {
            static mut environ: *const *const c_char;
        }
        // SAFETY: as with `getenv`, the program must not change it on another thread meanwhile.
        unsafe { environ }
    }

    /// A close-on-exec descriptor that is readable from when the process has ended.
    pub(crate) fn watch(id: pid_t) -> Result<Owned> {
        // SAFETY: it touches no memory of ours.
        check(unsafe { c::syscall(c::SYS_pidfd_open, id, 0) })
            .and_then(|fd| Owned::above_standard(fd as c_int))
    }
}

#[cfg(not(target_os = "linux"))]
mod native {
    use core::ptr::{null, null_mut};

    use super::*;

    pub(super) fn environment() -> *const *const c_char {
        // SAFETY: as on Linux.
        unsafe { (*c::_NSGetEnviron()).cast_const().cast() }
    }

    /// A kqueue whose one event is never taken, so that it stays readable. No child inherits one.
    pub(crate) fn watch(id: pid_t) -> Result<Owned> {
        let exit = c::kevent {
            ident: id as usize,
            filter: c::EVFILT_PROC,
            flags: c::EV_ADD,
            fflags: c::NOTE_EXIT,
            data: 0,
            udata: null_mut(),
        };
        let queue = Owned::above_standard(plain::kqueue()?)?;
        // SAFETY: there is one change, and no room is offered for events.
        check(unsafe { c::kevent(queue.0, &exit, 1, null_mut(), 0, null()) }).map(|_| queue)
    }
}
