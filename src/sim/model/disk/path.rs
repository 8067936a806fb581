//! From a path to a place in the tree, and back.

use std::rc::Rc;

use super::Disk;
use super::node::{Body, Device, Node};
use crate::sim::model::{Errno, Result};

// Linux's limits.
pub(crate) const MAX_NAME: usize = 255;
const MAX_PATH: usize = 4095;
const MAX_SYMLINKS: u32 = 40;

/// These have no directory: they are known by their full paths.
const DEVICES: [(&[u8], Device); 7] = [
    (b"/dev/null", Device::Null),
    (b"/dev/zero", Device::Zero),
    (b"/dev/full", Device::Full),
    (b"/dev/random", Device::Random),
    (b"/dev/urandom", Device::Random),
    (b"/dev/stdout", Device::Output(1)),
    (b"/dev/stderr", Device::Output(2)),
];

/// Whether a symbolic link in the last component stands for its target.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Follow {
    Yes,
    No,
}

/// A name in a directory, and the node that has it now.
pub(crate) struct Place {
    pub(super) directory: Rc<Node>,
    /// For the root, a dot. For a device, its full path.
    pub(super) name: Box<[u8]>,
    pub node: Option<Rc<Node>>,
    /// The path ended in a slash, so it can only name a directory.
    pub wants_directory: bool,
}

impl Place {
    pub fn existing(&self) -> Result<&Rc<Node>> {
        let node = self.node.as_ref().ok_or(Errno(libc::ENOENT))?;
        if self.wants_directory {
            node.directory()?;
        }
        Ok(node)
    }

    /// False for `.`, `..`, the root and devices, which cannot be removed or renamed.
    pub(super) fn is_entry(&self) -> bool {
        !matches!(&*self.name, b"." | b".." | [b'/', ..])
    }

    /// The absolute path of what is there, with no dots or symbolic links.
    pub fn real_path(&self) -> Result<Vec<u8>> {
        let node = self.existing()?;
        match node.body {
            Body::Directory(_) => node.path(),
            Body::Device(_) => Ok(self.name.to_vec()),
            _ => {
                let directory = self.directory.path()?;
                let directory = directory.strip_suffix(b"/").unwrap_or(&directory);
                Ok([directory, b"/", &self.name].concat())
            }
        }
    }
}

impl Node {
    /// The absolute path of a directory.
    pub fn path(self: &Rc<Self>) -> Result<Vec<u8>> {
        let mut path = Vec::new();
        let mut node = Rc::clone(self);
        loop {
            let parent = node.parent()?;
            let siblings = parent.directory()?.visible.borrow();
            let Some((name, _)) = siblings.iter().find(|(_, each)| Rc::ptr_eq(each, &node)) else {
                return Ok(if path.is_empty() { b"/".to_vec() } else { path });
            };
            path = [b"/", &**name, &path].concat();
            drop(siblings);
            node = parent;
        }
    }
}

impl Disk {
    /// Follows `path`, from `start` if it is relative. Only the last component need not exist.
    pub fn find(&self, start: &Rc<Node>, path: &[u8], follow: Follow) -> Result<Place> {
        self.walk(start, path, follow, &mut 0)
    }

    /// Follows `path` for as long as it exists. Gives the absolute path of the last directory, and
    /// after that the names that are left. `None` if all of it exists.
    pub fn missing(
        &self,
        start: &Rc<Node>,
        path: &[u8],
        follow: Follow,
    ) -> Result<Option<Vec<u8>>> {
        let (mut node, mut rest, mut links) = (Rc::clone(start), path.to_vec(), 0);
        while !rest.is_empty() {
            if rest[0] == b'/' {
                node = Rc::clone(self.root());
            }
            let is_slash = |&&byte: &&u8| byte == b'/';
            let names = &rest[rest.iter().take_while(is_slash).count()..];
            let (name, after) = names.split_at(names.iter().take_while(|it| !is_slash(it)).count());
            let Some(next) = step(&node, if name.is_empty() { b"." } else { name })?.node else {
                let above = node.path()?;
                return Ok(Some(
                    [above.strip_suffix(b"/").unwrap_or(&above), b"/", names].concat(),
                ));
            };
            rest = match &next.body {
                Body::Symlink(target) if follow == Follow::Yes || !after.is_empty() => {
                    links += 1;
                    if links > MAX_SYMLINKS {
                        return Err(Errno(libc::ELOOP));
                    }
                    [target, after].concat()
                }
                _ => {
                    node = next;
                    after[after.iter().take_while(is_slash).count()..].to_vec()
                }
            };
        }
        Ok(None)
    }

    fn walk(
        &self,
        start: &Rc<Node>,
        path: &[u8],
        follow: Follow,
        links: &mut u32,
    ) -> Result<Place> {
        if path.is_empty() {
            return Err(Errno(libc::ENOENT));
        }
        if path.len() > MAX_PATH {
            return Err(Errno(libc::ENAMETOOLONG));
        }
        let start = if path[0] == b'/' { self.root() } else { start };
        let mut place = Place {
            directory: Rc::clone(start),
            name: [b'.'].into(),
            node: Some(Rc::clone(start)),
            wants_directory: false,
        };
        if let Some(index) = DEVICES.iter().position(|(name, _)| *name == path) {
            let (number, body) = (u64::MAX - index as u64, Body::Device(DEVICES[index].1));
            let node = Node::new(number, body, 0o666, 0, Rc::default());
            return Ok(Place { name: path.into(), node: Some(node), ..place });
        }

        let mut names = path.split(|&byte| byte == b'/').filter(|name| !name.is_empty()).peekable();
        while let Some(name) = names.next() {
            place = step(place.existing()?, name)?;
            if let Some(Body::Symlink(target)) = place.node.as_ref().map(|node| &node.body)
                && (follow == Follow::Yes || names.peek().is_some())
            {
                *links += 1;
                if *links > MAX_SYMLINKS {
                    return Err(Errno(libc::ELOOP));
                }
                place = self.walk(&place.directory, target, Follow::Yes, links)?;
            }
        }
        place.wants_directory |= path.ends_with(b"/");
        Ok(place)
    }
}

fn step(directory: &Rc<Node>, name: &[u8]) -> Result<Place> {
    directory.directory()?;
    let node = match name {
        b"." => Some(Rc::clone(directory)),
        b".." => Some(directory.parent()?),
        _ if name.len() > MAX_NAME => return Err(Errno(libc::ENAMETOOLONG)),
        _ => directory.child(name),
    };
    Ok(Place { directory: Rc::clone(directory), name: name.into(), node, wants_directory: false })
}
