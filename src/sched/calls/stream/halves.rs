//! The two directions of a stream. A call holds the mutex of its direction from start to end, so
//! that buffer stays in place while the kernel or the program's function is using it.

use core::cell::RefCell;
use core::ffi::{c_int, c_void};

use super::buffer::Buffer;
use super::options::IoStreamOptions;
use crate::event::semaphore::Mutex;
use crate::ptr::Ptr;
use crate::sched::calls::request::Target;
use crate::sched::driver::{Kind, Operation, System, system};
use crate::sched::fiber::Fiber;
use crate::sched::sys::{Errno, Result, SignedSize, allocate, keeping_errno};

/// A server may have a stream for each of very many connections. It has few for files, where the
/// system calls are most of the cost.
const DEFAULT_BUFFER_SIZE: usize = 4096;
const FILE_BUFFER_SIZE: usize = 64 << 10;

pub struct IoStream {
    /// For a direction that has no function in the options.
    target: Option<Target>,
    options: IoStreamOptions,
    input: Half,
    output: Half,
}

struct Half {
    mutex: Mutex,
    /// Never borrowed across a wait or a call into C.
    buffer: RefCell<Buffer>,
}

fn is_file(fd: c_int) -> bool {
    keeping_errno(|| system().describe(fd, &Operation::Sync)).is_ok_and(|it| it.kind == Kind::File)
}

impl IoStream {
    /// # Safety
    /// The functions of the options can be called with their context until the stream is freed.
    pub(super) unsafe fn new(fd: c_int, options: &IoStreamOptions) -> Result<Ptr<Self>> {
        let target = (fd >= 0).then(|| Target::new(fd));
        if target.is_none() && options.read.is_none() && options.write.is_none() {
            return Err(Errno::BADF);
        }
        let size = match options.buffer_size {
            0 if target.is_some() && is_file(fd) => FILE_BUFFER_SIZE,
            0 => DEFAULT_BUFFER_SIZE,
            size => size,
        };
        let half = || Half { mutex: Mutex::new(1), buffer: RefCell::new(Buffer::new(size)) };
        Ok(allocate()?.write(Self { target, options: *options, input: half(), output: half() }))
    }
}

impl Ptr<IoStream> {
    /// Waits for the calling fiber's turn to read, and makes the call.
    #[inline(always)]
    pub(super) fn with_input<R>(
        self,
        deadline: u64,
        call: impl FnOnce(Input) -> Result<R>,
    ) -> Result<R> {
        call(Input(DirectionHold::take(self, field!(self, input), deadline)?))
    }

    /// The same for writing.
    #[inline(always)]
    pub(super) fn with_output<R>(
        self,
        deadline: u64,
        call: impl FnOnce(Output) -> Result<R>,
    ) -> Result<R> {
        call(Output(DirectionHold::take(self, field!(self, output), deadline)?))
    }
}

/// One call's hold on one direction.
struct DirectionHold {
    stream: Ptr<IoStream>,
    half: Ptr<Half>,
    deadline: u64,
}

impl DirectionHold {
    /// A call that the buffer serves makes no request, so it is counted here towards a yield.
    #[inline(always)]
    fn take(stream: Ptr<IoStream>, half: Ptr<Half>, deadline: u64) -> Result<Self> {
        let fiber = Fiber::calling_fairly(deadline)?;
        if !half.mutex.take_permit() {
            Self::wait(fiber, half, deadline)?;
        }
        Ok(Self { stream, half, deadline })
    }

    #[cold]
    fn wait(fiber: Ptr<Fiber>, half: Ptr<Half>, deadline: u64) -> Result<usize> {
        Errno::decode(fiber.wait_event(field!(half, mutex.acquire), None, deadline) as isize)
    }

    #[inline(always)]
    fn held(&self) -> usize {
        self.half.buffer.borrow().bytes().len()
    }

    /// Calls one of the program's functions under the rules of a request. Like TLS with a fast
    /// peer, it may never wait, and would then starve other fibers and outlast a pushed deadline.
    fn call(&self, function: impl FnOnce() -> SignedSize) -> Result<usize> {
        Fiber::calling_fairly(self.deadline)?;
        Errno::decode(keeping_errno(function))
    }

    fn target(&self) -> Result<Target> {
        self.stream.target.ok_or(Errno::BADF)
    }
}

impl Drop for DirectionHold {
    #[inline(always)]
    fn drop(&mut self) {
        field!(self.half, mutex).release(1);
    }
}

pub(super) struct Input(DirectionHold);

impl Input {
    /// Reads until `goal` bytes are held or the input ends. Returns how many are held.
    #[inline(always)]
    pub(super) fn gather(&self, goal: usize) -> Result<usize> {
        while self.0.held() < goal && self.read_more(goal)? > 0 {}
        Ok(self.0.held())
    }

