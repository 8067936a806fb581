//! Which Unix socket of a host has which name.

use core::cell::RefCell;
use core::ffi::c_int;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use super::UnixSocket;
use crate::sched::sys::{Errno, Result};
use crate::sim::model::fail_if;
use crate::sim::model::net::Paths;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key {
    /// The socket's node in the file system, which may be renamed or removed meanwhile.
    Inode(u64),
    /// Each type of socket has abstract names of its own.
    Abstract(c_int, Rc<[u8]>),
}

#[derive(Default)]
pub struct Names(RefCell<BTreeMap<Key, Weak<UnixSocket>>>);

impl Names {
    pub fn has_inode(&self, inode: u64) -> bool {
        self.0.borrow().contains_key(&Key::Inode(inode))
    }

    /// Returns the socket's key and its name. For an empty one, it makes up an abstract name.
    pub(super) fn bind(
        &self,
        socket: &UnixSocket,
        name: &Rc<[u8]>,
        paths: &dyn Paths,
    ) -> Result<(Key, Rc<[u8]>)> {
        let key = match name.first() {
            Some(0) => Key::Abstract(socket.options.kind, name.clone()),
            Some(_) => Key::Inode(paths.make_socket(name)?),
            None => loop {
                let name = format!("\0{:05x}", socket.machine.chance.network.below(1 << 20));
                if let Ok(bound) = self.bind(socket, &name.as_bytes().into(), paths) {
                    return Ok(bound);
                }
            },
        };
        fail_if(self.0.borrow().contains_key(&key), libc::EADDRINUSE)?;
        self.0.borrow_mut().insert(key.clone(), socket.this.clone());
        Ok((key, name.clone()))
    }

    pub(super) fn remove(&self, key: &Key) {
        self.0.borrow_mut().remove(key);
    }

    pub(super) fn find(
        &self,
        kind: c_int,
        name: &Rc<[u8]>,
        paths: &dyn Paths,
    ) -> Result<Rc<UnixSocket>> {
        let key = match name.first() {
            Some(0) => Key::Abstract(kind, name.clone()),
            Some(_) => Key::Inode(paths.find_socket(name)?),
            None => return Err(Errno::INVAL),
        };
        let socket = self.0.borrow().get(&key).and_then(Weak::upgrade);
        let socket = socket.ok_or(Errno(libc::ECONNREFUSED))?;
        fail_if(socket.options.kind != kind, libc::EPROTOTYPE).map(|()| socket)
    }
}
