//! A program's part of the address space, and which of its addresses are in use.
//!
//! The parts lie where Linux puts nothing by itself. Each boot takes the first that is free, so a
//! program's addresses are the same in every replay.

use core::cell::RefCell;
use core::ffi::c_int;
use core::ops::Range;
use std::collections::BTreeMap;
use std::rc::Rc;

use libc::{MAP_ANONYMOUS, MAP_FIXED_NOREPLACE, MAP_NORESERVE, MAP_PRIVATE};

use super::processor::Processor;
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::outside;
use crate::sim::model::fail_if;

pub const PAGE: usize = 4096;
/// It lies between AddressSanitizer's shadow and a position-independent executable.
const ALL: Range<usize> = 0x2000_0000_0000..0x5400_0000_0000;
const SIZE: usize = 64 << 30;
/// The executable and then the heap of `brk` have this much at the start.
const LOW: usize = 8 << 30;

pub fn round_up(size: usize) -> Result<usize> {
    size.checked_next_multiple_of(PAGE).ok_or(Errno::NOMEM)
}

/// A real `mmap` at exactly this address.
///
/// # Safety
/// Nothing that it replaces is needed.
pub unsafe fn map_real(
    at: &Range<usize>,
    access: c_int,
    flags: c_int,
    file: (c_int, u64),
) -> Result<()> {
    // SAFETY: the caller's contract.
    let map = || unsafe { libc::mmap(at.start as _, at.len(), access, flags, file.0, file.1 as _) };
    fail_if(outside(map) == libc::MAP_FAILED, Errno::last().0)
}

/// # Safety
/// Nothing in the range is needed.
unsafe fn unmap_real(range: &Range<usize>) {
    // SAFETY: the caller's contract.
    outside(|| unsafe { libc::munmap(range.start as _, range.len()) });
}

/// Whether nothing in the real process is mapped there.
fn is_vacant(range: &Range<usize>) -> bool {
    let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
    // SAFETY: it replaces nothing, and only its own mapping is removed.
    unsafe { map_real(range, libc::PROT_NONE, flags, (-1, 0)).map(|()| unmap_real(range)).is_ok() }
}

/// A page that stands in for one which the kernel could not use.
pub struct Cover {
    pub address: usize,
    /// Whether a page of the program's has had to make room for it.
    pub has_replaced: bool,
}

/// `None` if the address is neither free nor a program's.
pub fn cover(processor: &Processor, address: usize) -> Option<Cover> {
    let page = address & !(PAGE - 1)..(address | (PAGE - 1)).checked_add(1)?;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: a program that loses a page does not run again.
    let map = |how| unsafe { map_real(&page, access, MAP_PRIVATE | MAP_ANONYMOUS | how, (-1, 0)) };
    let has_replaced = page.start == 0 || map(MAP_FIXED_NOREPLACE).is_err();
    let is_fixed = processor.places.borrow().values().any(|it| it.contains(&address));
    (!has_replaced || ((is_fixed || ALL.contains(&address)) && map(libc::MAP_FIXED).is_ok()))
        .then(|| Cover { address, has_replaced })
}

impl Drop for Cover {
    fn drop(&mut self) {
        let start = self.address & !(PAGE - 1);
        // SAFETY: the page is this one's.
        unsafe { unmap_real(&(start..start + PAGE)) };
    }
}

pub struct Space {
    pub processor: Rc<Processor>,
    pub whole: Range<usize>,
    /// Where an executable that is not position-independent lies.
    fixed: Range<usize>,
    /// The end of each run of addresses in use, by its start. No two touch.
    used: RefCell<BTreeMap<usize, usize>>,
}

impl Space {
    pub fn new(processor: Rc<Processor>, fixed: Range<usize>) -> Result<Self> {
        let start = ALL.step_by(SIZE).find(|start| !processor.places.borrow().contains_key(start));
        let whole = start.map(|start| start..start + SIZE).filter(is_vacant).ok_or(Errno::NOMEM)?;
        fail_if(!fixed.is_empty() && !is_vacant(&fixed), libc::EBUSY)?;
        processor.places.borrow_mut().insert(whole.start, fixed.clone());
        Ok(Self { processor, whole, fixed, used: RefCell::default() })
    }

    pub fn end_of_heap(&self) -> usize {
        self.whole.start + LOW
    }

    /// The pages from `start` on, if they are all the program's own.
    pub fn own(&self, start: usize, length: usize) -> Result<Range<usize>> {
        fail_if(!start.is_multiple_of(PAGE), libc::EINVAL)?;
        let range = start..start.checked_add(round_up(length)?).ok_or(Errno::NOMEM)?;
        let holds = |part: &Range<usize>| part.start <= range.start && range.end <= part.end;
        fail_if(!holds(&self.whole) && !holds(&self.fixed), libc::ENOMEM).map(|()| range)
    }

    pub fn is_free(&self, range: &Range<usize>) -> bool {
        self.used.borrow().range(..range.end).next_back().is_none_or(|(_, &end)| end <= range.start)
    }

    pub fn is_used(&self, range: &Range<usize>) -> bool {
        self.used
            .borrow()
            .range(..=range.start)
            .next_back()
            .is_some_and(|(_, &end)| end >= range.end)
    }

    pub fn runs(&self) -> Vec<Range<usize>> {
        self.used.borrow().iter().map(|(&start, &end)| start..end).collect()
    }

    /// The highest free pages, as Linux chooses.
    pub fn find(&self, length: usize) -> Result<Range<usize>> {
        let (length, floor, mut top) = (round_up(length)?, self.end_of_heap(), self.whole.end);
        for (&start, &end) in self.used.borrow().iter().rev() {
            if top.saturating_sub(end.max(floor)) >= length {
                break;
            }
            top = start;
        }
        fail_if(top.saturating_sub(floor) < length, libc::ENOMEM).map(|()| top - length..top)
    }

    pub fn mark(&self, range: Range<usize>, is_used: bool) {
        let mut used = self.used.borrow_mut();
        let (mut first, mut last) = (range.start, range.end);
        while let Some((&start, &end)) = used.range(..=range.end).next_back()
            && end >= range.start
        {
            used.remove(&start);
            (first, last) = (first.min(start), last.max(end));
        }
        let parts =
            if is_used { [first..last, 0..0] } else { [first..range.start, range.end..last] };
        used.extend(parts.into_iter().filter(|it| !it.is_empty()).map(|it| (it.start, it.end)));
    }

    /// Maps new pages of zeros.
    pub fn add(&self, range: Range<usize>, access: c_int) -> Result<()> {
        let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | libc::MAP_FIXED;
        // SAFETY: they are the program's own.
        unsafe { map_real(&self.own(range.start, range.len())?, access, flags, (-1, 0)) }?;
        self.mark(range, true);
        Ok(())
    }
}

impl Drop for Space {
    fn drop(&mut self) {
        // SAFETY: the program will not run again.
        [&self.whole, &self.fixed]
            .into_iter()
            .filter(|it| !it.is_empty())
            .for_each(|it| unsafe { unmap_real(it) });
        self.processor.places.borrow_mut().remove(&self.whole.start);
    }
}