    /// Reads until a line of at most `limit` bytes is held, and returns its length.
    #[inline(always)]
    pub(super) fn gather_line(&self, limit: usize) -> Result<usize> {
        loop {
            let held = self.0.held();
            let found = self.0.half.buffer.borrow_mut().find_newline(limit);
            match found {
                Some(index) => return Ok(index + 1),
                None if held >= limit => return Err(Errno::MSGSIZE),
                None if self.read_more(limit)? == 0 => return Ok(held),
                None => {}
            }
        }
    }

    /// Reads once, and returns how many bytes that added.
    #[inline(never)]
    fn read_more(&self, goal: usize) -> Result<usize> {
        let buffer = &self.0.half.buffer;
        let room = buffer.borrow_mut().room(goal).map(core::ptr::from_mut)?;
        // SAFETY: the room is writable and stays in place, and the read says how much it wrote.
        unsafe {
            let count = self.read_into(room.cast(), room.len())?;
            buffer.borrow_mut().commit(count);
            Ok(count)
        }
    }

    /// Takes up to `length` bytes, and waits only for the first.
    ///
    /// # Safety
    /// `to` has room for them.
    #[inline(always)]
    pub(super) unsafe fn read(&self, to: *mut c_void, length: usize) -> Result<usize> {
        // SAFETY: the caller's contract.
        unsafe {
            // The buffer would only cut a large read into pieces.
            if self.0.held() == 0 && !self.0.half.buffer.borrow().has_room_for(length) {
                return self.read_into(to, length);
            }
            Ok(self.take(to.cast(), self.gather(length.min(1))?.min(length)))
        }
    }

    /// One read of the descriptor, or one call of the program's function.
    ///
    /// # Safety
    /// `length` bytes at `buffer` are writable.
    #[inline(never)]
    unsafe fn read_into(&self, buffer: *mut c_void, length: usize) -> Result<usize> {
        let DirectionHold { stream, deadline, .. } = self.0;
        // SAFETY: the caller's contract, and `new` vouches for the function.
        let count = unsafe {
            match (stream.options.read, stream.options.context) {
                (Some(read), context) => self.0.call(|| read(context, buffer, length, deadline)),
                _ => self.0.target()?.perform(Operation::Read { buffer, length }, deadline),
            }
        }?;
        if count > length { Err(Errno::IO) } else { Ok(count) }
    }

    /// Copies the first `count` of the bytes that are held, and returns `count`.
    ///
    /// # Safety
    /// `to` has room for them.
    #[inline(always)]
    pub(super) unsafe fn copy(&self, to: *mut u8, count: usize) -> usize {
        let buffer = self.0.half.buffer.borrow();
        // SAFETY: the caller's contract.
        unsafe { to.copy_from_nonoverlapping(buffer.bytes()[..count].as_ptr(), count) };
        count
    }

    /// `copy`, and they have then been read.
    ///
    /// # Safety
    /// As there.
    #[inline(always)]
    pub(super) unsafe fn take(&self, to: *mut u8, count: usize) -> usize {
        // SAFETY: the caller's contract.
        unsafe { self.copy(to, count) };
        self.0.half.buffer.borrow_mut().consume(count);
        count
    }
}

pub(super) struct Output(DirectionHold);

impl Output {
    /// Only earlier output is sent here. So a failure cannot leave part of these bytes sent.
    ///
    /// # Safety
    /// `length` bytes at `bytes` are readable.
    #[inline(always)]
    pub(super) unsafe fn write(&self, bytes: *const u8, length: usize) -> Result<()> {
        if self.0.stream.options.write.is_none() {
            self.0.target()?;
        }
        if length == 0 {
            return Ok(());
        }
        if length > isize::MAX as usize {
            return Err(Errno::INVAL);
        }
        if !self.0.half.buffer.borrow().has_room_for(length) {
            self.flush()?;
        }
        // SAFETY: the caller's contract.
        let bytes = unsafe { core::slice::from_raw_parts(bytes, length) };
        self.0.half.buffer.borrow_mut().append(bytes)
    }

    #[inline(never)]
    pub(super) fn flush(&self) -> Result<()> {
        let DirectionHold { stream, half, deadline } = self.0;
        while let length @ 1.. = self.0.held() {
            let buffer = half.buffer.borrow().bytes().as_ptr().cast();
            // SAFETY: the bytes stay in place, and `new` vouches for the function.
            let count = unsafe {
                match (stream.options.write, stream.options.context) {
                    (Some(write), it) => self.0.call(|| write(it, buffer, length, deadline)),
                    _ => self.0.target()?.perform(Operation::Write { buffer, length }, deadline),
                }
            }?;
            if count == 0 || count > length {
                return Err(Errno::IO);
            }
            half.buffer.borrow_mut().consume(count);
        }
        Ok(())
    }
}
