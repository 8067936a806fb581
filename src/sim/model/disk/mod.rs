//! One host's file system, in memory, and what a power cut does to it.
//!
//! Every file and directory has two states: the one that programs see, and the one that has been
//! synced. Between them lies a list of changes. A sync applies its part of the list to the synced
//! state. A crash applies a random part, and makes the result the state that programs see.
//!
//! Nothing here waits, or knows of descriptors and processes: the kernel adds those.

mod contents;
mod locks;
mod names;
mod node;
mod path;
mod tree;

#[cfg(test)]
mod tests;

use std::cell::{Cell, OnceCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering};

pub(crate) use locks::{Lock, Locks, Owner};
pub(crate) use node::{Body, Device, Handle, Node};
pub(crate) use path::{Follow, MAX_NAME, Place};
pub(crate) use tree::Rename;

use self::contents::SECTOR;
use self::names::{Edit, NameChanges};

use super::{Errno, Random, Result};

/// Stops a program that writes for ever before it has used up the real memory.
const DEFAULT_CAPACITY: u64 = 1 << 30;

/// How many in a million calls of each kind fail.
#[derive(Clone, Copy, Default)]
pub(crate) struct ErrorRates {
    pub read: u32,
    pub write: u32,
    pub sync: u32,
}

#[derive(Default)]
pub(crate) struct Disk {
    /// Made at the first use, since many hosts never touch their disk.
    root: OnceCell<Rc<Node>>,
    names: NameChanges,
    /// Inode numbers count up and are never reused.
    last_number: Cell<u64>,
    device: Cell<u32>,
    /// The calendar time that changes are stamped with.
    time: Cell<u64>,
    /// Shared with the nodes, which give their sectors back when they go.
    used_sectors: Rc<Cell<u64>>,
    capacity: Cell<Option<u64>>,
    /// Those that the test asked for.
    pub error_rates: Cell<ErrorRates>,
    /// Those of the mixed-faults mode, which must not disturb the test's own when it ends.
    pub chaos_rates: Cell<ErrorRates>,
}

impl Disk {
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes a device number that this process has not used before. Libraries such as SQLite keep
    /// a global table of open files by device and inode, in which a stopped host's files remain.
    pub fn boot(&self) {
        static BOOTS: AtomicU32 = AtomicU32::new(0);
        self.device.set(BOOTS.fetch_add(1, Ordering::Relaxed));
    }

    pub fn device(&self) -> u32 {
        self.device.get()
    }

    pub fn set_time(&self, time: u64) {
        self.time.set(time);
    }

    pub fn root(&self) -> &Rc<Node> {
        self.root.get_or_init(|| {
            let root = self.new_node(Body::directory(), 0o755);
            let tmp = self.new_node(Body::directory(), 0o1777);
            root.linked_into(&root);
            self.names.record(vec![Edit::set(&root, b"tmp", tmp)]);
            self.names.sync_all();
            root
        })
    }

    /// In bytes, of which only the contents of files take any.
    pub fn capacity(&self) -> u64 {
        self.capacity.get().unwrap_or(DEFAULT_CAPACITY)
    }

    pub fn set_capacity(&self, bytes: u64) {
        self.capacity.set(Some(bytes));
    }

    pub fn free_bytes(&self) -> u64 {
        self.free_sectors() * SECTOR
    }

    fn free_sectors(&self) -> u64 {
        (self.capacity() / SECTOR).saturating_sub(self.used_sectors.get())
    }

    fn new_node(&self, body: Body, mode: u32) -> Rc<Node> {
        self.last_number.set(self.last_number.get() + 1);
        let used = Rc::clone(&self.used_sectors);
        Rc::new(Node::new(self.last_number.get(), body, mode, self.time.get(), used))
    }

    /// Writes as much as there is room for. ENOSPC if that is nothing.
    pub fn write(&self, file: &Node, offset: u64, bytes: &[u8]) -> Result<usize> {
        let room = self.free_sectors();
        self.change(file, |contents| contents.write(offset, bytes, room))
    }

    /// Makes sure that later writes to the range find room, and extends the file to cover it.
    pub fn reserve(&self, file: &Node, offset: u64, length: u64) -> Result<()> {
        let room = self.free_sectors();
        self.change(file, |contents| contents.reserve(offset, length, room))
    }

    pub fn truncate(&self, file: &Node, length: u64) -> Result<()> {
        self.change(file, |contents| contents.set_length(length))
    }

    fn change<T>(
        &self,
        file: &Node,
        change: impl FnOnce(&mut contents::Contents) -> Result<T>,
    ) -> Result<T> {
        let result = file.with_contents(change)??;
        file.modified.set(self.time.get());
        Ok(result)
    }

    /// Makes a file's contents and length safe, or the names in a directory.
    pub fn sync(&self, node: &Node) -> Result<()> {
        match &node.body {
            Body::File(contents) => contents.borrow_mut().sync(),
            Body::Directory(_) => self.names.sync(node),
            Body::Symlink(_) | Body::Socket | Body::Device(_) => return Err(Errno(libc::EINVAL)),
        }
        Ok(())
    }

    /// Does what a failed sync does on Linux: the sectors that did not reach the disk can still be
    /// read, but no later sync tries them again.
    pub fn fail_sync(&self, node: &Node, random: &Random) {
        if let Body::File(contents) = &node.body {
            contents.borrow_mut().fail_sync(|| random.chance(500_000));
        }
    }

    pub fn sync_everything(&self) {
        self.names.sync_all();
        self.for_each_node(|node| {
            if let Body::File(contents) = &node.body {
                contents.borrow_mut().sync();
            }
        });
    }

    /// Keeps or loses each change that was not synced. Nothing may be open.
    pub fn crash(&self, random: &Random) {
        let Some(root) = self.root.get() else { return };
        // Some bugs need nearly everything to survive and others nothing, which tossing a coin for
        // each of many changes would hardly ever bring about.
        const ODDS: [u32; 6] = [0, 100_000, 500_000, 500_000, 900_000, 1_000_000];
        let pick_odds = || ODDS[random.below(ODDS.len() as u64) as usize];

        let odds = pick_odds();
        self.names.crash(|| random.chance(odds));
        self.for_each_node(|node| {
            let odds = if node.has_unsynced_contents() { pick_odds() } else { 0 };
            node.recover(|| random.chance(odds));
        });

        // Links, and with them the space, are counted afresh for the tree that has survived.
        self.used_sectors.set(0);
        root.linked_into(root);
        self.for_each_node(|node| node.children().iter().for_each(|child| child.linked_into(node)));
    }

    /// Visits each node once, in a fixed order. A directory is read after it has been visited.
    fn for_each_node(&self, mut visit: impl FnMut(&Rc<Node>)) {
        let mut seen = BTreeSet::new();
        let mut left = vec![Rc::clone(self.root())];
        while let Some(node) = left.pop() {
            if seen.insert(node.number) {
                visit(&node);
                left.extend(node.children());
            }
        }
    }
}
