//! The caller's memory. A pointer that can lead to none gives `EFAULT`.

use core::ffi::{CStr, c_char};
use core::ops::{Deref, DerefMut};

use libc::{iovec, sockaddr, socklen_t};

use crate::sched::sys::{Errno, Result};
use crate::sim::model::disk::SECTOR;
use crate::sim::model::fail_if;
use crate::sim::model::net::Received;

/// # Invariants
/// Each part is as `new` requires, and the lengths add up to `length`.
#[derive(Clone, Copy)]
pub struct Parts<'a> {
    parts: &'a [iovec],
    pub length: usize,
}

/// A copy of several parts in one piece. It is aligned as `O_DIRECT` demands exactly if they all
/// are, so a file can judge them by it.
pub struct Joined {
    room: Vec<u8>,
    start: usize,
}

impl Deref for Joined {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.room[self.start..]
    }
}

impl DerefMut for Joined {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.room[self.start..]
    }
}

pub enum Gathered<'a> {
    Borrowed(&'a [u8]),
    Copied(Joined),
}

impl Deref for Gathered<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Copied(bytes) => bytes,
        }
    }
}

/// Whether Linux never maps anything at the address.
#[inline(always)]
fn is_wild(address: usize) -> bool {
    !(0x1_0000..1 << if cfg!(target_arch = "x86_64") { 47 } else { 63 }).contains(&address)
}

pub fn one_part(buffer: *const libc::c_void, length: usize) -> [iovec; 1] {
    [iovec { iov_base: buffer.cast_mut(), iov_len: length }]
}

impl<'a> Parts<'a> {
    /// # Safety
    /// Each part is null or has its length, and is writable if it is to be filled.
    #[inline]
    pub unsafe fn new(parts: &'a [iovec]) -> Result<Self> {
        let mut length = 0usize;
        for part in parts {
            if is_wild(part.iov_base.addr()) && part.iov_len > 0 {
                return Err(Errno(libc::EFAULT));
            }
            length = length.saturating_add(part.iov_len);
        }
        // Several parts are copied into one piece, and Linux never moves more than that in a call.
        let most = if parts.len() > 1 { i32::MAX as usize } else { isize::MAX as usize };
        fail_if(length > most, libc::EINVAL).map(|()| Self { parts, length })
    }

    /// # Safety
    /// `parts` is null or has `count` entries, which are as for `new`.
    pub unsafe fn from_c(parts: *const iovec, count: usize) -> Result<Self> {
        if count > libc::UIO_MAXIOV as usize {
            return Err(Errno::INVAL);
        }
        // SAFETY: the caller's contract.
        unsafe { Self::new(readable(parts, count)?) }
    }

    /// The pieces that are left when the first `skip` bytes are done.
    fn after(self, mut skip: usize) -> impl Iterator<Item = (*mut u8, usize)> {
        self.parts.iter().map(move |part| {
            let skipped = skip.min(part.iov_len);
            skip -= skipped;
            (part.iov_base.cast::<u8>().wrapping_add(skipped), part.iov_len - skipped)
        })
    }

    /// An empty copy, with room for the bytes from `start` on.
    fn joined(self, start: usize) -> Joined {
        const UNIT: usize = SECTOR as usize;
        let is_aligned =
            self.after(start).all(|(at, size)| size == 0 || (at.addr() | size) % UNIT == 0);
        let mut room = Vec::<u8>::with_capacity(self.length - start + UNIT);
        room.resize(room.as_ptr().addr().wrapping_neg() % UNIT + usize::from(!is_aligned), 0);
        Joined { start: room.len(), room }
    }

