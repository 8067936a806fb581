//! A thread of a program: running it, its signals, and its start and end.

use core::cell::UnsafeCell;
use core::ffi::c_int;
use std::rc::Rc;

use libc::{
    REG_R8, REG_R9, REG_R10, REG_RAX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP, siginfo_t,
};

use super::console::Console;
use super::frames::{self, SignalStack};
use super::image::Image;
use super::processor::{Registers, read_counter};
use super::{backtrace, calls};
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{ANY, Ending, Process, Pthread, RESTART, STUCK, Sent, files, load, store};

/// What Linux keeps for a thread, beyond what the kernel's `Pthread` has.
pub struct Task {
    pub registers: Registers,
    pub signal_stack: SignalStack,
    /// The word to clear when it ends, and the head of its list of robust mutexes.
    pub id_word: *mut u32,
    pub robust_list: usize,
    pub has_ended: bool,
}

/// A task while it runs.
pub struct Running<'a> {
    pub process: &'a Process,
    pub image: &'a Rc<Image>,
    pub task: &'a mut Task,
}

impl Task {
    fn new(registers: Registers) -> Self {
        let (signal_stack, id_word, robust_list, has_ended) = Default::default();
        Self { registers, signal_stack, id_word, robust_list, has_ended }
    }

    /// The thread's function keeps the task and the image, and so a kill frees them.
    fn start(self, process: &Process, pthread: Rc<Pthread>, image: Rc<Image>) -> Result<()> {
        let task = UnsafeCell::new(self);
        process.start_bare_thread(pthread, move |process| {
            // SAFETY: a thread's function is called once.
            Running { process, image: &image, task: unsafe { &mut *task.get() } }.run();
        })
    }
}

pub fn start_first(process: &Process, image: Rc<Image>, registers: Registers) -> Result<()> {
    Task::new(registers).start(process, process.pthread_of_boot().clone(), image)
}

