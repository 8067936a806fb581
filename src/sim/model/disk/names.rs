//! The changes to directories that a crash could lose.
//!
//! A change survives whole or not at all, which makes a rename atomic. Changes survive
//! independently of each other, except that one brings along the earlier ones it builds on. Without
//! that, a crash could leave a tree that no file system would: after `mv a b; touch a`, keeping
//! only the second change would lose the old `a` under both of its names.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use super::losses::{Call, Losses};
use super::node::{Directory, Node};
use crate::sim::model::words::Text;

/// With more unsynced changes than this, the older half reaches the disk by itself.
pub(super) const MAX_UNSYNCED: usize = 1024;

/// Gives one name in a directory to a node, or takes the name away.
#[derive(Clone)]
pub(super) struct Edit {
    directory: Rc<Node>,
    name: Rc<[u8]>,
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

    /// Applies it to the visible state, and counts the links. Returns the node that had the name.
    fn show(&self) -> Option<Rc<Node>> {
        self.node.iter().for_each(|node| node.linked_into(&self.directory, Some(&self.name)));
        self.apply(State::Visible).inspect(|old| old.unlinked_from(&self.directory))
    }

    /// Gives the name back to the node that has it in the synced state.
    fn revert(&self) -> Option<Rc<Node>> {
        let node = self.directory.directory().ok()?.synced.borrow().get(&self.name).cloned();
        Self { node, ..self.clone() }.show()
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
    call: Call,
    /// Two for a rename, and otherwise one.
    edits: Vec<Edit>,
    /// It moves or removes a directory, or moves a file from one to another. Such a change builds
    /// on every earlier one of its kind, and on the making of every directory. Otherwise a file
    /// could end up in a directory that is lost, or two directories inside each other.
    reshapes_tree: bool,
    names_directory: bool,
}

impl Change {
    fn describe(&self) -> String {
        let path = |edit: &Edit| [&edit.directory.last_path(), &b"/"[..], &edit.name].concat();
        let first = path(&self.edits[0]);
        match (self.edits.get(1), &self.edits[0].node) {
            (Some(from), _) => format!("the move of {} to {}", Text(&path(from)), Text(&first)),
            (None, Some(_)) => format!("the name {}", Text(&first)),
            (None, None) => format!("the removal of {}", Text(&first)),
        }
    }
}

#[derive(Default)]
pub(super) struct NameChanges {
    /// Oldest first.
    unsynced: RefCell<Vec<Change>>,
}

impl NameChanges {
    /// Makes the edits visible, as one change.
    pub fn record(&self, edits: Vec<Edit>, call: Call) {
        let mut reshapes_tree =
            edits.iter().any(|edit| edit.directory.number != edits[0].directory.number);
        let mut names_directory = false;
        for edit in &edits {
            names_directory |= edit.node.as_ref().is_some_and(|node| node.is_directory());
            reshapes_tree |= edit.show().is_some_and(|old| old.is_directory());
        }
        if self.unsynced.borrow().len() == MAX_UNSYNCED {
            self.sync_chosen(|index, _| index < MAX_UNSYNCED / 2);
        }
        self.unsynced.borrow_mut().push(Change { call, edits, reshapes_tree, names_directory });
    }

    pub fn sync(&self, directory: &Node) {
        let is_in_it = |change: &Change| {
            change.edits.iter().any(|edit| edit.directory.number == directory.number)
        };
        if self.unsynced.borrow().iter().all(is_in_it) {
            return self.save_before(u64::MAX);
        }
        self.sync_chosen(|_, change| is_in_it(change));
    }

    /// Syncs whatever has happened to one name.
    pub fn sync_name(&self, directory: &Node, name: &[u8]) {
        let slot = (directory.number, name);
        self.sync_chosen(|_, change| change.edits.iter().any(|edit| edit.slot() == slot));
    }

    /// Syncs the changes that are older than `stamp`.
    pub fn save_before(&self, stamp: u64) {
        // No change builds on a later one.
        let mut unsynced = self.unsynced.borrow_mut();
        let count = unsynced.partition_point(|change| change.call.stamp < stamp);
        unsynced
            .drain(..count)
            .flat_map(|it| it.edits)
            .for_each(|it| drop(it.apply(State::Synced)));
    }

    /// Syncs the changes for which `keep` says so, and undoes the rest. It asks about the newest
    /// first.
    pub fn crash(&self, losses: &mut Losses, mut keep: impl FnMut() -> bool) {
        let edits = Vec::from_iter(self.unsynced.borrow().iter().flat_map(|it| it.edits.clone()));
        self.sync_chosen(|_, _| keep());
        losses.add_names(&self.unsynced.take(), |change| (change.describe(), change.call));
        let mut maybe_lost = Vec::from_iter(edits.iter().filter_map(Edit::revert));
        maybe_lost.extend(edits.into_iter().map(|edit| edit.directory));
        // A directory that is left without a name takes along all that is in it.
        while let Some(node) = maybe_lost.pop() {
            if let (Ok(directory), true) = (node.directory(), node.is_removed()) {
                directory.synced.take();
                for child in directory.visible.take().into_values() {
                    child.unlinked_from(&node);
                    maybe_lost.push(child);
                }
            }
        }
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
