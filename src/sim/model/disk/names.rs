//! The changes to directories that a crash could lose.
//!
//! A change survives whole or not at all, which makes a rename atomic. Changes survive
//! independently of each other, except that one brings along the earlier ones it builds on. Without
//! that, a crash could leave a tree that no file system would: after `mv a b; touch a`, keeping
//! only the second change would lose the old `a` under both of its names.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use super::node::{Directory, Node};

/// With more unsynced changes than this, the older half reaches the disk by itself. That bounds the
/// memory held by removed files when a program never syncs a directory.
pub(super) const MAX_UNSYNCED: usize = 1024;

/// Gives one name in a directory to a node, or takes the name away.
pub(super) struct Edit {
    directory: Rc<Node>,
    name: Box<[u8]>,
    node: Option<Rc<Node>>,
}

impl Edit {
    pub fn set(directory: &Rc<Node>, name: &[u8], node: Rc<Node>) -> Self {
        Self { node: Some(node), ..Self::remove(directory, name) }
    }

    pub fn remove(directory: &Rc<Node>, name: &[u8]) -> Self {
        Self { directory: Rc::clone(directory), name: name.into(), node: None }
    }

    fn slot(&self) -> (u64, &[u8]) {
        (self.directory.number, &self.name)
    }

    /// Returns the node that had the name.
    fn apply(&self, state: State) -> Option<Rc<Node>> {
        let directory: &Directory = self.directory.directory().ok()?;
        let mut entries = match state {
            State::Visible => directory.visible.borrow_mut(),
            State::Synced => directory.synced.borrow_mut(),
        };
        match &self.node {
            Some(node) => entries.insert(self.name.clone(), Rc::clone(node)),
            None => entries.remove(&self.name),
        }
    }
}

#[derive(Clone, Copy)]
enum State {
    Visible,
    Synced,
}

struct Change {
    /// Two for a rename, and otherwise one.
    edits: Vec<Edit>,
    /// It moves or removes a directory, or moves a file from one to another. Such a change builds
    /// on every earlier one of its kind, and on the making of every directory. Otherwise a file
    /// could end up in a directory that is lost, or two directories inside each other.
    reshapes_tree: bool,
    names_directory: bool,
}

#[derive(Default)]
pub(super) struct NameChanges {
    /// Oldest first.
    unsynced: RefCell<Vec<Change>>,
}

impl NameChanges {
    /// Makes the edits visible, as one change.
    pub fn record(&self, edits: Vec<Edit>) {
        let mut reshapes_tree =
            edits.iter().any(|edit| edit.directory.number != edits[0].directory.number);
        let mut names_directory = false;
        for edit in &edits {
            if let Some(node) = &edit.node {
                node.linked_into(&edit.directory);
                names_directory |= node.is_directory();
            }
            if let Some(old) = edit.apply(State::Visible) {
                old.unlinked();
                reshapes_tree |= old.is_directory();
            }
        }
        if self.unsynced.borrow().len() == MAX_UNSYNCED {
            self.sync_chosen(|index, _| index < MAX_UNSYNCED / 2);
        }
        self.unsynced.borrow_mut().push(Change { edits, reshapes_tree, names_directory });
    }

    pub fn sync(&self, directory: &Node) {
        self.sync_chosen(|_, change| {
            change.edits.iter().any(|edit| edit.directory.number == directory.number)
        });
    }

    /// Syncs whatever has happened to one name.
    pub fn sync_name(&self, directory: &Node, name: &[u8]) {
        let slot = (directory.number, name);
        self.sync_chosen(|_, change| change.edits.iter().any(|edit| edit.slot() == slot));
    }

    pub fn sync_all(&self) {
        self.sync_chosen(|_, _| true);
    }

    /// Syncs the changes for which `keep` says so, and forgets the rest.
    pub fn crash(&self, mut keep: impl FnMut() -> bool) {
        self.sync_chosen(|_, _| keep());
        self.unsynced.take();
    }

    /// Syncs the chosen changes and those that they build on. It asks about the newest first.
    fn sync_chosen(&self, mut chosen: impl FnMut(usize, &Change) -> bool) {
        let mut unsynced = self.unsynced.borrow_mut();
        let mut needed = vec![false; unsynced.len()];
        let mut needed_slots = BTreeSet::new();
        let mut tree_is_needed = false;
        for (index, change) in unsynced.iter().enumerate().rev() {
            needed[index] = change.edits.iter().any(|edit| needed_slots.contains(&edit.slot()))
                || tree_is_needed && (change.reshapes_tree || change.names_directory)
                || chosen(index, change);
            if needed[index] {
                needed_slots.extend(change.edits.iter().map(Edit::slot));
                tree_is_needed |= change.reshapes_tree;
            }
        }

        let mut needed = needed.into_iter();
        for change in unsynced.extract_if(.., |_| needed.next() == Some(true)) {
            change.edits.iter().for_each(|edit| drop(edit.apply(State::Synced)));
        }
    }
}
