//! One host's file system, in memory, and what a power cut does to it.
//!
//! Every file and directory has two states: the one that programs see, and the one that has been
//! synced. Between them lies a list of changes. A sync applies its part of the list to the synced
//! state. A crash applies a random part, and makes the result the state that programs see.
//!
//! Nothing here waits, or knows of descriptors and processes: the kernel adds those.

mod contents;
mod data;
mod fifo;
mod history;
mod image;
mod ledger;
mod locks;
mod losses;
mod names;
mod node;
mod path;
mod ranges;
mod tree;

#[cfg(test)]
mod tests;

use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering};

pub(crate) use data::{Allocation, Mirror};
pub(crate) use fifo::FifoEnd;
pub(crate) use image::{BLOCK, SECTOR};
pub(crate) use locks::{Lock, Locks, Owner};
pub(crate) use losses::Losses;
pub(crate) use node::{Body, Device, Handle, Node};
pub(crate) use path::{Follow, MAX_NAME, Place};
pub(crate) use ranges::{EVERYTHING, Ranges, overlap};
pub(crate) use tree::Rename;

use self::ledger::Ledger;
use self::losses::Call;
use self::names::{Edit, NameChanges};

use super::Random;

/// Stops a program that writes for ever before it has used up the real memory.
const DEFAULT_CAPACITY: u64 = 1 << 30;
/// As many bytes are kept for a crash as the disk holds, but a small disk may keep this many.
const KEPT_BY_ANY_DISK: u64 = 8 << 20;

/// How many in a million calls of each kind fail.
#[derive(Clone, Copy, Default)]
pub(crate) struct ErrorRates {
    pub read: u32,
    pub write: u32,
    pub sync: u32,
}

/// What a file system with a journal promises beyond POSIX.
#[derive(Clone, Copy, Default)]
pub(crate) struct Order {
    /// A change of a file's length survives only with the file's earlier changes.
    pub appends: bool,
    /// A change of a name survives only with all earlier ones, and any sync saves them all.
    pub names: bool,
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
    ledger: Rc<Ledger>,
    /// Every change with an older stamp has reached the disk.
    saved_until: Cell<u64>,
    last_owner: Cell<u64>,
    /// Decides the order of listings. It is drawn for the first one.
    pub listing_order: OnceCell<u64>,
    capacity: Cell<Option<u64>>,
    pub order: Cell<Order>,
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

    pub fn set_time(&self, calendar: u64, of_the_run: u64) {
        self.time.set(calendar);
        self.ledger.now.set(of_the_run);
    }

    /// The unit that reaches the disk whole or not at all, in bytes.
    pub fn sector_size(&self) -> u64 {
        SECTOR << self.ledger.sector_shift.get()
    }

    /// The size is a power of two, and at least `SECTOR`.
    pub fn set_sector_size(&self, bytes: u64) {
        self.ledger.sector_shift.set((bytes / SECTOR).ilog2());
    }

    pub fn root(&self) -> &Rc<Node> {
        self.root.get_or_init(|| {
            let root = self.new_node(Body::directory(), 0o755);
            let tmp = self.new_node(Body::directory(), 0o1777);
            root.linked_into(&root, None);
            self.names.record(vec![Edit::set(&root, b"tmp", tmp)], Call::default());
            self.names.save_before(u64::MAX);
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
        (self.capacity() / SECTOR).saturating_sub(self.ledger.used.get())
    }

    fn is_overdrawn(&self) -> bool {
        self.ledger.used.get() > self.capacity() / SECTOR
    }

    fn new_node(&self, body: Body, mode: u32) -> Rc<Node> {
        self.last_number.set(self.last_number.get() + 1);
        Node::new(self.last_number.get(), body, mode, self.time.get(), Rc::clone(&self.ledger))
    }

    /// An owner of locks, for a new open file description.
    pub fn new_owner(&self) -> Owner {
        self.last_owner.set(self.last_owner.get() + 1);
        Owner::Description(self.last_owner.get())
    }

    /// Bounds the memory of a program that never syncs. If too much is kept for a crash, the oldest
    /// changes reach the disk by themselves, until half of that is left.
    fn write_back(&self) {
        let limit = self.capacity().max(KEPT_BY_ANY_DISK) / SECTOR;
        let (kept, now) = (&self.ledger.kept, self.ledger.clock.get());
        if kept.get() > limit {
            while kept.get() > limit / 2 && self.saved_until.get() < now {
                self.saved_until.update(|stamp| stamp + (now - stamp).div_ceil(4));
                self.save_before(self.saved_until.get());
            }
        }
    }

    fn save_before(&self, stamp: u64) {
        self.names.save_before(stamp);
        for file in self.ledger.dirty_files() {
            let _ = file.with_contents(|contents| contents.history.save_before(stamp));
        }
    }

    /// Keeps or loses each change that was not synced, and visits nothing else. No file may be
    /// open or mapped. Without chance, it keeps them all. It adds what is lost to `losses`.
    pub fn crash(&self, random: Option<&Random>, losses: &mut Losses) {
        if self.root.get().is_none() {
            return;
        }
        // Some bugs need nearly everything to survive and others nothing, which tossing a coin for
        // each of many changes would hardly ever bring about.
        const ODDS: [u32; 6] = [0, 100_000, 500_000, 500_000, 900_000, 1_000_000];
        let pick_odds = || random.map_or(0, |random| ODDS[random.index(ODDS.len())]);
        let keep = |odds| random.is_none_or(|random| random.chance(odds));

        let (order, odds, mut has_kept) = (self.order.get(), pick_odds(), false);
        let files = self.ledger.dirty_files().into_iter();
        let files = Vec::from_iter(files.map(|it| (it.last_path(), !it.is_removed(), it)));
        self.names.crash(losses, || {
            has_kept = order.names && has_kept || keep(odds);
            has_kept
        });
        for (path, had_name, file) in files {
            let odds = pick_odds();
            let lost = file.with_contents(|contents| contents.crash(order.appends, || keep(odds)));
            if let (Ok(lost), true) = (lost, had_name || !file.is_removed()) {
                losses.add_file(&if file.is_removed() { path } else { file.last_path() }, lost);
            }
        }
    }
}
