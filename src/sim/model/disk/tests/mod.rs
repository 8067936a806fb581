//! Helpers that drive a disk by paths, for the tests beside this file.

mod contents;
mod locks;
mod names;

use std::collections::BTreeSet;
use std::rc::Rc;

use super::{Body, Disk, Follow, Node, Place, Rename};
use crate::sim::model::Random;

impl Disk {
    fn at(&self, path: &str) -> Place {
        self.find(self.root(), path.as_bytes(), Follow::No).unwrap()
    }

    fn node(&self, path: &str) -> Rc<Node> {
        self.at(path).node.unwrap()
    }

    /// A file whose contents are synced, and whose name is not.
    fn file(&self, path: &str, bytes: &[u8]) -> Rc<Node> {
        let file = self.create(&self.at(path), Body::file(), 0o644).unwrap();
        assert_eq!(self.write(&file, 0, bytes), Ok(bytes.len()));
        self.sync(&file).unwrap();
        file
    }

    fn mkdir(&self, path: &str) {
        self.create(&self.at(path), Body::directory(), 0o755).unwrap();
    }

    fn mv(&self, from: &str, to: &str) {
        self.rename(&self.at(from), &self.at(to), Rename::Replace).unwrap();
    }

    /// Visits a node once for each of its names.
    fn for_each_node(&self, mut visit: impl FnMut(&Rc<Node>)) {
        let mut left = vec![Rc::clone(self.root())];
        while let Some(node) = left.pop() {
            visit(&node);
            left.extend(node.entries().into_iter().map(|(_, child)| child));
        }
    }

    /// Every file in the tree, as `path=contents`.
    fn listing(&self) -> String {
        let mut files = BTreeSet::new();
        self.for_each_node(|directory| {
            for (name, file) in directory.entries().iter().filter(|(_, node)| node.is_file()) {
                let path = self.find(directory, name, Follow::No).unwrap().real_path().unwrap();
                files.insert(format!("{}={}", path.escape_ascii(), bytes_of(file).escape_ascii()));
            }
        });
        Vec::from_iter(files).join(" ")
    }
}

fn bytes_of(file: &Node) -> Vec<u8> {
    let mut bytes = vec![0xff; file.length() as usize];
    assert_eq!(file.peek(0, &mut bytes), Ok(bytes.len()));
    bytes
}

/// All that `observe` sees, over many seeds, of a disk that crashes after `prepare`.
fn outcomes<T: Ord>(prepare: impl Fn(&Disk), observe: impl Fn(&Disk) -> T) -> Vec<T> {
    let outcome = |seed| {
        let disk = Disk::new();
        prepare(&disk);
        disk.crash(Some(&Random::new(seed)), &mut Default::default());
        observe(&disk)
    };
    Vec::from_iter((0..400).map(outcome).collect::<BTreeSet<T>>())
}
