//! Looking up names, on the pool.
//!
//! A resolver can take far longer than any deadline. So each look-up works on copies of its
//! arguments, and a fiber that is cancelled leaves it behind.

use core::cell::RefCell;
use core::ffi::{CStr, c_char, c_int};
use core::net::IpAddr;
use core::ptr::{null, null_mut};
use core::slice;

use libc::{addrinfo, sockaddr, socklen_t};

use super::call::Call;
use super::errno::{self, Errno, Result};
use super::handlers::OnSignal;
use super::scheduler::{FOREVER, Lookup};

hooks! {
    fn getaddrinfo(
        host: *const c_char, service: *const c_char, hints: *const addrinfo,
        out: *mut *mut addrinfo,
    ) -> c_int {
        on_fiber |call| if needs_resolver(host, hints) {
            resolver_reply(find_addresses(call, host, service, hints, out))
        } else {
            Code::of(real::getaddrinfo(host, service, hints, out)).reply()
        }
    }
    fn getnameinfo(
        address: *const sockaddr, size: socklen_t, host: *mut c_char, host_room: socklen_t,
        service: *mut c_char, service_room: socklen_t, flags: c_int,
    ) -> c_int {
        on_fiber |call| {
            if address.is_null() || host.is_null() || flags & libc::NI_NUMERICHOST != 0 {
                Code::of(real::getnameinfo(
                    address, size, host, host_room, service, service_room, flags,
                ))
                .reply()
            } else {
                let address = slice::from_raw_parts(address.cast(), size as usize);
                let outputs = [(host, host_room), (service, service_room)];
                resolver_reply(find_names(call, address, outputs, flags))
            }
        }
    }
}

/// What a resolver function returned, and the `errno` of the thread that called it.
#[derive(Clone, Copy, Default)]
pub(super) struct Code(pub(super) c_int, pub(super) c_int);

impl Code {
    pub(super) fn of(code: c_int) -> Self {
        Self(code, errno::get())
    }

    fn reply(self) -> (c_int, Option<Errno>) {
        (self.0, (self.0 == libc::EAI_SYSTEM).then_some(Errno(self.1)))
    }
}

fn resolver_reply(result: Result<Code>) -> (c_int, Option<Errno>) {
    match result {
        Ok(code) => code.reply(),
        Err(Errno::NOMEM) => (libc::EAI_MEMORY, Some(Errno::NOMEM)),
        Err(error) => (libc::EAI_SYSTEM, Some(error)),
    }
}

/// Bytes on the heap, aligned for any C type, that stand for an argument which may be null.
pub(super) struct Block(Option<Vec<u128>>);

impl Block {
    pub(super) fn zeroed(size: usize) -> Result<Self> {
        let (mut words, count) = (Vec::new(), size / size_of::<u128>() + 1);
        words.try_reserve_exact(count)?;
        words.resize(count, 0);
        Ok(Self(Some(words)))
    }

    fn copy_of(bytes: &[u8]) -> Result<Self> {
        let mut block = Self::zeroed(bytes.len())?;
        // SAFETY: there is room.
        unsafe { block.as_ptr::<u8>().copy_from(bytes.as_ptr(), bytes.len()) };
        Ok(block)
    }

    /// # Safety
    /// `text` is null or a C string.
    pub(super) unsafe fn copy_of_text(text: *const c_char) -> Result<Self> {
        if text.is_null() {
            return Ok(Self(None));
        }
        // SAFETY: the caller lends us a C string.
        Self::copy_of(unsafe { CStr::from_ptr(text) }.to_bytes_with_nul())
    }

    pub(super) fn as_ptr<T>(&mut self) -> *mut T {
        self.0.as_mut().map_or(null_mut(), |words| words.as_mut_ptr().cast())
    }
}

/// Runs `lookup` on the pool, and gives it back when it has finished.
pub(super) fn look_up<T: Lookup>(call: Call, lookup: T) -> Result<T> {
    if !call.is_pool_alike() {
        // A new thread has the caller's namespaces, and so its resolver and its network.
        let lookup = RefCell::new(lookup);
        call.caller.on_own_thread(|| lookup.borrow_mut().run());
        return Ok(lookup.into_inner());
    }
    call.caller.look_up(lookup, |perform| call.wait(FOREVER, OnSignal::GoesOn, perform).map(drop))
}

