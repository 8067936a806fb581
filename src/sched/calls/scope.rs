//! Scopes
//!
//! A scope owns the fibers that are spawned in it, its members. Closing it waits for them all, so
//! they may use the local variables of the fiber that opened it:
//!
//! ```c
//! xco_fiber_scope_t *scope;
//! if (xco_fiber_scope_open(&scope, NULL) < 0)
//!     return -ENOMEM;
//! int error = 0;
//! for (int i = 0; i < count && error == 0; i++)
//!     error = xco_fiber_scope_spawn(scope, fetch, &pages[i], NULL);
//! int failure = xco_fiber_scope_close(scope);    // a member's first failure, or 0
//! return failure < 0 ? failure : error;
//! ```
//!
//! The first failure of a member cancels the others. So does cancelling the opener, once it has no
//! shield up, and that goes on down through the scopes that members have opened. A cancelled member
//! that returns `-ECANCELED` has not failed.

use core::ffi::{c_int, c_void};
use core::mem::offset_of;

use crate::ptr::{Out, Ptr, Size, store};
use crate::sched::fiber::{Body, Call, Fiber, FiberScope};
use crate::sched::scheduler::options::{self, FiberFn, FiberOptions, Options};
use crate::sched::sys::{Errno, ToC, keeping_errno};

/// Flag: a member's failure does not cancel the others.
pub const XCO_FIBER_KEEP_GOING: u64 = 1;
/// Flag: any idle thread of the same `xco_sched_main` may take a member that has not started. Once
/// started it never moves, and it and its descendants may spawn into the scope and cancel it from
/// there. Members start in no set order. The flag has no effect on any other scheduler, with a seed
/// or on the virtual clock.
pub const XCO_FIBER_SPREAD: u64 = 2;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct FiberScopeOptions {
    pub size: Size,
    /// The most members at once, or 0 for no limit.
    pub limit: Size,
    pub flags: u64,
}

impl Options for FiberScopeOptions {
    const FIRST_SIZE: usize = offset_of!(Self, flags) + size_of::<u64>();
}

/// Opens a scope and stores it in `out`, or NULL if that fails. `options` may be NULL. The calling
/// fiber must close it before it returns. Outside a fiber this gives `-EPERM`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_fiber_scope_open(
    out: Option<Out<Option<Ptr<FiberScope>>>>,
    options: *const FiberScopeOptions,
) -> c_int {
    let open = || {
        let fiber = Fiber::current().ok_or(Errno::PERM)?;
        // SAFETY: the caller's contract.
        let FiberScopeOptions { limit, flags, .. } = unsafe { options::read(options)? };
        if out.is_none() || flags & !(XCO_FIBER_KEEP_GOING | XCO_FIBER_SPREAD) != 0 {
            return Err(Errno::INVAL);
        }
        let limit = if limit == 0 { usize::MAX } else { limit };
        let keeps_going = flags & XCO_FIBER_KEEP_GOING != 0;
        if flags & XCO_FIBER_SPREAD == 0 {
            fiber.open_scope(limit, keeps_going)
        } else {
            fiber.open_spreading_scope(limit, keeps_going)
        }
    };
    let scope = open();
    store(out, scope.ok());
    scope.map(drop).to_c()
}

/// Queues a member that runs `body(arg)`. Any fiber of the scheduler may call it until the scope's
/// close has returned. `options` may be NULL. A cancelled scope gives `-ECANCELED`.
///
/// Once this has returned 0, `body` runs even if the member is cancelled first, so that it can free
/// what it was given. Only if it can get no stack is `options->discard` called in its place, and
/// the member fails with `-ENOMEM`. If this call fails, neither is called.
///
/// In a scope with a limit this is a blocking call, which waits until a member ends. If a member
/// or one of its descendants waited, that could deadlock, so their spawns put the body in a queue.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_fiber_scope_spawn(
    scope: Option<Ptr<FiberScope>>,
    body: FiberFn,
    arg: *mut c_void,
    options: *const FiberOptions,
) -> c_int {
    let (Some(scope), Some(body)) = (scope, body) else { return Errno::INVAL.to_c() };
    let (body, arg) = (Body::Member(body), arg.expose_provenance());
    if options.is_null() && scope.is_plain() {
        // SAFETY: the caller's contract.
        return scope.spawn_plainly(unsafe { Call::new(body, arg, None) }).to_c();
    }
    // SAFETY: the caller's contract.
    unsafe { spawn_with(scope, body, arg, options) }
}

/// # Safety
/// As for `xco_fiber_scope_spawn`.
#[inline(never)]
unsafe fn spawn_with(
    scope: Ptr<FiberScope>,
    body: Body,
    arg: usize,
    options: *const FiberOptions,
) -> c_int {
    // SAFETY: the caller's contract.
    let spawn = unsafe { FiberOptions::read(options, body, arg) };
    let start = || spawn.and_then(|mut spawn| scope.spawn(&mut spawn)).to_c();
    if scope.limit == usize::MAX { start() } else { keeping_errno(start) }
}

/// Cancels every member, and refuses new ones. It does not cancel the opener. NULL does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_fiber_scope_cancel(scope: Option<Ptr<FiberScope>>) {
    scope.inspect(|scope| scope.cancel());
}

/// Waits until every member has ended, whatever happens meanwhile, and frees the scope. If the
/// caller's pushed deadline passes first, the scope is cancelled.
///
/// Returns the first failure of a member. If there was none, it returns `-ECANCELED` or
/// `-ETIMEDOUT` if the caller's cancellation or deadline reached a member, and otherwise 0. For any
/// caller but the opener it returns `-EPERM`, and the scope stays open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_fiber_scope_close(scope: Option<Ptr<FiberScope>>) -> c_int {
    match scope {
        None => Errno::INVAL.to_c(),
        Some(scope) if Fiber::current() != Some(scope.opener) => Errno::PERM.to_c(),
        // SAFETY: the caller's contract.
        Some(scope) => unsafe { scope.close() }.to_c(),
    }
}
