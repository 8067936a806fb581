//! Making, removing and renaming names, with the errors that Linux gives.

use std::rc::Rc;

use super::Disk;
use super::losses::Call;
use super::names::Edit;
use super::node::{Body, Node};
use super::path::Place;
use crate::sim::model::{Result, fail_if};

/// What a rename does if the new name is taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rename {
    Replace,
    Refuse,
    Exchange,
}

/// Whether `directory` is `ancestor` or lies somewhere below it.
fn is_within(directory: &Rc<Node>, ancestor: &Rc<Node>) -> bool {
    let above = |node: &Rc<Node>| node.parent().ok().filter(|parent| !Rc::ptr_eq(parent, node));
    std::iter::successors(Some(Rc::clone(directory)), above).any(|node| Rc::ptr_eq(&node, ancestor))
}

impl Disk {
    pub fn create(&self, place: &Place, body: Body, mode: u32) -> Result<Rc<Node>> {
        let call = match body {
            Body::File(_) => "open",
            Body::Directory(_) => "mkdir",
            Body::Symlink(_) => "symlink",
            Body::Socket => "bind",
            Body::Fifo(_) | Body::Device(_) => "mknod",
        };
        let node = self.new_node(body, mode);
        self.add_name(call, place, Rc::clone(&node))?;
        Ok(node)
    }

    /// A file with no name, as `O_TMPFILE` makes.
    pub fn create_unnamed(&self, mode: u32) -> Rc<Node> {
        self.new_node(Body::file(), mode)
    }

    pub fn link(&self, node: &Rc<Node>, place: &Place) -> Result<()> {
        fail_if(place.node.is_some(), libc::EEXIST)?;
        fail_if(node.is_directory(), libc::EPERM)?;
        fail_if(matches!(node.body, Body::Device(_)), libc::EXDEV)?;
        self.add_name("link", place, Rc::clone(node))
    }

    fn add_name(&self, call: &'static str, place: &Place, node: Rc<Node>) -> Result<()> {
        fail_if(place.node.is_some(), libc::EEXIST)?;
        fail_if(place.directory.is_removed(), libc::ENOENT)?;
        fail_if(place.wants_directory && !node.is_directory(), libc::ENOENT)?;
        self.edit(call, &[place], vec![Edit::set(&place.directory, &place.name, node)]);
        Ok(())
    }

    pub fn unlink(&self, place: &Place) -> Result<()> {
        fail_if(place.existing()?.is_directory(), libc::EISDIR)?;
        fail_if(!place.is_entry(), libc::EACCES)?;
        self.edit("unlink", &[place], vec![Edit::remove(&place.directory, &place.name)]);
        Ok(())
    }

    pub fn remove_directory(&self, place: &Place) -> Result<()> {
        let node = place.existing()?;
        let is_empty = node.directory()?.visible.borrow().is_empty();
        fail_if(Rc::ptr_eq(node, self.root()), libc::EBUSY)?;
        fail_if(*place.name == *b".", libc::EINVAL)?;
        fail_if(!is_empty, libc::ENOTEMPTY)?;
        self.edit("rmdir", &[place], vec![Edit::remove(&place.directory, &place.name)]);
        Ok(())
    }

    pub fn rename(&self, from: &Place, to: &Place, how: Rename) -> Result<()> {
        fail_if(!from.is_entry() || !to.is_entry(), libc::EBUSY)?;
        let node = from.existing()?;
        fail_if(how == Rename::Refuse && to.node.is_some(), libc::EEXIST)?;
        fail_if(how == Rename::Exchange && to.node.is_none(), libc::ENOENT)?;
        fail_if(to.directory.is_removed(), libc::ENOENT)?;
        fail_if(is_within(&to.directory, node), libc::EINVAL)?;

        let vacate = if how == Rename::Exchange {
            let other = to.existing()?;
            fail_if(is_within(&from.directory, other), libc::EINVAL)?;
            Edit::set(&from.directory, &from.name, Rc::clone(other))
        } else {
            fail_if(to.wants_directory && !node.is_directory(), libc::ENOTDIR)?;
            if let Some(old) = &to.node {
                if Rc::ptr_eq(old, node) {
                    return Ok(());
                }
                fail_if(is_within(&from.directory, old), libc::ENOTEMPTY)?;
                fail_if(old.is_directory() && !node.is_directory(), libc::EISDIR)?;
                fail_if(!old.is_directory() && node.is_directory(), libc::ENOTDIR)?;
                fail_if(old.has_entries(), libc::ENOTEMPTY)?;
            }
            Edit::remove(&from.directory, &from.name)
        };
        self.edit(
            "rename",
            &[from, to],
            vec![Edit::set(&to.directory, &to.name, Rc::clone(node)), vacate],
        );
        Ok(())
    }

    /// Makes one name safe, and leaves the others in its directory as they are.
    pub fn sync_name(&self, place: &Place) {
        self.names.sync_name(&place.directory, &place.name);
    }

    fn edit(&self, name: &'static str, places: &[&Place], edits: Vec<Edit>) {
        places.iter().for_each(|place| place.directory.modified.set(self.time.get()));
        let stamp = self.ledger.clock.replace(self.ledger.clock.get() + 1);
        self.names.record(edits, Call { name, stamp, time: self.ledger.now.get(), bytes: (0, 0) });
        self.write_back();
    }
}
