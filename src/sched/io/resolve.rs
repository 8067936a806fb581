//! From text to addresses. A name is looked up on the pool.

use core::cell::Cell;
use core::ffi::{CStr, c_char, c_int};
use core::fmt;
use core::mem::zeroed;
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use core::ptr::{null, null_mut};

use super::address::IoAddress;
use super::socket::XCO_IO_DATAGRAM;
use crate::event::Latch;
use crate::ptr::Ptr;
use crate::sched::fiber::Errand;
use crate::sched::os::{Errno, Result, ToC, allocate, free};
use crate::sched::pool::{Job, JobKind};
use crate::sched::{Fiber, Sched};

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Listen,
    Connect,
}

/// Where addresses are collected. Those beyond its capacity are dropped.
pub(super) struct Found {
    start: *mut IoAddress,
    capacity: usize,
    count: Cell<usize>,
}

impl Found {
    /// # Safety
    /// There is room for `capacity` addresses at `start`, for as long as this is used.
    pub(super) unsafe fn new(start: *mut IoAddress, capacity: usize) -> Self {
        Self { start, capacity, count: Cell::new(0) }
    }

    fn push(&self, address: IoAddress) {
        if self.count.get() < self.capacity {
            // SAFETY: there is room.
            unsafe { self.start.add(self.count.replace(self.count.get() + 1)).write(address) };
        }
    }

    pub(super) fn as_slice(&self) -> &[IoAddress] {
        // SAFETY: that many have been written.
        unsafe { core::slice::from_raw_parts(self.start, self.count.get()) }
    }
}

/// One call of `getaddrinfo`.
struct Query {
    host: [u8; 256],
    port: u16,
    answer: Cell<Result<*mut libc::addrinfo>>,
}

impl Query {
    fn new(name: &[u8], port: u16) -> Result<Self> {
        let mut host = [0; 256];
        host[..255].get_mut(..name.len()).ok_or(Errno::INVAL)?.copy_from_slice(name);
        Ok(Self { host, port, answer: Cell::new(Err(Errno::CANCELED)) })
    }

    fn ask(&self) {
        let mut list = null_mut();
        // SAFETY: all zeros is a valid hint, and the host ends in a NUL.
        let code = unsafe {
            // Any one type will do: without one, each address is listed several times.
            let hints = libc::addrinfo { ai_socktype: libc::SOCK_STREAM, ..zeroed() };
            libc::getaddrinfo(self.host.as_ptr().cast(), null(), &hints, &mut list)
        };
        self.answer.set(match code {
            0 => Ok(list),
            libc::EAI_AGAIN => Err(Errno::AGAIN),
            libc::EAI_MEMORY => Err(Errno::NOMEM),
            libc::EAI_SYSTEM => Err(Errno(Errno::last().0.max(1))),
            _ => Err(Errno(libc::ENOENT)),
        });
    }

    fn copy_to(&self, found: &Found) -> Result<()> {
        let mut next = self.answer.get()?;
        // SAFETY: the list is `getaddrinfo`'s.
        while let Some(info) = unsafe { next.as_ref() } {
            // SAFETY: as above.
            let address = unsafe { IoAddress::copy_of(info.ai_addr, info.ai_addrlen) };
            if let Some(mut address) = address.as_ip() {
                address.set_port(self.port);
                found.push(IoAddress::ip(address));
            }
            next = info.ai_next;
        }
        if found.count.get() == 0 { Err(Errno(libc::ENOENT)) } else { Ok(()) }
    }
}

impl Drop for Query {
    fn drop(&mut self) {
        if let Ok(list) = self.answer.get() {
            // SAFETY: the list is `getaddrinfo`'s.
            unsafe { libc::freeaddrinfo(list) }
        }
    }
}

/// A resolver can hang for far longer than any deadline. So the job is on the heap, where the fiber
/// can leave it behind.
struct Lookup {
    job: Job,
    query: Query,
    asker: Ptr<Asker>,
}

/// The fiber's side of a look-up. `lookup` is gone once `done` is set.
struct Asker {
    sched: Ptr<Sched>,
    lookup: Ptr<Lookup>,
    found: *const Found,
    result: Cell<Option<Result<()>>>,
    done: Latch,
}