    /// The bytes from `start` on, in one piece.
    #[inline]
    pub fn gather(self, start: usize) -> Gathered<'a> {
        // SAFETY: the contract of `new`.
        let mut pieces =
            self.after(start).map(|(at, size)| unsafe { readable(at, size) }.unwrap_or(&[]));
        if self.parts.len() == 1 {
            return Gathered::Borrowed(pieces.next().unwrap_or_default());
        }
        let mut whole = self.joined(start);
        pieces.for_each(|piece| whole.room.extend_from_slice(piece));
        Gathered::Copied(whole)
    }

    /// Lets `fill` write to the room from `start` on as one piece.
    #[inline]
    pub fn scatter(
        self,
        start: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<Received>,
    ) -> Result<Received> {
        // SAFETY: the contract of `new`.
        let mut pieces =
            self.after(start).map(|(at, size)| unsafe { writable(at, size) }.unwrap_or_default());
        if self.parts.len() == 1 {
            return fill(pieces.next().unwrap_or_default());
        }
        let mut whole = self.joined(start);
        whole.room.resize(whole.start + self.length - start, 0);
        let received = fill(&mut whole)?;
        let mut rest = &whole[..received.count];
        for piece in pieces {
            let (now, later) = rest.split_at(piece.len().min(rest.len()));
            piece[..now.len()].copy_from_slice(now);
            rest = later;
        }
        Ok(received)
    }
}

/// # Safety
/// `text` is null, or a C string that lasts as long as the result is used.
pub unsafe fn bytes_of<'a>(text: *const c_char) -> Result<&'a [u8]> {
    fail_if(is_wild(text.addr()), libc::EFAULT)?;
    // SAFETY: the caller's contract.
    Ok(unsafe { CStr::from_ptr(text) }.to_bytes())
}

/// # Safety
/// `start` is null, or has `count` elements that stay readable as long as the result is used.
pub unsafe fn readable<'a, T>(start: *const T, count: usize) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    fail_if(is_wild(start.addr()) || isize::try_from(count).is_err(), libc::EFAULT)?;
    // SAFETY: the caller's contract.
    Ok(unsafe { std::slice::from_raw_parts(start, count) })
}

/// # Safety
/// As `readable`, and nothing else uses the bytes meanwhile.
pub unsafe fn writable<'a, T>(start: *mut T, count: usize) -> Result<&'a mut [T]> {
    if count == 0 {
        return Ok(&mut []);
    }
    fail_if(is_wild(start.addr()) || isize::try_from(count).is_err(), libc::EFAULT)?;
    // SAFETY: the caller's contract.
    Ok(unsafe { std::slice::from_raw_parts_mut(start, count) })
}

/// # Safety
/// `at` is null, or leads to a value that nothing else uses as long as the result is.
pub unsafe fn required<'a, T>(at: *mut T) -> Result<&'a mut T> {
    fail_if(is_wild(at.addr()), libc::EFAULT)?;
    // SAFETY: the caller's contract.
    Ok(unsafe { &mut *at })
}

/// `required`, for an argument that may be null.
///
/// # Safety
/// As for that.
pub unsafe fn optional<'a, T>(at: *mut T) -> Result<Option<&'a mut T>> {
    // SAFETY: the caller's contract.
    (!at.is_null()).then(|| unsafe { required(at) }).transpose()
}

/// # Safety
/// `from` is null or readable.
pub unsafe fn load<T>(from: *const T) -> Result<T> {
    fail_if(is_wild(from.addr()), libc::EFAULT)?;
    // SAFETY: the caller's contract.
    Ok(unsafe { from.read_unaligned() })
}

/// # Safety
/// `out` is null or writable.
pub unsafe fn store<T>(out: *mut T, value: T) -> Result<()> {
    fail_if(is_wild(out.addr()), libc::EFAULT)?;
    // SAFETY: the caller's contract.
    unsafe { out.write_unaligned(value) };
    Ok(())
}

/// # Safety
/// `address` is null, or has `size` bytes that outlast the result.
pub unsafe fn address_bytes<'a>(address: *const sockaddr, size: socklen_t) -> Option<&'a [u8]> {
    // SAFETY: the caller's contract.
    unsafe { readable(address.cast(), size as usize) }.ok().filter(|bytes| !bytes.is_empty())
}

/// Stores as much of the address as fits, and its whole length.
///
/// # Safety
/// One of the pointers is null, or `out` has room for `*size` bytes.
pub unsafe fn store_address(bytes: &[u8], out: *mut sockaddr, size: *mut socklen_t) {
    if !is_wild(out.addr()) && !is_wild(size.addr()) {
        // SAFETY: the caller's contract.
        unsafe {
            out.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len().min(*size as usize));
            *size = bytes.len() as socklen_t;
        }
    }
}
