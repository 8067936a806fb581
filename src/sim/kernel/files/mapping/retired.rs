//! The addresses at which stopped hosts had files mapped.
//!
//! A library's globals outlive its host and even the run, and may still point there. So the
//! addresses stay taken, by pages of zeros, until enough newer ones have been retired. Any real
//! thread may unmap memory, also in a signal handler, so this takes no lock.

use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::SeqCst;

use libc::{MAP_ANONYMOUS, MAP_FAILED, MAP_FIXED, MAP_NORESERVE, MAP_PRIVATE};

use crate::sim::kernel::outside;
use crate::sim::model::disk::overlap;

const MAX_RANGES: usize = 1024;
/// A small part of the address space. The newest range stays even if it is larger.
const MAX_BYTES: usize = 1 << 42;

/// The start is 0 if the slot is empty. Whoever sets it to 0 has taken the range out.
struct Slot {
    start: AtomicUsize,
    length: AtomicUsize,
}

static RING: [Slot; MAX_RANGES] =
    [const { Slot { start: AtomicUsize::new(0), length: AtomicUsize::new(0) } }; _];
/// How many ranges have been retired, and the size of those that are still in the ring.
static COUNT: AtomicUsize = AtomicUsize::new(0);
static BYTES: AtomicUsize = AtomicUsize::new(0);

impl Slot {
    fn take_if(&self, is_wanted: impl Fn(&Range<usize>) -> bool) -> Option<Range<usize>> {
        let start = Some(self.start.load(SeqCst)).filter(|&start| start != 0)?;
        let range = Some(start..start + self.length.load(SeqCst)).filter(is_wanted)?;
        self.start.compare_exchange(start, 0, SeqCst, SeqCst).ok()?;
        BYTES.fetch_sub(range.len(), SeqCst);
        Some(range)
    }

    fn unmap(&self) {
        if let Some(range) = self.take_if(|_| true) {
            // SAFETY: these are the pages of `retire`, or `forget` would have emptied the slot.
            outside(|| unsafe { libc::munmap(range.start as _, range.len()) });
        }
    }
}

/// # Safety
/// The addresses are those of a mapping whose process has stopped.
pub unsafe fn retire(range: Range<usize>) {
    let (access, kind) = (
        libc::PROT_READ | libc::PROT_WRITE,
        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED,
    );
    // SAFETY: the caller's contract.
    if outside(|| unsafe { libc::mmap(range.start as _, range.len(), access, kind, -1, 0) })
        == MAP_FAILED
    {
        // SAFETY: as above.
        return outside(|| _ = unsafe { libc::munmap(range.start as _, range.len()) });
    }
    let index = COUNT.fetch_add(1, SeqCst) % MAX_RANGES;
    let (slot, oldest_first) = (&RING[index], RING[index..].iter().chain(&RING[..index]));
    slot.unmap();
    oldest_first.take_while(|_| BYTES.load(SeqCst) + range.len() > MAX_BYTES).for_each(Slot::unmap);
    BYTES.fetch_add(range.len(), SeqCst);
    slot.length.store(range.len(), SeqCst);
    slot.start.store(range.start, SeqCst);
}

/// The program is unmapping or replacing these addresses. A retired range among them is its own
/// business from now on, since other memory may come to lie there.
pub fn forget_retired(address: usize, length: usize) {
    let addresses = address..address.saturating_add(length);
    for slot in &RING[..COUNT.load(SeqCst).min(MAX_RANGES)] {
        slot.take_if(|range| overlap(range, &addresses).is_some());
    }
}
