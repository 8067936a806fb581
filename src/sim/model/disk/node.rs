//! Inodes: files, directories and the rest, apart from their names.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Deref;
use std::rc::{Rc, Weak};

use super::contents::Contents;
use super::fifo::Fifo;
use super::ledger::{Ledger, Share};
use super::locks::{Locks, Owner};
use crate::sim::model::{Errno, Result};

type Name = Rc<[u8]>;
type Entries = BTreeMap<Name, Rc<Node>>;

#[derive(Default)]
pub(crate) struct Directory {
    pub(super) visible: RefCell<Entries>,
    pub(super) synced: RefCell<Entries>,
    /// The root is its own parent.
    parent: RefCell<Weak<Node>>,
    subdirectories: Cell<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Device {
    Null,
    Zero,
    Full,
    Random,
    /// Standard output or error, by its descriptor.
    Output(i32),
}

pub(crate) enum Body {
    File(Box<RefCell<Contents>>),
    Directory(Directory),
    Symlink(Box<[u8]>),
    Socket,
    Fifo(Fifo),
    Device(Device),
}

impl Body {
    pub fn file() -> Self {
        Self::File(Box::default())
    }

    pub fn fifo() -> Self {
        Self::Fifo(Fifo::default())
    }

    pub fn directory() -> Self {
        Self::Directory(Directory::default())
    }
}

pub(crate) struct Node {
    pub(super) this: Weak<Self>,
    pub number: u64,
    pub body: Body,
    /// The permission bits, which are reported but not enforced.
    pub permissions: Cell<u32>,
    /// In nanoseconds since 1970.
    pub modified: Cell<u64>,
    /// Those of `fcntl`.
    pub record_locks: Locks,
    /// Those of `flock`, which Linux keeps apart from the others.
    pub file_locks: Locks,
    /// The visible directory entries that name it.
    links: Cell<u32>,
    handles: Cell<u32>,
    /// The directory and the name that it was last given, for reports.
    last_name: RefCell<(Weak<Self>, Option<Name>)>,
    /// Whether stores into its mappings have taken room that the disk did not have.
    pub(super) is_overdrawn: Cell<bool>,
    ledger: Rc<Ledger>,
}

impl Node {
    pub(super) fn new(
        number: u64,
        body: Body,
        mode: u32,
        time: u64,
        ledger: Rc<Ledger>,
    ) -> Rc<Self> {
        Rc::new_cyclic(|this| Self {
            this: this.clone(),
            number,
            body,
            permissions: Cell::new(mode & 0o7777),
            modified: Cell::new(time),
            record_locks: Locks::default(),
            file_locks: Locks::default(),
            links: Cell::new(0),
            handles: Cell::new(0),
            last_name: RefCell::default(),
            is_overdrawn: Cell::new(false),
            ledger,
        })
    }

    pub fn directory(&self) -> Result<&Directory> {
        match &self.body {
            Body::Directory(directory) => Ok(directory),
            _ => Err(Errno(libc::ENOTDIR)),
        }
    }

    pub fn is_directory(&self) -> bool {
        self.directory().is_ok()
    }

    pub fn is_file(&self) -> bool {
        matches!(self.body, Body::File(_))
    }

    /// Whether it has lost its last name.
    pub fn is_removed(&self) -> bool {
        self.links.get() == 0
    }

    /// As `st_nlink` counts: a directory is also named by its `.` and by each child's `..`.
    pub fn links(&self) -> u32 {
        match self.directory() {
            Ok(directory) if !self.is_removed() => 2 + directory.subdirectories.get(),
            _ => self.links.get(),
        }
    }

    pub fn length(&self) -> u64 {
        match &self.body {
            Body::File(contents) => contents.borrow().length(),
            Body::Symlink(target) => target.len() as u64,
            Body::Directory(_) => 4096,
            Body::Socket | Body::Fifo(_) | Body::Device(_) => 0,
        }
    }

    pub fn sectors(&self) -> u64 {
        self.contents().map_or(0, |contents| contents.borrow().sectors())
    }

    /// Unlike `Disk::read`, it does not look for stores into a mapping.
    pub fn peek(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        Ok(self.contents()?.borrow().read(offset, into))
    }

    /// The same, for `Disk::next_data`.
    pub fn peek_data(&self, offset: u64) -> Option<u64> {
        self.contents().ok()?.borrow().visible.next_data(offset)
    }

