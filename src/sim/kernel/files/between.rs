//! Copying bytes from a file to another descriptor.

use core::ffi::{c_int, c_uint};

use libc::off_t;

use super::contents::offset_of;
use super::{Cost, DiskFile};
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Process, as_number};
use crate::sim::model::disk::overlap;
use crate::sim::model::{Access, File, fail_if};

/// Its alignment suits a file that is open with `O_DIRECT`.
#[repr(align(512))]
struct Buffer([u8; 4096]);

/// Copies up to `length` bytes, and returns how many. `read` and `write` are told how many are
/// done. An error counts only if none are.
pub fn pump(
    length: usize,
    read: impl Fn(&mut [u8], u64) -> Result<usize>,
    write: impl Fn(&[u8], u64) -> Result<usize>,
) -> Result<usize> {
    let (Buffer(buffer), mut done) = (&mut Buffer([0; _]), 0);
    while done < length {
        let wanted = (length - done).min(buffer.len());
        match read(&mut buffer[..wanted], done as u64)
            .and_then(|it| write(&buffer[..it], done as u64))
        {
            Ok(0) => break,
            Ok(count) => done += count,
            Err(_) if done > 0 => break,
            Err(error) => return Err(error),
        }
    }
    Ok(done)
}

/// Where a copy starts in a file: at the caller's offset, or else at the file's position.
fn start_in(file: &DiskFile, offset: &Option<&mut off_t>) -> Result<u64> {
    offset.as_ref().map_or(Ok(file.position.get()), |offset| offset_of(**offset))
}

fn move_to(file: &DiskFile, offset: Option<&mut off_t>, end: u64) {
    match offset {
        Some(offset) => *offset = end as off_t,
        None => file.position.set(end),
    }
}

impl Process {
    pub fn sendfile(
        &self,
        to: c_int,
        from: c_int,
        offset: Option<&mut off_t>,
        length: usize,
    ) -> Result<usize> {
        let source = || self.seekable_file(from, libc::EINVAL);
        let first = start_in(&*source()?, &offset)?;
        let read = |into: &mut [u8], done| source()?.read_at(into, first + done);
        let sent = pump(length, read, |bytes, _| self.write_from(to, bytes))?;
        let _ = source().map(|file| move_to(&file, offset, first + sent as u64));
        Ok(sent)
    }

    pub fn copy_file_range(
        &self,
        from: c_int,
        from_offset: Option<&mut off_t>,
        to: c_int,
        to_offset: Option<&mut off_t>,
        length: usize,
        flags: c_uint,
    ) -> Result<usize> {
        let latency = self.descriptors.get(to)?.latency(Access::Write);
        self.delay(latency + Cost::Read.draw(&self.host));
        let (source, target) =
            (self.opened_file(from, libc::EINVAL), self.opened_file(to, libc::EINVAL));
        fail_if([&source, &target].iter().any(|it| matches!(it, Err(Errno::BADF))), libc::EBADF)?;
        let (source, target) = (source?, target?);
        fail_if(flags != 0, libc::EINVAL)?;
        fail_if(source.node.is_directory() || target.node.is_directory(), libc::EISDIR)?;
        fail_if(!source.node.is_file() || !target.node.is_file(), libc::EINVAL)?;
        fail_if(
            !source.can_read() || !target.can_write() || target.has(libc::O_APPEND),
            libc::EBADF,
        )?;

        let (start, place) = (start_in(&source, &from_offset)?, start_in(&target, &to_offset)?);
        let length = source.node.length().saturating_sub(start).min(length as u64);
        let overlaps = overlap(&(start..start + length), &(place..place + length)).is_some();
        fail_if(overlaps && source.node.number == target.node.number, libc::EINVAL)?;
        let result = pump(
            length as usize,
            |into, done| source.read_at(into, start + done),
            |bytes, done| target.write_at(bytes, place + done),
        );
        let numbers = [from.into(), to.into(), as_number(&result, |&count| count as i64)];
        self.host.note_about("copy_file_range({}, {f}) = {r}", target.subject(), numbers);
        if let Ok(count @ 1..) = result {
            move_to(&source, from_offset, start + count as u64);
            move_to(&target, to_offset, place + count as u64);
        }
        result
    }
}