impl Running<'_> {
    fn run(&mut self) {
        let (process, host) = (self.process, &*self.process.host);
        if process.pthread().id == process.pid {
            let directory = &self.image.plan.directory;
            let entered = files::make_directories(host, directory)
                .and_then(|()| process.chdir(libc::AT_FDCWD, directory));
            if let Err(error) = entered {
                host.note_text("chdir({s}) = {r}", directory, [(-error.0).into(), 0, 0]);
                process.finish(Ending::Returned(host.index, -error.0));
            }
        }
        let mut interrupted = None;
        while !self.task.has_ended {
            self.deliver_signals(interrupted);
            self.image.vdso.refresh(host);
            // The processor would refuse it while the simulator is still running.
            if self.task.registers.get(REG_RIP) >> 47 != 0 {
                self.end(Ending::Signalled(host.index, libc::SIGSEGV));
            }
            // SAFETY: the registers are the program's.
            let trap = unsafe { self.image.space.processor.run(&mut self.task.registers) };
            host.world.beat();
            (0..self.image.vdso.uses()).for_each(|_| _ = process.charge());
            interrupted = None;
            match trap {
                libc::SIGSYS => interrupted = self.system_call(),
                STUCK => {
                    process.die_for_real(trap, backtrace::of(self.image, &self.task.registers))
                }
                _ => self.fault(trap),
            }
            if let Some(address) = self.take_bad_address().filter(|it| it.1).map(|it| it.0) {
                host.note("could not use the memory at {}", [address as i64, 0, 0]);
                self.end(Ending::Signalled(host.index, libc::SIGSEGV));
            }
        }
    }

    /// Returns its number, if a signal has interrupted it and it may be made again.
    fn system_call(&mut self) -> Option<usize> {
        let (process, registers) = (self.process, &self.task.registers);
        let number = registers.get(REG_RAX);
        let arguments =
            [REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9].map(|it| registers.get(it));
        process.host.world.digest.mix((process.pthread().id as u64) << 32 ^ number as u64);
        if process.host.world.has_complete_trace() {
            process
                .host
                .trace(format_args!("thread {} makes system call {number}", process.pthread().id));
        }
        // SAFETY: the program has made the call.
        let mut result = unsafe { calls::make(self, number, arguments) };
        if self.has_bad_address() {
            result = Err(Errno(libc::EFAULT));
        }
        let shown = |error: Errno| -(if error == RESTART { libc::EINTR } else { error.0 }) as usize;
        self.task.registers.set(REG_RAX, result.unwrap_or_else(shown));
        (result == Err(RESTART)).then_some(number)
    }

    fn has_bad_address(&self) -> bool {
        let own = self.process.thread().map(|thread| thread.id);
        self.image.space.processor.covered.borrow().iter().any(|(id, _)| Some(*id) == own)
    }

    /// An address that the kernel could not use for this thread, and whether the program has lost
    /// the page there.
    fn take_bad_address(&self) -> Option<(usize, bool)> {
        let own = self.process.thread().map(|thread| thread.id);
        let mut covered = self.image.space.processor.covered.borrow_mut();
        let taken = covered.extract_if(.., |(id, _)| Some(*id) == own);
        taken.map(|(_, cover)| (cover.address, cover.has_replaced)).max_by_key(|it| it.1)
    }

    fn fault(&mut self, number: c_int) {
        let (process, image, registers) = (self.process, self.image, &mut self.task.registers);
        // It runs at 1 GHz, and never gives the same count twice.
        let count = || {
            image.last_count.update(|last| process.host.monotonic().max(last + 1));
            image.last_count.get()
        };
        let cause = registers.cause;
        // SAFETY: they are those of the fault.
        if unsafe { read_counter(&mut registers.general, &cause, count) } {
            return process.spend();
        }
        let mask = process.pthread().signals.mask();
        match process.begin_fault(number) {
            Some(action) => self.enter_handler(&action, cause, mask),
            None => self.end(Ending::Signalled(process.host.index, number)),
        }
    }

    /// `interrupted` is the number of a call that is made again unless a handler forbids that.
    fn deliver_signals(&mut self, mut interrupted: Option<usize>) {
        const LENGTH_OF_SYSCALL: usize = 2;
        loop {
            let next = self.process.next_signal();
            let restarts = next.is_none_or(|(_, action, _)| action.has(libc::SA_RESTART));
            if let Some(number) = interrupted.take().filter(|_| restarts) {
                let registers = &mut self.task.registers;
                registers.set(REG_RAX, number);
                registers.set(REG_RIP, registers.get(REG_RIP) - LENGTH_OF_SYSCALL);
            }
            let Some((sent @ Sent { number, .. }, action, mask)) = next else { return };
            if action.handler == libc::SIG_DFL {
                self.end(Ending::Signalled(self.process.host.index, number));
            }
            self.enter_handler(&action, sent.to_siginfo(self.process.user()), mask);
        }
    }

    fn enter_handler(&mut self, action: &crate::sim::kernel::Action, cause: siginfo_t, mask: u64) {
        let Task { registers, signal_stack, .. } = self.task;
        let before = registers.general;
        // SAFETY: the registers are the program's.
        let pushed = unsafe { frames::push((registers, signal_stack), (action, cause), mask) };
        if pushed.is_err() || self.take_bad_address().is_some() {
            self.task.registers.general = before;
            self.end(Ending::Signalled(self.process.host.index, libc::SIGSEGV));
        }
    }

    /// Ends the process.
    pub fn end(&mut self, ending: Ending) -> ! {
        let process = self.process;
        for fd in [libc::STDOUT_FILENO, libc::STDERR_FILENO] {
            process
                .descriptors
                .get_as::<Console>(fd)
                .into_iter()
                .flatten()
                .for_each(|it| it.flush());
        }
        if process.is_failure(ending) && process.host.world.settings.report.is_some() {
            process.host.backtrace.replace(backtrace::of(self.image, &self.task.registers));
        }
        process.finish(ending)
    }

    /// Only threads can be made.
    ///
    /// # Safety
    /// As for the system call.
    pub unsafe fn clone_thread(
        &mut self,
        [flags, stack, parent, child, storage, _]: [usize; 6],
    ) -> Result<usize> {
        const THREAD: c_int = libc::CLONE_VM
            | libc::CLONE_FS
            | libc::CLONE_FILES
            | libc::CLONE_SIGHAND
            | libc::CLONE_THREAD;
        let (process, has) = (self.process, |wanted: c_int| flags as c_int & wanted == wanted);
        if !has(THREAD) {
            return Err(process.refuse("fork"));
        }
        let (mut task, pthread) = (Task::new(self.task.registers.clone()), process.new_pthread());
        let id = pthread.id;
        pthread.is_detached.set(true);
        task.registers.set(REG_RAX, 0);
        (stack != 0).then(|| task.registers.set(REG_RSP, stack));
        has(libc::CLONE_SETTLS).then(|| task.registers.storage = storage);
        has(libc::CLONE_CHILD_CLEARTID).then(|| task.id_word = child as _);
        for (flag, place) in
            [(libc::CLONE_PARENT_SETTID, parent), (libc::CLONE_CHILD_SETTID, child)]
        {
            // SAFETY: the caller's contract.
            has(flag).then(|| unsafe { store(place as _, id) });
        }
        task.start(process, pthread, self.image.clone()).or(Err(Errno::AGAIN))?;
        process.compete();
        Ok(id as usize)
    }

    /// # Safety
    /// As for the system call.
    pub unsafe fn exit_thread(&mut self, status: c_int) {
        let process = self.process;
        if process.pthreads.running() == 1 {
            self.end(Ending::Exited(process.host.index, status & 0xFF));
        }
        // SAFETY: the program has named these places.
        unsafe {
            let _ = self.abandon_robust_mutexes();
            if store(self.task.id_word, 0).is_ok() {
                process.host.world.wake_at(self.task.id_word.addr(), 1, ANY);
            }
        }
        process.retire_pthread(core::ptr::null_mut());
        self.task.has_ended = true;
    }

    /// # Safety
    /// As for `exit_thread`.
    unsafe fn abandon_robust_mutexes(&self) -> Result<()> {
        const MOST: usize = 2048;
        let (head, process) = (self.task.robust_list, self.process);
        // SAFETY: the caller's contract.
        unsafe {
            let [first, offset, pending]: [usize; 3] = load(head as _)?;
            let linked = core::iter::successors(Some(first), |&it| load((it & !1) as _).ok());
            for entry in linked
                .take_while(|&it| it != head)
                .take(MOST)
                .chain([pending])
                .filter(|&it| it != 0)
            {
                let place = (entry & !1).wrapping_add(offset);
                let word: u32 = load(place as _)?;
                if word & libc::FUTEX_TID_MASK == process.pthread().id as u32 {
                    store(place as _, word & libc::FUTEX_WAITERS | libc::FUTEX_OWNER_DIED)?;
                    process.host.world.wake_at(place, 1, ANY);
                }
            }
        }
        Ok(())
    }
}
