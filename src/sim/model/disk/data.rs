//! Reading, changing and syncing the contents of files, in step with their mappings.

use std::any::Any;
use std::ops::Range;
use std::rc::{Rc, Weak};

use super::contents::{Contents, span};
use super::image::{SECTOR, sectors_of};
use super::{Body, Disk, EVERYTHING, Node};
use crate::sim::model::{Errno, Random, Result, fail_if};

/// A second copy of a file's bytes, in memory that programs have mapped. They store into it with
/// no call, so the disk asks for their stores before it looks at a range.
pub(crate) trait Mirror: Any {
    /// Hands `Disk::absorb` every part of the range that may have been stored into.
    fn collect(&self, bytes: Range<u64>);
    /// The file's length may have changed.
    fn resized(&self);
    /// The range has new bytes, which `Node::peek` shows.
    fn written(&self, bytes: Range<u64>);
    /// The range reads as zeros now.
    fn cleared(&self, bytes: Range<u64>);
}

/// What `fallocate` does to a range.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Allocation {
    /// Makes sure that later writes find room.
    Reserve,
    /// The same, and it reads as zeros.
    Zero,
    Punch,
}

impl Disk {
    pub fn mirror_of(&self, file: &Node) -> Option<Rc<dyn Mirror>> {
        self.ledger.mirrors.borrow().get(&file.number)?.upgrade()
    }

    pub fn mirrors(&self) -> Vec<Rc<dyn Mirror>> {
        self.ledger.mirrors.borrow().values().filter_map(Weak::upgrade).collect()
    }

    pub fn set_mirror(&self, file: &Node, mirror: Option<Weak<dyn Mirror>>) {
        match mirror {
            Some(mirror) => self.ledger.mirrors.borrow_mut().insert(file.number, mirror),
            None => self.ledger.mirrors.borrow_mut().remove(&file.number),
        };
    }

    /// Takes in the stores to the sectors of a range, and returns the mirror that had them.
    fn collect(&self, file: &Node, bytes: &Range<u64>) -> Option<Rc<dyn Mirror>> {
        self.mirror_of(file).inspect(|mirror| {
            let Range { start, end } = sectors_of(bytes);
            mirror.collect(start * SECTOR..end.saturating_mul(SECTOR));
        })
    }

    /// Makes unsynced writes of whatever differs from the file. A store cannot be refused, so this
    /// may take more room than there is. The file's syncs then fail until there is enough.
    pub fn absorb(&self, file: &Node, offset: u64, bytes: &[u8]) {
        let before = file.sectors();
        if file.with_contents(|contents| contents.write_differences(offset, bytes)) == Ok(true) {
            file.is_overdrawn.update(|was| was || file.sectors() > before && self.is_overdrawn());
            file.modified.set(self.time.get());
            self.write_back();
        }
    }

    pub fn read(&self, file: &Node, offset: u64, into: &mut [u8]) -> Result<usize> {
        self.collect(file, &(offset..offset.saturating_add(into.len() as u64)));
        file.peek(offset, into)
    }

    /// As `SEEK_DATA`.
    pub fn next_data(&self, file: &Node, offset: u64) -> Option<u64> {
        self.collect(file, &EVERYTHING);
        file.peek_data(offset)
    }

    /// As `SEEK_HOLE`.
    pub fn next_hole(&self, file: &Node, offset: u64) -> Option<u64> {
        self.collect(file, &EVERYTHING);
        file.peek_hole(offset)
    }

    /// Writes as much as there is room for. ENOSPC if that is nothing.
    pub fn write(&self, file: &Node, offset: u64, bytes: &[u8]) -> Result<usize> {
        let mirror = self.collect(file, &span(offset, bytes.len() as u64)?);
        let count = self.change(file, |it| it.write(offset, bytes, self.free_sectors()))?;
        if let Some(mirror) = mirror {
            mirror.resized();
            mirror.written(offset..offset + count as u64);
        }
        Ok(count)
    }

    /// With `grows`, the file is extended to cover the range.
    pub fn allocate(
        &self,
        file: &Node,
        (offset, length): (u64, u64),
        how: Allocation,
        grows: bool,
    ) -> Result<()> {
        let bytes = span(offset, length)?;
        let mirror = self.collect(file, &bytes);
        self.change(file, |contents| {
            contents.history.begin("fallocate", bytes.clone());
            if how != Allocation::Punch {
                contents.reserve(&bytes, self.free_sectors())?;
            }
            if how != Allocation::Reserve {
                contents.clear(&bytes, how == Allocation::Punch);
            }
            contents.grow(if grows { bytes.end } else { 0 });
            Ok(())
        })?;
        if let Some(mirror) = mirror {
            mirror.resized();
            if how != Allocation::Reserve {
                mirror.cleared(bytes);
            }
        }
        Ok(())
    }

    pub fn truncate(&self, file: &Node, length: u64) -> Result<()> {
        let mirror = self.collect(file, &(span(length, 0)?.end..u64::MAX));
        self.change(file, |contents| {
            contents.set_length(length);
            Ok(())
        })?;
        mirror.inspect(|mirror| mirror.resized());
        Ok(())
    }

    fn change<T>(&self, file: &Node, change: impl FnOnce(&mut Contents) -> Result<T>) -> Result<T> {
        let result = file.with_contents(change)??;
        file.modified.set(self.time.get());
        self.write_back();
        Ok(result)
    }

    /// Makes a file's contents and length safe, or the names in a directory.
    pub fn sync(&self, node: &Node) -> Result<()> {
        self.sync_range(node, EVERYTHING)
    }

    /// Of a file, it saves only the sectors of the range, and the length that they need.
    pub fn sync_range(&self, node: &Node, bytes: Range<u64>) -> Result<()> {
        if self.order.get().names {
            self.names.save_before(u64::MAX);
        }
        match &node.body {
            Body::File(_) => {
                // The length that it saves must not cover appends that it leaves out.
                let bytes = if self.order.get().appends { 0..bytes.end } else { bytes };
                self.collect(node, &bytes);
                node.is_overdrawn.update(|was| was && self.is_overdrawn());
                fail_if(node.is_overdrawn.get(), libc::ENOSPC)?;
                node.with_contents(|contents| contents.sync(bytes))
            }
            Body::Directory(_) => {
                self.names.sync(node);
                Ok(())
            }
            _ => Err(Errno(libc::EINVAL)),
        }
    }

    /// Does what a failed sync does on Linux: the sectors that did not reach the disk can still be
    /// read, but no later sync tries them again.
    pub fn fail_sync(&self, node: &Node, bytes: Range<u64>, random: &Random) {
        self.collect(node, &bytes);
        let _ = node.with_contents(|contents| contents.sync_some(bytes, || random.chance(500_000)));
    }

    /// Takes in the stores into every mapping.
    pub fn collect_stores(&self) {
        self.mirrors().iter().for_each(|mirror| mirror.collect(EVERYTHING));
    }

    pub fn sync_everything(&self) {
        self.collect_stores();
        self.save_before(u64::MAX);
    }
}
