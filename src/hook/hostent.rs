//! `gethostbyname_r`, whose answer is a tree of pointers inside the caller's buffer.

use core::ffi::{c_char, c_int};
use core::ptr::null_mut;

use libc::hostent;

use super::call::Call;
use super::errno::Errno;
use super::names::{Block, Code, look_up};
use super::scheduler::Lookup;

hooks! {
    fn gethostbyname_r(
        name: *const c_char, entry: *mut hostent, buffer: *mut c_char, room: usize,
        out: *mut *mut hostent, reason: *mut c_int,
    ) -> c_int {
        on_fiber |call| find_host(call, name, None, HostOutput { entry, buffer, room, out, reason })
    }
    fn gethostbyname2_r(
        name: *const c_char, family: c_int, entry: *mut hostent, buffer: *mut c_char, room: usize,
        out: *mut *mut hostent, reason: *mut c_int,
    ) -> c_int {
        on_fiber |call| {
            find_host(call, name, Some(family), HostOutput { entry, buffer, room, out, reason })
        }
    }
}

/// Where `gethostbyname_r` puts its results.
struct HostOutput {
    entry: *mut hostent,
    buffer: *mut c_char,
    room: usize,
    out: *mut *mut hostent,
    reason: *mut c_int,
}

struct Host {
    name: Block,
    family: Option<c_int>,
    /// The buffer starts `skew` bytes into it, so that it is aligned as the caller's is.
    block: Block,
    skew: usize,
    room: usize,
    entry: hostent,
    is_found: bool,
    reason: c_int,
    code: Code,
}

impl Host {
    fn buffer(&mut self) -> *mut c_char {
        self.block.as_ptr::<c_char>().wrapping_add(self.skew)
    }

    /// Copies the entry to the caller's memory, and makes its pointers point there.
    ///
    /// # Safety
    /// The look-up has succeeded, and `output` is valid as for `gethostbyname_r`.
    unsafe fn move_to(&mut self, output: &HostOutput) {
        let (start, room) = (self.buffer(), self.room);
        let moved = |pointer: *mut c_char| match pointer.addr().wrapping_sub(start.addr()) {
            offset if offset < room => output.buffer.wrapping_add(offset),
            _ => pointer,
        };
        // SAFETY: both buffers have that room, and each list ends in a null pointer.
        unsafe {
            output.buffer.copy_from(start, room);
            let [h_aliases, h_addr_list] =
                [self.entry.h_aliases, self.entry.h_addr_list].map(|list| {
                    let list = moved(list.cast()).cast::<*mut c_char>();
                    let mut item = list;
                    while !item.is_null() && !(*item).is_null() {
                        *item = moved(*item);
                        item = item.add(1);
                    }
                    list
                });
            let h_name = moved(self.entry.h_name);
            *output.entry = hostent { h_name, h_aliases, h_addr_list, ..self.entry };
        }
    }
}

impl Lookup for Host {
    fn run(&mut self) {
        let (name, buffer, room, mut out) =
            (self.name.as_ptr(), self.buffer(), self.room, null_mut());
        let (entry, reason) = (&mut self.entry, &mut self.reason);
        // SAFETY: the name is a copy of a valid one, and the buffer has that room.
        self.code = Code::of(unsafe {
            match self.family {
                Some(af) => real::gethostbyname2_r(name, af, entry, buffer, room, &mut out, reason),
                None => real::gethostbyname_r(name, entry, buffer, room, &mut out, reason),
            }
        });
        self.is_found = !out.is_null();
    }
}

/// # Safety
/// The pointers are valid as for `gethostbyname_r`.
unsafe fn find_host(
    call: Call,
    name: *const c_char,
    family: Option<c_int>,
    output: HostOutput,
) -> (c_int, Option<Errno>) {
    /// The reason that says to look at `errno`.
    const NETDB_INTERNAL: c_int = -1;

    let (skew, room) = (output.buffer.addr() % align_of::<u128>(), output.room);
    // SAFETY: the caller lends us the arguments, and all zeros is a valid `hostent`.
    unsafe {
        let find = || {
            let (name, block) =
                (Block::copy_of_text(name)?, Block::zeroed(room.saturating_add(skew))?);
            let (entry, reason, code) = (core::mem::zeroed(), *output.reason, Code::default());
            look_up(
                call,
                Host { name, family, block, skew, room, entry, is_found: false, reason, code },
            )
        };
        *output.out = null_mut();
        let mut host = match find() {
            Ok(host) => host,
            Err(error) => {
                *output.reason = NETDB_INTERNAL;
                return (error.0, Some(error));
            }
        };
        *output.reason = host.reason;
        if host.is_found {
            host.move_to(&output);
            *output.out = output.entry;
        }
        (host.code.0, (host.code.0 != 0).then_some(Errno(host.code.1)))
    }
}