/// # Safety
/// The pointers are valid as for `getaddrinfo`.
unsafe fn needs_resolver(host: *const c_char, hints: *const addrinfo) -> bool {
    // SAFETY: the caller lends us both, or they are null.
    unsafe {
        !host.is_null()
            && hints.as_ref().is_none_or(|hints| hints.ai_flags & libc::AI_NUMERICHOST == 0)
            && !CStr::from_ptr(host).to_str().is_ok_and(|host| host.parse::<IpAddr>().is_ok())
    }
}

struct Addresses {
    host: Block,
    service: Block,
    hints: Option<addrinfo>,
    code: Code,
    list: *mut addrinfo,
}

impl Lookup for Addresses {
    fn run(&mut self) {
        let hints = self.hints.as_ref().map_or(null(), |hints| hints);
        let (host, service) = (self.host.as_ptr(), self.service.as_ptr());
        // SAFETY: the arguments are copies of valid ones.
        self.code = Code::of(unsafe { real::getaddrinfo(host, service, hints, &mut self.list) });
    }
}

impl Drop for Addresses {
    fn drop(&mut self) {
        if !self.list.is_null() {
            // SAFETY: the list is `getaddrinfo`'s, and nobody has claimed it.
            unsafe { libc::freeaddrinfo(self.list) }
        }
    }
}

/// # Safety
/// The pointers are valid as for `getaddrinfo`.
unsafe fn find_addresses(
    call: Call,
    host: *const c_char,
    service: *const c_char,
    hints: *const addrinfo,
    out: *mut *mut addrinfo,
) -> Result<Code> {
    // SAFETY: the caller lends us the arguments.
    unsafe {
        let (host, service) = (Block::copy_of_text(host)?, Block::copy_of_text(service)?);
        let (hints, code) = (hints.as_ref().copied(), Code::default());
        let mut found = look_up(call, Addresses { host, service, hints, code, list: null_mut() })?;
        if found.code.0 == 0 {
            *out = core::mem::replace(&mut found.list, null_mut());
        }
        Ok(found.code)
    }
}

struct Names {
    address: (Block, socklen_t),
    /// The host and the service, each with its room.
    texts: [(Block, socklen_t); 2],
    flags: c_int,
    code: Code,
}

impl Lookup for Names {
    fn run(&mut self) {
        let ((address, size), [host, service]) = (&mut self.address, &mut self.texts);
        let (address, host_text, service_text) =
            (address.as_ptr(), host.0.as_ptr(), service.0.as_ptr());
        // SAFETY: each block is as long as its size says.
        self.code = Code::of(unsafe {
            real::getnameinfo(
                address,
                *size,
                host_text,
                host.1,
                service_text,
                service.1,
                self.flags,
            )
        });
    }
}

/// # Safety
/// Each output is null, or has room for that many bytes.
unsafe fn find_names(
    call: Call,
    address: &[u8],
    outputs: [(*mut c_char, socklen_t); 2],
    flags: c_int,
) -> Result<Code> {
    let room_for = |(text, room): (*mut c_char, socklen_t)| -> Result<_> {
        Ok((if text.is_null() { Block(None) } else { Block::zeroed(room as usize)? }, room))
    };
    let address = (Block::copy_of(address)?, address.len() as socklen_t);
    let texts = [room_for(outputs[0])?, room_for(outputs[1])?];
    let mut found = look_up(call, Names { address, texts, flags, code: Code::default() })?;
    for ((text, room), (block, _)) in outputs.into_iter().zip(&mut found.texts) {
        if found.code.0 == 0 && !text.is_null() && room > 0 {
            // SAFETY: the resolver wrote a C string that fits in the caller's room.
            unsafe { libc::strcpy(text, block.as_ptr()) };
        }
    }
    Ok(found.code)
}
