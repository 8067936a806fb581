//! `FILE` streams on simulated descriptors.
//!
//! libc's own streams call the kernel directly, so these are made with `fopencookie`: libc keeps
//! the buffer and does the formatting, and calls us to read, write, seek and close.
//!
//! libc's lock on a stream is turned off. It keeps no fiber of the same thread out, and a simulated
//! thread that waited for it would stop the real one, and so the holder too. Instead, no other code
//! runs in the middle of a call: a stream reads and writes without letting time pass, and `fflush`
//! and `fclose` wait before libc starts. Only a socket or a pipe that is not ready makes a stream
//! wait. libc also locks its list of streams while it flushes them all, so `stdio` does that.

use core::cell::{Cell, RefCell};
use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr::null_mut;
use std::rc::{Rc, Weak};
use std::sync::Mutex;

use libc::{FILE, O_ACCMODE, O_APPEND, O_RDONLY, O_WRONLY, off_t};

use crate::sched::sys::{Errno, Result};
use crate::sim::front::posix::define::reply;
use crate::sim::kernel::{Process, Wait, readable, with_process, writable};
use crate::sim::model::clock::FOREVER;
use crate::sim::model::{Signal, fail_if};

#[repr(C)]
#[derive(Clone, Copy)]
pub struct CookieFunctions {
    read: Option<unsafe extern "C" fn(*const Stream, *mut u8, usize) -> isize>,
    write: Option<unsafe extern "C" fn(*const Stream, *const u8, usize) -> isize>,
    seek: Option<unsafe extern "C" fn(*const Stream, *mut off_t, c_int) -> c_int>,
    close: Option<unsafe extern "C" fn(*const Stream) -> c_int>,
}

unsafe extern "C" {
    fn __fsetlocking(file: *mut FILE, kind: c_int) -> c_int;
    fn __fpurge(file: *mut FILE);
}

/// The cookie of one `FILE`, which holds a count of it until it is closed.
pub struct Stream {
    /// Empty once the process is dead. A global variable may still point to the `FILE`, and libc
    /// flushes it when the real process exits, so it stays open and every use fails.
    process: RefCell<Weak<Process>>,
    fd: c_int,
    file: Cell<*mut FILE>,
    /// How many calls are waiting in the middle of a read or a write.
    waiting: Cell<u32>,
    /// The buffer once the process is dead. The old one is large, or lies on a stack that has gone.
    last_buffer: Cell<[c_char; 128]>,
}

/// The streams that a process has open.
#[derive(Default)]
struct Streams {
    open: RefCell<Vec<Rc<Stream>>>,
    stopped_waiting: Signal,
}

impl Drop for Streams {
    /// What the streams have buffered dies with the process.
    fn drop(&mut self) {
        // libc still has each cookie, but AddressSanitizer hides it from its own leak checker.
        static FOR_LEAK_CHECKERS: Mutex<Vec<usize>> = Mutex::new(Vec::new());
        for stream in self.open.take() {
            FOR_LEAK_CHECKERS.lock().expect("a panic aborts").push(Rc::as_ptr(&stream).addr());
            stream.process.take();
            // SAFETY: a stream is in the list only while its `FILE` is open.
            unsafe {
                let (file, buffer) = (stream.file.get(), &stream.last_buffer);
                __fpurge(file);
                libc::setvbuf(file, buffer.as_ptr().cast(), libc::_IOFBF, size_of_val(buffer));
            }
        }
    }
}

impl Streams {
    /// `action` must not wait.
    fn of<R>(process: &Process, action: impl FnOnce(&Self) -> R) -> R {
        let mut memory = process.memory.borrow_mut();
        let memory = memory.get_or_insert_with(|| Box::new(Self::default()));
        action(memory.downcast_ref().expect("only streams are kept there"))
    }

    fn descriptor(&self, file: *mut FILE) -> Option<c_int> {
        self.open.borrow().iter().find(|stream| stream.file.get() == file).map(|stream| stream.fd)
    }

    fn is_busy(&self, file: *mut FILE) -> bool {
        self.open.borrow().iter().any(|it| it.file.get() == file && it.waiting.get() > 0)
    }

    /// The stream at an index, and whether it is busy.
    fn file_at(&self, index: usize) -> Option<(*mut FILE, bool)> {
        self.open.borrow().get(index).map(|stream| (stream.file.get(), stream.waiting.get() > 0))
    }
}

impl Stream {
    /// Any host may use a stream as long as that takes no waiting. Only its own process can wait.
    fn transfer<T>(
        &self,
        mut bytes: T,
        at_once: impl FnOnce(&Process, &mut T) -> Option<Result<usize>>,
        waiting: impl FnOnce(&Process, T) -> Result<usize>,
    ) -> Result<usize> {
        let owner = self.process.borrow().upgrade().ok_or(Errno::IO)?;
        let (pid, result) = (owner.pid, at_once(&owner, &mut bytes));
        drop(owner);
        let own = |caller: &Process| {
            (caller.pid == pid).then(|| {
                self.waiting.update(|count| count + 1);
                let result = waiting(caller, bytes);
                self.waiting.update(|count| count - 1);
                Streams::of(caller, |all| all.stopped_waiting.notify());
                result
            })
        };
        result.or_else(|| with_process(own)?).unwrap_or(Err(Errno::BADF))
    }

    fn read(&self, into: &mut [u8]) -> Result<usize> {
        self.transfer(
            into,
            |it, into| it.read_at_once(self.fd, into),
            |it, into| it.read_into(self.fd, into),
        )
    }

