//! Listing a directory.
//!
//! As on ext4, the entries come in the order of a hash of their names, and a position in the
//! directory is such a hash. So it stays good while other entries come and go. The seed picks the
//! hash function.

use core::ffi::c_int;
use core::mem::offset_of;

use libc::dirent64;

use super::Cost;
use super::open_file::type_of;
use crate::sched::sys::Result;
use crate::sim::kernel::Process;
use crate::sim::model::disk::Node;
use crate::sim::model::{fail_if, scramble};

/// The position of an entry, and its bytes as `getdents64` gives them.
pub type Entry = (u64, Vec<u8>);

/// A name, with its number and its `d_type`.
pub type Listed = (Vec<u8>, u64, u8);

fn listed(name: &[u8], node: &Node) -> Listed {
    (name.into(), node.number, (type_of(node) >> 12) as u8)
}

fn entry(order: u64, (name, number, kind): Listed) -> Entry {
    let position = name.iter().fold(order, |hash, &byte| scramble(hash ^ u64::from(byte))) >> 2;
    (position, directory_entry(number, position + 1, kind, &name))
}

/// A `dirent64`. `next` is the position after it.
pub fn directory_entry(number: u64, next: u64, kind: u8, name: &[u8]) -> Vec<u8> {
    let length = (offset_of!(dirent64, d_name) + name.len() + 1).next_multiple_of(8);
    let (number, next) = (number.to_ne_bytes(), next.to_ne_bytes());
    let mut bytes = [&number[..], &next, &(length as u16).to_ne_bytes(), &[kind], name].concat();
    bytes.resize(length, 0);
    bytes
}

impl Process {
    /// The entries are those that the directory had when it was last read from its start.
    pub fn getdents64(&self, fd: c_int, into: &mut [u8]) -> Result<usize> {
        self.list_with(fd, into, |_| Vec::new())
    }

    /// `getdents64`, with the entries that lie beneath the directory wherever it has none by their
    /// names. `beneath` is given a way to learn its path.
    pub fn list_with(
        &self,
        fd: c_int,
        into: &mut [u8],
        beneath: impl FnOnce(&dyn Fn() -> Result<Vec<u8>>) -> Vec<Listed>,
    ) -> Result<usize> {
        let disk = self.disk_after(Cost::Read)?;
        let file = self.opened_file(fd, libc::ENOTDIR)?;
        let (parent, mut listing) = (file.node.parent()?, file.listing.borrow_mut());
        if file.position.get() == 0 || listing.is_empty() {
            let order = *disk.listing_order.get_or_init(|| self.host.chance.entropy.next());
            let mut all = beneath(&|| file.node.path());
            all.retain(|(name, ..)| file.node.child(name).is_none());
            all.extend([listed(b".", &file.node), listed(b"..", &parent)]);
            all.extend(file.node.entries().iter().map(|(name, node)| listed(name, node)));
            *listing = all.into_iter().map(|it| entry(order, it)).collect();
            listing.sort_unstable();
        }
        let mut filled = 0;
        for (position, bytes) in
            &listing[listing.partition_point(|it| it.0 < file.position.get())..]
        {
            let Some(room) = into.get_mut(filled..filled + bytes.len()) else {
                return fail_if(filled == 0, libc::EINVAL).map(|()| filled);
            };
            room.copy_from_slice(bytes);
            filled += bytes.len();
            file.position.set(position + 1);
        }
        Ok(filled)
    }
}
