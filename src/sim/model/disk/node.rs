//! Inodes: files, directories and the rest, apart from their names.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Deref;
use std::rc::{Rc, Weak};

use super::contents::Contents;
use super::locks::Locks;
use crate::sim::model::{Errno, Result};

type Entries = BTreeMap<Box<[u8]>, Rc<Node>>;

#[derive(Default)]
pub(crate) struct Directory {
    pub(super) visible: RefCell<Entries>,
    pub(super) synced: RefCell<Entries>,
    /// The root is its own parent.
    parent: RefCell<Weak<Node>>,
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
    File(RefCell<Contents>),
    Directory(Directory),
    Symlink(Box<[u8]>),
    Socket,
    Device(Device),
}

impl Body {
    pub fn file() -> Self {
        Self::File(RefCell::default())
    }

    pub fn directory() -> Self {
        Self::Directory(Directory::default())
    }
}

pub(crate) struct Node {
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
    /// The disk's count, which includes this node's sectors while it has a link or a handle. A
    /// node with neither is kept only because a crash could bring its name back.
    used_sectors: Rc<Cell<u64>>,
}

impl Node {
    pub(super) fn new(number: u64, body: Body, mode: u32, time: u64, used: Rc<Cell<u64>>) -> Self {
        Self {
            number,
            body,
            permissions: Cell::new(mode & 0o7777),
            modified: Cell::new(time),
            record_locks: Locks::default(),
            file_locks: Locks::default(),
            links: Cell::new(0),
            handles: Cell::new(0),
            used_sectors: used,
        }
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
        if self.is_directory() && !self.is_removed() {
            return 2 + self.children().iter().filter(|child| child.is_directory()).count() as u32;
        }
        self.links.get()
    }

    pub fn length(&self) -> u64 {
        match &self.body {
            Body::File(contents) => contents.borrow().length(),
            Body::Symlink(target) => target.len() as u64,
            Body::Directory(_) => 4096,
            Body::Socket | Body::Device(_) => 0,
        }
    }

    pub fn sectors(&self) -> u64 {
        self.contents().map_or(0, |contents| contents.borrow().sectors())
    }

    pub fn read(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        Ok(self.contents()?.borrow().read(offset, into))
    }

    fn contents(&self) -> Result<&RefCell<Contents>> {
        match &self.body {
            Body::File(contents) => Ok(contents),
            Body::Directory(_) => Err(Errno(libc::EISDIR)),
            Body::Symlink(_) | Body::Socket | Body::Device(_) => Err(Errno(libc::EINVAL)),
        }
    }

    pub(super) fn with_contents<T>(&self, change: impl FnOnce(&mut Contents) -> T) -> Result<T> {
        let contents = self.contents()?;
        Ok(self.counting_space(|| change(&mut contents.borrow_mut())))
    }

    fn counting_space<T>(&self, change: impl FnOnce() -> T) -> T {
        let space = || if self.links.get() + self.handles.get() > 0 { self.sectors() } else { 0 };
        let before = space();
        let result = change();
        self.used_sectors.set(self.used_sectors.get() - before + space());
        result
    }

    pub fn child(&self, name: &[u8]) -> Option<Rc<Node>> {
        self.directory().ok()?.visible.borrow().get(name).cloned()
    }

    /// In the order of their names.
    pub fn entries(&self) -> Vec<(Box<[u8]>, Rc<Node>)> {
        let Ok(directory) = self.directory() else { return Vec::new() };
        directory.visible.borrow().clone().into_iter().collect()
    }

    pub(super) fn children(&self) -> Vec<Rc<Node>> {
        let Ok(directory) = self.directory() else { return Vec::new() };
        directory.visible.borrow().values().cloned().collect()
    }

    /// ENOENT for a directory that has been removed.
    pub fn parent(&self) -> Result<Rc<Node>> {
        let parent = self.directory()?.parent.borrow().upgrade();
        parent.filter(|_| !self.is_removed()).ok_or(Errno(libc::ENOENT))
    }

    pub(super) fn linked_into(&self, parent: &Rc<Node>) {
        self.counting_space(|| self.links.set(self.links.get() + 1));
        if let Ok(directory) = self.directory() {
            directory.parent.replace(Rc::downgrade(parent));
        }
    }

    pub(super) fn unlinked(&self) {
        self.counting_space(|| self.links.set(self.links.get() - 1));
    }

    pub(super) fn has_unsynced_contents(&self) -> bool {
        self.contents().is_ok_and(|contents| !contents.borrow().is_synced())
    }

    /// Takes on the state after a crash, with no links counted yet.
    pub(super) fn recover(&self, keep: impl FnMut() -> bool) {
        self.links.set(0);
        match &self.body {
            Body::File(contents) => contents.borrow_mut().crash(keep),
            Body::Directory(directory) => {
                directory.visible.replace(directory.synced.borrow().clone());
            }
            Body::Symlink(_) | Body::Socket | Body::Device(_) => {}
        }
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
    }
}