    fn write(&self, from: &[u8]) -> Result<usize> {
        self.transfer(
            from,
            |it, from| it.write_at_once(self.fd, from),
            |it, from| it.write_from(self.fd, from),
        )
    }
}

unsafe extern "C" fn read(stream: *const Stream, buffer: *mut u8, size: usize) -> isize {
    // SAFETY: libc passes our cookie, and a buffer of that size.
    reply(|| unsafe { writable(buffer, size).and_then(|into| (*stream).read(into)) })
}

/// libc takes any short count for an error, and expects no negative one.
unsafe extern "C" fn write(stream: *const Stream, buffer: *const u8, size: usize) -> isize {
    let mut done = 0;
    while done < size {
        // SAFETY: libc passes our cookie, and a buffer of that size.
        let write =
            || unsafe { readable(buffer, size).and_then(|all| (*stream).write(&all[done..])) };
        match reply::<_, isize>(write) {
            ..=0 => break,
            count => done += count as usize,
        }
    }
    done as isize
}

unsafe extern "C" fn seek(stream: *const Stream, offset: *mut off_t, whence: c_int) -> c_int {
    // SAFETY: libc passes our cookie, and an offset to read and replace.
    let (stream, offset) = unsafe { (&*stream, &mut *offset) };
    reply(|| {
        let process = stream.process.borrow().upgrade().ok_or(Errno::IO)?;
        process.lseek(stream.fd, *offset, whence).map(|position| *offset = position as off_t)
    })
}

unsafe extern "C" fn close(stream: *const Stream) -> c_int {
    // SAFETY: this is the count that `new_stream` gave to libc, which calls us once.
    let stream = unsafe { Rc::from_raw(stream) };
    let Some(process) = stream.process.borrow().upgrade() else { return 0 };
    Streams::of(&process, |all| all.open.borrow_mut().retain(|each| !Rc::ptr_eq(each, &stream)));
    reply(|| process.release(stream.fd))
}

/// # Safety
/// As `fopencookie`.
unsafe fn unlocked_stream(
    cookie: *const c_void,
    mode: *const c_char,
    with: CookieFunctions,
) -> Result<*mut FILE> {
    const FSETLOCKING_BYCALLER: c_int = 2;
    // SAFETY: the caller's contract.
    unsafe {
        let file = real::fopencookie(cookie, mode, with);
        fail_if(file.is_null(), Errno::last().0)?;
        __fsetlocking(file, FSETLOCKING_BYCALLER);
        Ok(file)
    }
}

pub fn new_stream(process: &Process, fd: c_int, flags: c_int) -> Result<*mut FILE> {
    let mode: &CStr = match (flags & O_ACCMODE, flags & O_APPEND != 0) {
        (O_RDONLY, _) => c"r",
        (O_WRONLY, false) => c"w",
        (O_WRONLY, true) => c"a",
        (_, false) => c"r+",
        (_, true) => c"a+",
    };
    if mode == c"a" {
        let _ = process.lseek(fd, 0, libc::SEEK_END);
    }
    let (owner, file) = (Rc::downgrade(&process.handle()).into(), null_mut::<FILE>().into());
    let stream = Rc::new(Stream {
        process: owner,
        fd,
        file,
        waiting: Cell::new(0),
        last_buffer: Cell::new([0; _]),
    });
    let functions = CookieFunctions {
        read: Some(read),
        write: Some(write),
        seek: Some(seek),
        close: Some(close),
    };
    // SAFETY: the functions expect this cookie, and libc gets a count of it below.
    let file = unsafe { unlocked_stream(Rc::as_ptr(&stream).cast(), mode.as_ptr(), functions) }?;
    stream.file.set(file);
    Streams::of(process, |all| all.open.borrow_mut().push(Rc::clone(&stream)));
    let _given_to_libc = Rc::into_raw(stream);
    Ok(file)
}

/// `None` unless the stream is the process's own.
pub fn descriptor_of(process: &Process, file: *mut FILE) -> Option<c_int> {
    Streams::of(process, |all| all.descriptor(file))
}

/// The process's streams, each looked up when it is asked for. It leaves out those in which a call
/// is waiting, since that is flushing the stream already or has nothing to flush.
pub fn idle_streams(process: &Process) -> impl Iterator<Item = *mut FILE> {
    let files = (0..).map_while(|index| Streams::of(process, |all| all.file_at(index)));
    files.filter_map(|(file, is_busy)| (!is_busy).then_some(file))
}

/// Lets the time of a write pass if `file` is the process's own. As libc's lock would, it then
/// waits for the calls that are waiting inside the stream.
pub fn wait_to_write(process: &Process, file: *mut FILE) -> Result<()> {
    if descriptor_of(process, file).is_some() {
        process.wait_as_for_a_write();
    }
    let signal_if_busy =
        |all: &Streams| all.is_busy(file).then_some(&raw const all.stopped_waiting);
    while let Some(signal) = Streams::of(process, signal_if_busy) {
        // SAFETY: the signal lasts as long as the process.
        process.sleep_on(Wait::Deaf("a stream that is in use"), unsafe { &*signal }, FOREVER)?;
    }
    Ok(())
}

simulated! {
    // The program's own functions may wait too.
    fn fopencookie(cookie: *const c_void, mode: *const c_char, with: CookieFunctions) -> *mut FILE {
        |_| unlocked_stream(cookie, mode, with)
    }
}
