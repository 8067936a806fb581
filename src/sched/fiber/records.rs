//! Memory for the records of fibers.
//!
//! It is mapped a chunk at a time. From `malloc`, the memory of a burst of fibers would stay with
//! the process, unless we trimmed the program's whole heap.

use core::cell::Cell;
use core::mem::MaybeUninit;

use super::Fiber;
use crate::ptr::{Link, Out, Ptr};
use crate::sched::sys::{Mapping, Result};
use crate::sched::util::List;
use crate::wait::chained;

/// Small, because one record that is in use keeps its whole chunk.
const CHUNK_BYTES: usize = 64 << 10;
const RECORDS_PER_CHUNK: usize = (CHUNK_BYTES - size_of::<Chunk>()) / size_of::<Record>();
/// Tidying leaves this many chunks, even if they are empty.
const FEWEST_CHUNKS: usize = 16;

#[repr(C)]
struct Record {
    fiber: MaybeUninit<Fiber>,
    chunk: Ptr<Chunk>,
    next_free: Link<Record>,
}

/// It lies at the start of its own mapping, and its records follow.
#[repr(C, align(64))]
struct Chunk {
    memory: Mapping,
    /// The records that were given back. While there are none, the first `used` are all in use.
    free: Link<Record>,
    used: Cell<usize>,
    next: Link<Chunk>,
    prev: Link<Chunk>,
}

chained!(Chunk);

#[derive(Default)]
pub(super) struct Records {
    /// The chunks that have room; those that are empty are at the tail.
    open: List<Chunk>,
    chunks: Cell<usize>,
}

impl Records {
    pub(super) fn take(&self) -> Result<Out<Fiber>> {
        let chunk = self.open.first().map_or_else(|| self.map_chunk(), Ok)?;
        let index = chunk.used.replace(chunk.used.get() + 1);
        if index + 1 == RECORDS_PER_CHUNK {
            self.open.remove(chunk);
        }
        let record = match chunk.free.get() {
            Some(record) => {
                chunk.free.set(record.next_free.get());
                record.as_raw()
            }
            // SAFETY: that record lies in the mapping, and has never been used.
            None => unsafe {
                let record = chunk.as_raw().add(1).cast::<Record>().add(index);
                (&raw mut (*record).chunk).write(chunk);
                record
            },
        };
        // SAFETY: a record starts with its fiber, and nothing else refers to it.
        Ok(unsafe { Out::from_raw(record.cast()) })
    }

    #[cold]
    fn map_chunk(&self) -> Result<Ptr<Chunk>> {
        let memory = Mapping::new(CHUNK_BYTES)?;
        // A scheduler that has filled one chunk will probably fill the next.
        if self.chunks.get() > 0 {
            memory.commit();
        }
        // SAFETY: the mapping is new, and aligned to a page.
        let place = unsafe { Out::<Chunk>::from_raw(memory.start().cast()) };
        let (next, prev) = (Cell::new(None), Cell::new(None));
        let chunk =
            place.write(Chunk { memory, free: Cell::new(None), used: Cell::new(0), next, prev });
        self.open.push(chunk);
        self.chunks.set(self.chunks.get() + 1);
        Ok(chunk)
    }

    /// # Safety
    /// The fiber's memory came from `take`, and nothing refers to it any more.
    pub(super) unsafe fn give_back(&self, fiber: Ptr<Fiber>) {
        // SAFETY: the caller's contract.
        let record = unsafe {
            fiber.as_raw().drop_in_place();
            fiber.cast::<Record>()
        };
        let chunk = record.chunk;
        record.next_free.set(chunk.free.replace(Some(record)));
        match chunk.used.replace(chunk.used.get() - 1) {
            RECORDS_PER_CHUNK => self.open.push_front(chunk),
            1 => {
                self.open.remove(chunk);
                self.open.push(chunk);
            }
            _ => {}
        }
    }

    pub(super) fn has_many_chunks(&self) -> bool {
        self.chunks.get() > FEWEST_CHUNKS
    }

    /// False if no chunk is empty.
    pub(super) fn unmap_one(&self) -> bool {
        let Some(chunk) = self.open.last().filter(|last| last.used.get() == 0) else {
            return false;
        };
        self.open.remove(chunk);
        self.chunks.set(self.chunks.get() - 1);
        // SAFETY: nothing refers to the chunk. The mapping is moved out before it is unmapped.
        drop(unsafe { field!(chunk, memory).as_raw().read() });
        true
    }
}

impl Drop for Records {
    fn drop(&mut self) {
        while self.unmap_one() {}
    }
}
