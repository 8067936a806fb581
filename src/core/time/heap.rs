//! The pairing heap
//!
//! The library's timer source. Inserting takes constant time; firing and cancelling take amortised
//! logarithmic time and constant stack. Equal deadlines fire in the order they were inserted.
//!
//! # Implementation
//! `child` leads to a node's first child and `next` to its next sibling. `prev` leads back, to the
//! previous sibling or else the parent, and is null at the root.
//!
//! Ties are broken by a ticket that each timer draws when it is inserted. The structs have no field
//! for tickets or for their counter, so see `Ticket` for where they are kept.
//!
//! In a large heap the time goes to walking lists of siblings, where each step is a cache miss that
//! cannot start before the last has ended. `Lookahead` lets two run at once.

use core::cell::Cell;
use core::hint::select_unpredictable;
use core::mem::offset_of;

use super::{Timer, Timers, TimersVtable};
use crate::hint::{CAN_PREFETCH, prefetch};
use crate::ptr::{Link, Out, Ptr};

/// Pass `&heap.base` wherever a timer source is wanted.
#[repr(C)]
pub struct PairingHeap {
    pub base: Timers,
    /// The timer that fires next.
    pub root: Link<Timer>,
}

#[unsafe(no_mangle)]
pub static xco__pairing_heap_vt: TimersVtable = TimersVtable::of(insert, cancel, advance, peek);

/// One of two numbers that a timer carries while it is in the heap. Each has its low word in a
/// field that is idle then. Where a word has 32 bits, it gets 16 more from the padding after a
/// `bool`, so that it does not wrap in a program's lifetime.
struct Ticket {
    word: usize,
    padding: usize,
}

/// The timer's own ticket.
const DRAWN: Ticket =
    Ticket { word: offset_of!(Timer, done.value), padding: offset_of!(Timer, done.set) + 2 };
/// The next ticket to draw. The root keeps it, since the root has no sibling.
const NEXT: Ticket =
    Ticket { word: offset_of!(Timer, next), padding: offset_of!(Timer, in_heap) + 2 };

impl Ticket {
    const SPLIT: bool = usize::BITS == 32;

    fn get(&self, timer: Ptr<Timer>) -> u64 {
        let timer = timer.as_raw();
        // SAFETY: both places are aligned, lie inside the timer, and were written by `set`.
        unsafe {
            let high = if Self::SPLIT { *timer.byte_add(self.padding).cast::<u16>() } else { 0 };
            u64::from(high) << 32 | *timer.byte_add(self.word).cast::<usize>() as u64
        }
    }

    fn set(&self, timer: Ptr<Timer>, ticket: u64) {
        let timer = timer.as_raw();
        // SAFETY: both places are aligned, lie inside the timer, and are the heap's to use.
        unsafe {
            *timer.byte_add(self.word).cast::<usize>() = ticket as usize;
            if Self::SPLIT {
                *timer.byte_add(self.padding).cast::<u16>() = (ticket >> 32) as u16;
            }
        }
    }
}

/// The distance in bytes from a timer to the sibling after its next, or 0. The address that it gives
/// is only ever prefetched, so the distance may be out of date or truncated. It lies in the padding
/// after `in_heap`, which has the room where a word has 64 bits.
struct Lookahead;

impl Lookahead {
    const IS_KEPT: bool = CAN_PREFETCH && usize::BITS == 64;

    fn place(timer: Ptr<Timer>) -> *mut i32 {
        timer.as_raw().wrapping_byte_add(offset_of!(Timer, in_heap) + 4).cast()
    }

    fn set(timer: Ptr<Timer>, ahead: Ptr<Timer>) {
        if Self::IS_KEPT {
            let distance = ahead.as_raw().addr().wrapping_sub(timer.as_raw().addr());
            // SAFETY: the place is aligned, lies inside the timer, and is the heap's to use.
            unsafe { *Self::place(timer) = distance as i32 };
        }
    }

    /// Starts to fetch the fields that a meld uses, which may lie on two cache lines.
    fn fetch(timer: Ptr<Timer>) {
        if Self::IS_KEPT {
            // SAFETY: as in `set`, which was called when the timer was inserted.
            let distance = unsafe { *Self::place(timer) };
            let ahead = timer.as_raw().wrapping_byte_offset(distance as isize);
            prefetch(ahead.wrapping_byte_add(offset_of!(Timer, deadline)));
            prefetch(ahead.wrapping_byte_add(offset_of!(Timer, next)));
        }
    }
}

