//! Buffered streams
//!
//! A stream buffers reading and writing, over a descriptor or over functions of your own. Its
//! calls follow the rules of the blocking calls, and one that fails loses no byte: what it has
//! read stays in the stream for the next call, and so does what it has yet to send.
//!
//! One fiber may read while another writes. Calls in the same direction take turns.

mod buffer;
mod halves;
mod options;

use core::ffi::{c_char, c_int, c_void};

use self::halves::IoStream;
use self::options::IoStreamOptions;
use crate::ptr::{Out, Ptr, Size, store};
use crate::sched::scheduler::options::read;
use crate::sched::sys::{Errno, SignedSize, ToC, free};

/// Makes a stream over `fd` and stores it in `out`, or NULL if that fails. `options` may be NULL.
/// If they give a function, `fd` may be -1. It works outside a fiber too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_stream_new(
    out: Option<Out<Option<Ptr<IoStream>>>>,
    fd: c_int,
    options: *const IoStreamOptions,
) -> c_int {
    let stream = match out {
        // SAFETY: the caller's contract.
        Some(_) => unsafe { read(options).and_then(|it| IoStream::new(fd, &it)) },
        None => Err(Errno::INVAL),
    };
    store(out, stream.ok());
    stream.map(drop).to_c()
}

/// Frees the stream and whatever it still holds. It neither flushes nor closes the descriptor.
/// NULL does nothing.
///
/// # Safety
/// No call on it is in progress.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_stream_free(stream: Option<Ptr<IoStream>>) {
    if let Some(stream) = stream {
        // SAFETY: the caller's contract.
        unsafe { free(stream) }
    }
}

/// Reads up to `length` bytes, waiting for the first. Returns how many, or 0 at the end.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_stream_read(
    stream: Ptr<IoStream>,
    buffer: *mut c_void,
    length: Size,
    deadline: u64,
) -> SignedSize {
    // SAFETY: the caller's contract.
    stream.with_input(deadline, |input| unsafe { input.read(buffer, length) }).to_c()
}

/// Reads exactly `length` bytes and returns `length`, or 0 at the end. If the input ends part-way
/// it returns `-EPIPE`, and those bytes can still be read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_stream_read_exact(
    stream: Ptr<IoStream>,
    buffer: *mut c_void,
    length: Size,
    deadline: u64,
) -> SignedSize {
    let result = stream.with_input(deadline, |input| match input.gather(length)? {
        0 => Ok(0),
        held if held < length => Err(Errno::PIPE),
        // SAFETY: the caller has room for `length` bytes.
        _ => Ok(unsafe { input.take(buffer.cast(), length) }),
    });
    result.to_c()
}

/// Reads a line into the `size` bytes at `line`, with its newline and a NUL after that. Returns its
/// length with the newline, or 0 at the end. The last line may have no newline.
///
/// If the next `size - 1` bytes hold no newline, it returns `-EMSGSIZE` and leaves them unread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_stream_read_line(
    stream: Ptr<IoStream>,
    line: *mut c_char,
    size: Size,
    deadline: u64,
) -> SignedSize {
    let result = stream.with_input(deadline, |input| {
        let length = input.gather_line(size.checked_sub(1).ok_or(Errno::INVAL)?)?;
        // SAFETY: the caller has room for `size` bytes, and the length is less.
        unsafe {
            line.add(length).write(0);
            Ok(input.take(line.cast(), length))
        }
    });
    result.to_c()
}

/// Copies the next `length` bytes and leaves them unread. Returns how many, which is fewer only if
/// the input ends first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_stream_peek(
    stream: Ptr<IoStream>,
    buffer: *mut c_void,
    length: Size,
    deadline: u64,
) -> SignedSize {
    let result = stream.with_input(deadline, |input| {
        let count = input.gather(length)?.min(length);
        // SAFETY: the caller has room for `length` bytes.
        Ok(unsafe { input.copy(buffer.cast(), count) })
    });
    result.to_c()
}

/// Adds all `length` bytes to the stream's output and returns 0, or fails and adds none. If they do
/// not fit in the buffer beside the earlier output, it flushes that first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_stream_write(
    stream: Ptr<IoStream>,
    buffer: *const c_void,
    length: Size,
    deadline: u64,
) -> c_int {
    // SAFETY: the caller's contract.
    stream.with_output(deadline, |it| unsafe { it.write(buffer.cast(), length) }).to_c()
}

/// Sends all of the stream's output, and returns 0. If it fails, it can be called again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_stream_flush(stream: Ptr<IoStream>, deadline: u64) -> c_int {
    stream.with_output(deadline, |output| output.flush()).to_c()
}