static LOOKUP: JobKind = JobKind {
    // SAFETY: this kind is only ever given to a look-up's job.
    run: |job| unsafe { container_of!(job, Lookup, job) }.query.ask(),
    // SAFETY: as above. It was not abandoned, so its fiber is still waiting.
    finish: |job| unsafe {
        let lookup = container_of!(job, Lookup, job);
        let asker = lookup.asker;
        asker.result.set(Some(lookup.query.copy_to(&*asker.found)));
        dispose(job);
        asker.done().set(0);
    },
};

unsafe fn dispose(job: Ptr<Job>) {
    // SAFETY: it is a look-up's job, which nothing else refers to any more.
    unsafe { free(container_of!(job, Lookup, job)) }
}

impl Errand for Ptr<Asker> {
    fn done(&self) -> Ptr<Latch> {
        field!(self, done)
    }

    fn recall(&self) {
        let (pool, job) = (&self.sched.pool, field!(self.lookup, job));
        if pool.withdraw(job) {
            // SAFETY: the pool has given it back.
            unsafe { dispose(job) };
        } else if !pool.abandon(job, dispose) {
            return;
        }
        self.done().set(0);
    }
}

impl fmt::Display for Ptr<Asker> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("looking up a name")
    }
}

fn look_up(query: Query, found: &Found, deadline: u64) -> Result<()> {
    let Some(fiber) = Fiber::current() else {
        query.ask();
        return query.copy_to(found);
    };
    let sched = fiber.sched;
    if sched.is_past(deadline) {
        return Err(Errno::TIMEDOUT);
    }
    let lookup = allocate()?;
    let mut asker = Asker { sched, lookup, found, result: Cell::new(None), done: Latch::new() };
    // SAFETY: `attend` returns only once the look-up will no longer use it.
    let asker = unsafe { Ptr::from_raw(&raw mut asker) };
    lookup.write(Lookup { job: Job::new(sched, &LOOKUP), query, asker });
    // SAFETY: the pool did not take it.
    sched.pool.submit(field!(lookup, job)).inspect_err(|_| unsafe { free(lookup) })?;
    let outcome = fiber.attend(&asker, deadline);
    asker.result.get().unwrap_or(outcome)
}

/// Finds at least one address, or fails.
///
/// # Safety
/// `text` is null or a C string.
pub(super) unsafe fn resolve(
    text: *const c_char,
    purpose: Purpose,
    found: &Found,
    deadline: u64,
) -> Result<()> {
    // SAFETY: the caller's contract.
    let text =
        unsafe { CStr::from_ptr(text.as_ref().map(|_| text).ok_or(Errno::INVAL)?) }.to_bytes();
    if let Some(path) = text.strip_prefix(b"unix:") {
        return IoAddress::unix(path).map(|address| found.push(address));
    }
    let text = str::from_utf8(text).map_err(|_| Errno::INVAL)?;
    if let Ok(address) = text.parse() {
        found.push(IoAddress::ip(address));
        return Ok(());
    }

    let (host, port) = text.rsplit_once(':').ok_or(Errno::INVAL)?;
    let port = port.parse().ok().filter(|_| !port.starts_with('+')).ok_or(Errno::INVAL)?;
    if host.is_empty() {
        let hosts: [IpAddr; 2] = match purpose {
            Purpose::Listen => [Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()],
            Purpose::Connect => [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
        };
        hosts.into_iter().for_each(|host| found.push(IoAddress::ip(SocketAddr::new(host, port))));
        return Ok(());
    }
    // Only the resolver knows the interface in `[fe80::1%eth0]`.
    let scoped = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    let name = match scoped {
        Some(address) if address.contains('%') => address,
        _ if host.contains([':', '[', ']']) => return Err(Errno::INVAL),
        _ => host,
    };
    look_up(Query::new(name.as_bytes(), port)?, found, deadline)
}

/// Stores in `out` up to `capacity` of the addresses that `xco_io_connect` would try, and returns
/// how many. It returns at its deadline even if the resolver does not.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_resolve(
    address: *const c_char,
    flags: c_int,
    out: *mut IoAddress,
    capacity: c_int,
    deadline: u64,
) -> c_int {
    let count = || {
        Fiber::calling()?;
        if flags & !XCO_IO_DATAGRAM != 0 || capacity <= 0 || out.is_null() {
            return Err(Errno::INVAL);
        }
        // SAFETY: the caller's contract.
        unsafe {
            let found = Found::new(out, capacity as usize);
            resolve(address, Purpose::Connect, &found, deadline)?;
            Ok(found.count.get() as c_int)
        }
    };
    count().to_c()
}