/// Joins two trees. The `next` and `prev` of the result are left for the caller to set.
/// `looks_ahead` costs a read of one more timer, which an insertion does without.
#[inline(always)]
fn meld(a: Ptr<Timer>, b: Ptr<Timer>, looks_ahead: bool) -> Ptr<Timer> {
    let (a_key, b_key) = if a.deadline == b.deadline {
        (DRAWN.get(a), DRAWN.get(b))
    } else {
        (a.deadline, b.deadline)
    };
    // Either order is as likely, so a branch would be mispredicted half of the time.
    let (parent, child) = select_unpredictable(a_key < b_key, (a, b), (b, a));
    let sibling = parent.child.replace(Some(child));
    child.next.set(sibling);
    child.prev.set(Some(parent));
    if let Some(sibling) = sibling {
        sibling.prev.set(Some(child));
        if looks_ahead {
            // Prefetching an address that is not mapped would walk the page tables.
            Lookahead::set(child, sibling.next.get().unwrap_or(child));
        }
    }
    parent
}

/// Joins a list of siblings into one tree: in pairs from the left, then those from the right.
fn meld_siblings(mut rest: Option<Ptr<Timer>>) -> Option<Ptr<Timer>> {
    let mut pairs = None;
    while let Some(first) = rest {
        Lookahead::fetch(first);
        let second = first.next.get().inspect(|second| Lookahead::fetch(*second));
        rest = second.and_then(|second| second.next.get());
        let pair = second.map_or(first, |second| meld(first, second, true));
        pair.next.set(pairs.replace(pair));
    }
    let mut tree = pairs?;
    pairs = tree.next.get();
    while let Some(pair) = pairs {
        pairs = pair.next.get();
        tree = meld(tree, pair, true);
    }
    Some(tree)
}

impl PairingHeap {
    pub(crate) fn new() -> Self {
        Self {
            base: Timers { vt: &xco__pairing_heap_vt, now: Cell::new(0) },
            root: Cell::new(None),
        }
    }

    fn set_root(&self, root: Option<Ptr<Timer>>, next_ticket: u64) {
        self.root.set(root);
        if let Some(root) = root {
            root.prev.set(None);
            NEXT.set(root, next_ticket);
        }
    }

    pub(crate) fn insert(&self, timer: Ptr<Timer>) {
        let root = self.root.get();
        let ticket = root.map_or(0, |root| NEXT.get(root));
        timer.in_heap.set(true);
        timer.child.set(None);
        DRAWN.set(timer, ticket);
        Lookahead::set(timer, timer);
        self.set_root(Some(root.map_or(timer, |root| meld(root, timer, false))), ticket + 1);
    }

    pub(crate) fn remove(&self, timer: Ptr<Timer>) {
        let heir = meld_siblings(timer.child.take());
        match timer.prev.take() {
            None => self.set_root(heir, NEXT.get(timer)),
            Some(before) => {
                // The heir fires no earlier than the timer, so it can take the timer's place.
                let after = timer.next.get();
                let first_child = before.child.get() == Some(timer);
                (if first_child { &before.child } else { &before.next }).set(heir.or(after));
                if let Some(heir) = heir {
                    heir.prev.set(Some(before));
                    heir.next.set(after);
                }
                if let Some(after) = after {
                    after.prev.set(heir.or(Some(before)));
                }
            }
        }
        timer.next.set(None);
        timer.in_heap.set(false);
        if !timer.done.set.get() {
            timer.done.value.set(0);
        }
    }
}

extern "C" fn insert(heap: Ptr<PairingHeap>, timer: Ptr<Timer>) {
    timer.src.set(field!(heap, base));
    heap.insert(timer);
}

extern "C" fn cancel(heap: Ptr<PairingHeap>, timer: Ptr<Timer>) {
    if timer.in_heap.get() {
        heap.remove(timer);
    }
}

extern "C" fn advance(heap: Ptr<PairingHeap>, now: u64) {
    while let Some(timer) = heap.root.get().filter(|timer| timer.deadline <= now) {
        heap.remove(timer);
        field!(timer, done).set(timer.deadline as usize);
    }
}

extern "C" fn peek(heap: Ptr<PairingHeap>) -> u64 {
    heap.root.get().map_or(u64::MAX, |timer| timer.deadline)
}

/// Makes `heap` an empty source whose time is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_pairing_heap_init(heap: Out<PairingHeap>) {
    heap.write(PairingHeap::new());
}
