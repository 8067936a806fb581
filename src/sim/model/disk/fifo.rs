//! Named pipes. Unlike a plain pipe, one may have any number of ends, which come and go.

use std::cell::{Cell, RefCell};
use std::ffi::c_short;
use std::rc::{Rc, Weak};

use libc::{POLLERR, POLLHUP};

use crate::sim::model::{Errno, File, Result, Signal, fail_if, net};

/// Its readers, or its writers.
#[derive(Default)]
struct Side {
    open: Cell<u32>,
    /// How many have ever opened it, which shows one that has come and gone.
    arrivals: Cell<u64>,
}

/// What exists while any end is open. Unread bytes go with it.
struct Channel {
    /// Holds the bytes. Neither of its own ends is ever closed.
    pipe: [Rc<dyn File>; 2],
    readers: Side,
    writers: Side,
    changed: Signal,
}

#[derive(Default)]
pub(crate) struct Fifo(RefCell<Weak<Channel>>);

pub(crate) struct FifoEnd {
    channel: Rc<Channel>,
    reads: bool,
    writes: bool,
    /// The other side's arrivals when this end was opened, if that side had no end open then.
    alone_at: Option<u64>,
}

impl Fifo {
    /// The caller waits for `FifoEnd::has_met_peer`, if it is to wait.
    pub fn open(&self, reads: bool, writes: bool, waits: bool) -> Result<FifoEnd> {
        fail_if(!reads && !writes, libc::EINVAL)?;
        let channel = self.0.borrow().upgrade().unwrap_or_else(|| {
            let (readers, writers, changed) = Default::default();
            Rc::new(Channel { pipe: net::pipe(), readers, writers, changed })
        });
        fail_if(!reads && !waits && channel.readers.open.get() == 0, libc::ENXIO)?;
        self.0.replace(Rc::downgrade(&channel));
        let mut end = FifoEnd { channel, reads, writes, alone_at: None };
        for side in end.sides() {
            side.open.update(|count| count + 1);
            side.arrivals.update(|count| count + 1);
        }
        end.alone_at = (end.peers().open.get() == 0).then(|| end.peers().arrivals.get());
        end.channel.changed.notify();
        Ok(end)
    }
}

impl FifoEnd {
    fn sides(&self) -> impl Iterator<Item = &Side> {
        let Channel { readers, writers, .. } = &*self.channel;
        self.reads.then_some(readers).into_iter().chain(self.writes.then_some(writers))
    }

    fn peers(&self) -> &Side {
        if self.reads { &self.channel.writers } else { &self.channel.readers }
    }

    fn is_alone(&self) -> bool {
        self.peers().open.get() == 0
    }

    /// Whether the other side has been open at any time since this end was opened.
    pub fn has_met_peer(&self) -> bool {
        self.alone_at != Some(self.peers().arrivals.get())
    }

    pub fn read(&self, into: &mut [u8]) -> Result<usize> {
        match self.channel.pipe[0].read(into) {
            Err(Errno::AGAIN) if self.is_alone() => Ok(0),
            result => self.announce(result),
        }
    }

    pub fn write(&self, from: &[u8]) -> Result<usize> {
        fail_if(self.is_alone() && !from.is_empty(), libc::EPIPE)?;
        self.announce(self.channel.pipe[1].write(from))
    }

    fn announce(&self, moved: Result<usize>) -> Result<usize> {
        if moved.is_ok_and(|count| count > 0) {
            self.channel.changed.notify();
        }
        moved
    }

    /// A reader that has yet to see a writer reports no hang-up, so that it can wait for the first.
    pub fn ready(&self) -> c_short {
        let [reader, writer] = &self.channel.pipe;
        let when = |condition, events| if condition { events } else { 0 };
        when(self.reads, reader.ready() | when(self.is_alone() && self.has_met_peer(), POLLHUP))
            | when(self.writes, writer.ready() | when(self.is_alone(), POLLERR))
    }

    pub fn signal(&self) -> &Signal {
        &self.channel.changed
    }

    pub fn unread(&self) -> Result<usize> {
        self.channel.pipe[0].unread()
    }
}

impl Drop for FifoEnd {
    fn drop(&mut self) {
        self.sides().for_each(|side| side.open.update(|count| count - 1));
        self.channel.changed.notify();
    }
}
