//! The calls that change a program's address space. They choose the addresses, and the kernel maps.

use core::ffi::c_int;
use core::ops::Range;

use libc::{MAP_ANONYMOUS, MAP_FIXED, MAP_FIXED_NOREPLACE, MREMAP_FIXED, MREMAP_MAYMOVE};

use super::debugger::Module;
use super::image::Image;
use super::shown::Shown;
use super::space::round_up;
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::Process;
use crate::sim::model::fail_if;

/// # Safety
/// As for `mmap`.
pub unsafe fn map(process: &Process, image: &Image, arguments: [usize; 6]) -> Result<usize> {
    let ([wish, length, .., offset], space) = (arguments, &image.space);
    let [_, _, access, flags, fd, _] = arguments.map(|it| it as c_int);
    fail_if(length == 0, libc::EINVAL)?;
    fail_if(flags & (libc::MAP_32BIT | libc::MAP_HUGETLB) != 0, libc::ENOMEM)?;
    let pages = match space.own(wish, length) {
        pages if flags & (MAP_FIXED | MAP_FIXED_NOREPLACE) == MAP_FIXED => pages?,
        Ok(pages) if space.is_free(&pages) => pages,
        pages if flags & MAP_FIXED_NOREPLACE != 0 => return pages.and(Err(Errno(libc::EEXIST))),
        _ => space.find(length)?,
    };
    let (was_free, start) = (space.is_free(&pages), pages.start);
    let is_first_of_file = flags & MAP_FIXED == 0 && offset == 0;
    let flags = flags & !(MAP_FIXED_NOREPLACE | libc::MAP_GROWSDOWN | libc::MAP_LOCKED) | MAP_FIXED;
    // Another thread may choose addresses while this one waits for the disk.
    space.mark(pages.clone(), true);
    let shown = (flags & MAP_ANONYMOUS == 0)
        .then(|| process.descriptors.get_as::<Shown>(fd).ok()?)
        .flatten();
    // SAFETY: the caller's contract, and the pages are the program's.
    let mapped = unsafe {
        match shown {
            Some(file) => file.map(&pages, access, flags, offset as u64).map(|()| {
                is_first_of_file.then(|| file.mapped_at.set(start));
                note_code(image, &file, access);
            }),
            None => process.mmap(start, length, access, flags, fd, offset as _).map(drop),
        }
    };
    mapped.map(|()| start).inspect_err(|_| space.mark(pages, !was_free))
}

fn note_code(image: &Image, file: &Shown, access: c_int) {
    let (mut modules, start) = (image.modules.borrow_mut(), file.mapped_at.get());
    if access & libc::PROT_EXEC != 0 && start != 0 && !modules.iter().any(|it| it.start == start) {
        modules.extend(file.real_path().map(|path| Module::new(path.into(), start)));
    }
}

/// # Safety
/// As for `munmap`.
pub unsafe fn unmap(process: &Process, image: &Image, start: usize, length: usize) -> Result<()> {
    match image.space.own(start, length) {
        // The program has nothing there.
        Err(Errno::NOMEM) => Ok(()),
        pages => {
            let pages = pages?;
            image.modules.borrow_mut().retain(|module| !pages.contains(&module.start));
            // SAFETY: the caller's contract.
            unsafe { process.munmap(start, length) }.map(|()| image.space.mark(pages, false))
        }
    }
}

/// # Safety
/// As for `mremap`.
pub unsafe fn remap(process: &Process, image: &Image, arguments: [usize; 6]) -> Result<usize> {
    let ([start, old_length, length, flags, target, _], space) = (arguments, &image.space);
    let (flags, old) = (flags as c_int, space.own(start, old_length));
    let old = old.map_err(|it| if it == Errno::NOMEM { Errno(libc::EFAULT) } else { it })?;
    let may_stay =
        |pages: &Range<usize>| pages.end <= old.end || space.is_free(&(old.end..pages.end));
    let keeps_old = flags & libc::MREMAP_DONTUNMAP != 0;
    let (new, flags) = match space.own(start, length) {
        _ if flags & MREMAP_FIXED != 0 => (space.own(target, length)?, flags),
        Ok(pages) if may_stay(&pages) && !keeps_old => (pages, flags & !MREMAP_MAYMOVE),
        _ if flags & MREMAP_MAYMOVE != 0 => (space.find(length)?, flags | MREMAP_FIXED),
        _ => return Err(Errno::NOMEM),
    };
    // SAFETY: the caller's contract, and both ranges are the program's.
    let (new, moved) = match unsafe { process.mremap(start, old_length, length, flags, new.start) }
    {
        // The kernel grows no mapping of a file where it lies.
        Err(Errno::NOMEM) if new.start == start && arguments[3] as c_int & MREMAP_MAYMOVE != 0 => {
            let (new, flags) = (space.find(length)?, MREMAP_MAYMOVE | MREMAP_FIXED);
            // SAFETY: as above.
            (new.clone(), unsafe { process.mremap(start, old_length, length, flags, new.start) }?)
        }
        moved => (new, moved?),
    };
    space.mark(old, keeps_old);
    space.mark(new, true);
    Ok(moved)
}

/// Returns the end of the heap, which has not moved if that was not possible.
///
/// # Safety
/// As for `brk`.
pub unsafe fn set_break(process: &Process, image: &Image, wanted: usize) -> usize {
    let (space, (start, end)) = (&image.space, image.heap.get());
    let change = || {
        fail_if(!(start..=space.end_of_heap()).contains(&wanted), libc::ENOMEM)?;
        match (round_up(end)?, round_up(wanted)?) {
            (old, new) if new > old && !space.is_free(&(old..new)) => Err(Errno::NOMEM),
            (old, new) if new > old => space.add(old..new, libc::PROT_READ | libc::PROT_WRITE),
            // SAFETY: the caller's contract.
            (old, new) if new < old => unsafe { unmap(process, image, new, old - new) },
            _ => Ok(()),
        }
    };
    if change().is_ok() {
        image.heap.set((start, wanted));
    }
    image.heap.get().1
}