    /// The same, for `Disk::next_hole`.
    pub fn peek_hole(&self, offset: u64) -> Option<u64> {
        self.contents().ok()?.borrow().visible.next_hole(offset)
    }

    pub(super) fn contents(&self) -> Result<&RefCell<Contents>> {
        match &self.body {
            Body::File(contents) => Ok(contents),
            Body::Directory(_) => Err(Errno(libc::EISDIR)),
            _ => Err(Errno(libc::EINVAL)),
        }
    }

    pub(super) fn with_contents<T>(&self, change: impl FnOnce(&mut Contents) -> T) -> Result<T> {
        let contents = self.contents()?;
        Ok(self.counting_space(|| {
            let mut contents = contents.borrow_mut();
            let Ledger { clock, now, sector_shift, .. } = &*self.ledger;
            contents.history.follow(clock.get(), now.get(), sector_shift.get());
            let result = change(&mut contents);
            self.ledger.clock.set(contents.history.clock);
            result
        }))
    }

    /// A file takes room while it has a link or a handle. One with neither exists only because a
    /// crash could bring its name back.
    fn share(&self) -> Share {
        let Ok(contents) = self.contents().map(RefCell::borrow) else { return Share::default() };
        let used = if self.links.get() + self.handles.get() > 0 { contents.sectors() } else { 0 };
        let kept = contents.sectors() - used + contents.history.weight();
        Share { used, kept, is_dirty: !contents.history.is_empty() }
    }

    fn counting_space<T>(&self, change: impl FnOnce() -> T) -> T {
        let before = self.share();
        let result = change();
        self.ledger.update(self, before, self.share());
        result
    }

    pub fn child(&self, name: &[u8]) -> Option<Rc<Node>> {
        self.directory().ok()?.visible.borrow().get(name).cloned()
    }

    /// In the order of their names.
    pub fn entries(&self) -> Vec<(Name, Rc<Node>)> {
        let Ok(directory) = self.directory() else { return Vec::new() };
        directory.visible.borrow().clone().into_iter().collect()
    }

    pub(super) fn has_entries(&self) -> bool {
        self.directory().is_ok_and(|directory| !directory.visible.borrow().is_empty())
    }

    /// ENOENT for a directory that has been removed.
    pub fn parent(&self) -> Result<Rc<Node>> {
        let parent = self.directory()?.parent.borrow().upgrade();
        parent.filter(|_| !self.is_removed()).ok_or(Errno(libc::ENOENT))
    }

    /// The path that it was last given. Unlike `path`, it works for a file, and after a removal.
    pub(super) fn last_path(&self) -> Vec<u8> {
        // The last names of removed directories may lead in a circle.
        const DEEPEST: usize = 2048;
        let above = |node: &Rc<Self>| node.last_name.borrow().0.upgrade();
        let nodes = std::iter::successors(self.this.upgrade(), above).take(DEEPEST);
        let mut names =
            Vec::from_iter(nodes.map(|node| node.last_name.borrow().1.clone().unwrap_or_default()));
        names.reverse();
        names.join(&b'/')
    }

    /// The root has no name.
    pub(super) fn linked_into(&self, parent: &Rc<Node>, name: Option<&Name>) {
        if name.is_some() {
            self.last_name.replace((Rc::downgrade(parent), name.cloned()));
        }
        self.counting_space(|| self.links.set(self.links.get() + 1));
        if let (Ok(directory), Ok(above)) = (self.directory(), parent.directory()) {
            directory.parent.replace(Rc::downgrade(parent));
            above.subdirectories.update(|count| count + u32::from(self.number != parent.number));
        }
    }

    pub(super) fn unlinked_from(&self, parent: &Node) {
        self.counting_space(|| self.links.set(self.links.get() - 1));
        if let (Ok(_), Ok(above)) = (self.directory(), parent.directory()) {
            above.subdirectories.update(|count| count - 1);
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.ledger.update(self, self.share(), Share::default());
    }
}

/// A node that is open. Its contents take up space even if it has no name.
pub(crate) struct Handle(Rc<Node>);

impl Handle {
    pub fn new(node: Rc<Node>) -> Self {
        node.counting_space(|| node.handles.set(node.handles.get() + 1));
        Self(node)
    }
}

impl Deref for Handle {
    type Target = Rc<Node>;

    fn deref(&self) -> &Rc<Node> {
        &self.0
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.counting_space(|| self.handles.set(self.handles.get() - 1));
        if self.handles.get() == 0 {
            self.record_locks.unlock_all(Owner::Process);
        }
    }
}
