//! The calls that send signals, block them and wait for them. A set has bit 0 for signal 1.

use core::cell::Cell;
use core::ffi::{c_int, c_short};
use std::rc::{Rc, Weak};

use libc::{O_CLOEXEC, O_NONBLOCK, signalfd_siginfo};

use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Process, Sent, Until, Wait, Woken};
use crate::sim::model::{File, Signal, fail_if};

impl Process {
    /// A process is alone in its group, and can reach no other.
    pub fn kill_process(&self, pid: c_int, sent: Sent) -> Result<()> {
        self.check_own(pid.saturating_abs())?;
        self.send_signal(sent, None).map(|()| self.synchronise())
    }

    pub fn kill_thread(&self, thread: c_int, sent: Sent) -> Result<()> {
        fail_if(thread <= 0, libc::EINVAL)?;
        self.send_signal(sent, Some(thread)).map(|()| self.synchronise())
    }

    /// Returns the old mask.
    pub fn sigprocmask(&self, how: c_int, set: Option<u64>) -> Result<u64> {
        let signals = &self.pthread().signals;
        let old = signals.mask();
        signals.set_mask(match (how, set) {
            (_, None) => old,
            (libc::SIG_BLOCK, Some(set)) => old | set,
            (libc::SIG_UNBLOCK, Some(set)) => old & !set,
            (libc::SIG_SETMASK, Some(set)) => set,
            _ => return Err(Errno::INVAL),
        });
        Ok(old)
    }

    /// `pause`, and with a mask `sigsuspend`. It always fails.
    pub fn sigsuspend(&self, mask: Option<u64>) -> Result<()> {
        mask.inspect(|&mask| self.pthread().signals.set_mask_for_call(mask));
        self.admit()?;
        self.sleep_until(Wait::Call("a wait for a signal"), Until::FOREVER)
    }

    pub fn sigtimedwait(&self, set: u64, timeout: u64) -> Result<Sent> {
        let (deadline, mut woken) = (self.deadline(timeout), Woken::Early);
        self.admit()?;
        loop {
            if let Some(sent) = self.take_signal(set) {
                return Ok(sent);
            }
            fail_if(woken == Woken::AtDeadline, libc::EAGAIN)?;
            let wait = Wait::Call("a wait for a signal");
            woken = self.sleep_on(wait, &self.signals.arrived, deadline)?;
        }
    }

    pub fn signalfd(&self, fd: c_int, set: u64, flags: c_int) -> Result<c_int> {
        fail_if(flags & !(O_NONBLOCK | O_CLOEXEC) != 0, libc::EINVAL)?;
        if fd != -1 {
            self.descriptors.get_as::<SignalFile>(fd)?.ok_or(Errno::INVAL)?.set.set(set);
            self.signals.arrived.notify();
            return Ok(fd);
        }
        let (process, arrived) = (self.this.clone(), self.signals.arrived.clone());
        let (set, file_flags) = (Cell::new(set), Cell::new(libc::O_RDWR));
        self.install(Rc::new(SignalFile { process, arrived, set, flags: file_flags }), flags)
    }
}

/// It shows the signals of whichever thread looks at it.
struct SignalFile {
    process: Weak<Process>,
    arrived: Rc<Signal>,
    set: Cell<u64>,
    flags: Cell<c_int>,
}

fn record_of(sent: Sent, user: u32) -> [u8; size_of::<signalfd_siginfo>()] {
    // SAFETY: it is plain integers with no padding, so all zeros is valid and so are its bytes.
    unsafe {
        let mut it: signalfd_siginfo = core::mem::zeroed();
        (it.ssi_signo, it.ssi_code) = (sent.number as u32, sent.code);
        (it.ssi_int, it.ssi_ptr) = (sent.value as i32, sent.value as u64);
        match sent.code {
            libc::SI_TIMER => (it.ssi_tid, it.ssi_overrun) = (sent.sender as _, sent.overrun as _),
            libc::SI_KERNEL => {}
            _ => (it.ssi_pid, it.ssi_uid) = (sent.sender as u32, user),
        }
        core::mem::transmute(it)
    }
}

impl File for SignalFile {
    fn read(&self, into: &mut [u8]) -> Result<usize> {
        let (process, (records, _)) =
            (self.process.upgrade().ok_or(Errno::IO)?, into.as_chunks_mut());
        fail_if(records.is_empty(), libc::EINVAL)?;
        let fill = |record: &mut [u8; _]| {
            *record = record_of(process.take_signal(self.set.get())?, process.user());
            Some(record.len())
        };
        Some(records.iter_mut().map_while(fill).sum())
            .filter(|&count| count > 0)
            .ok_or(Errno::AGAIN)
    }

    fn write(&self, _: &[u8]) -> Result<usize> {
        Err(Errno::INVAL)
    }

    fn kind(&self) -> libc::mode_t {
        0
    }

    fn flags(&self) -> &Cell<c_int> {
        &self.flags
    }

    fn ready(&self) -> c_short {
        let pending = self.process.upgrade().map_or(0, |process| process.pending_signals());
        if pending & self.set.get() != 0 { libc::POLLIN } else { 0 }
    }

    fn signal(&self) -> Option<&Signal> {
        Some(&self.arrived)
    }
}
