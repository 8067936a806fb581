//! The totals of a disk. Its nodes keep them up to date, so that nothing needs to walk the tree.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use super::{Mirror, Node};

/// What one node adds to the totals.
#[derive(Clone, Copy, Default)]
pub(super) struct Share {
    /// The sectors that take room on the disk.
    pub used: u64,
    /// The sectors that are in memory only because a crash could bring them back.
    pub kept: u64,
    /// Whether a crash could change its contents.
    pub is_dirty: bool,
}

#[derive(Default)]
pub(super) struct Ledger {
    pub used: Cell<u64>,
    pub kept: Cell<u64>,
    /// The stamp for the next change, of contents or of a name.
    pub clock: Cell<u64>,
    /// The time of the run at which changes are being made.
    pub now: Cell<u64>,
    /// The disk's sectors are two to this power times as large as those of an `Image`.
    pub sector_shift: Cell<u32>,
    /// Both are by inode number.
    dirty: RefCell<BTreeMap<u64, Weak<Node>>>,
    pub mirrors: RefCell<BTreeMap<u64, Weak<dyn Mirror>>>,
}

impl Ledger {
    pub fn update(&self, node: &Node, before: Share, after: Share) {
        self.used.set(self.used.get() - before.used + after.used);
        self.kept.set(self.kept.get() - before.kept + after.kept);
        match (before.is_dirty, after.is_dirty) {
            (false, true) => self.dirty.borrow_mut().insert(node.number, node.this.clone()),
            (true, false) => self.dirty.borrow_mut().remove(&node.number),
            _ => None,
        };
    }

    pub fn dirty_files(&self) -> Vec<Rc<Node>> {
        self.dirty.borrow().values().filter_map(Weak::upgrade).collect()
    }
}
