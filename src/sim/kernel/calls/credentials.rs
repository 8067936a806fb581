//! The user and the groups of a process. It starts with those of the real process. Changing them
//! follows Linux's rules, and has no effect on files, whose permissions are not enforced.

use core::cell::{Cell, OnceCell, RefCell};

use crate::sched::sys::Result;
use crate::sim::kernel::{Process, outside};
use crate::sim::model::fail_if;

/// In place of an id, it asks for no change.
pub const SAME: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub enum Ids {
    User,
    Group,
}

#[derive(Default)]
pub struct Credentials {
    /// The real, the effective and the saved id, for each of `Ids`.
    ids: [OnceCell<Cell<[u32; 3]>>; 2],
    pub groups: RefCell<Vec<u32>>,
}

impl Process {
    fn ids(&self, of: Ids) -> &Cell<[u32; 3]> {
        self.credentials.ids[of as usize].get_or_init(|| {
            let mut ids = [0; 3];
            let [real, effective, saved] = ids.each_mut();
            let get = if let Ids::User = of { libc::getresuid } else { libc::getresgid };
            // An executable starts as root, so that its seeds replay for every user.
            if !self.host.runs_executable() {
                // SAFETY: the three are writable.
                outside(|| unsafe { get(real, effective, saved) });
            }
            Cell::new(ids)
        })
    }

    /// `getresuid` and `getresgid`.
    pub fn getresid(&self, of: Ids) -> [u32; 3] {
        self.ids(of).get()
    }

    pub fn user(&self) -> u32 {
        self.getresid(Ids::User)[0]
    }

    /// The user and the group as which it acts.
    pub fn effective_ids(&self) -> [u32; 2] {
        [Ids::User, Ids::Group].map(|of| self.getresid(of)[1])
    }

    pub fn is_privileged(&self) -> bool {
        self.getresid(Ids::User)[1] == 0
    }

    pub fn setresid(&self, of: Ids, new: [u32; 3]) -> Result<()> {
        let old = self.getresid(of);
        let is_allowed = |id: &u32| *id == SAME || old.contains(id) || self.is_privileged();
        fail_if(!new.iter().all(is_allowed), libc::EPERM)?;
        self.ids(of).set([0, 1, 2].map(|at| if new[at] == SAME { old[at] } else { new[at] }));
        Ok(())
    }

    pub fn setid(&self, of: Ids, id: u32) -> Result<()> {
        fail_if(id == SAME, libc::EINVAL)?;
        let [real, _, saved] = self.getresid(of);
        fail_if(!self.is_privileged() && id != real && id != saved, libc::EPERM)?;
        self.setresid(of, if self.is_privileged() { [id; 3] } else { [SAME, id, SAME] })
    }

    pub fn setreid(&self, of: Ids, real: u32, effective: u32) -> Result<()> {
        let old = self.getresid(of);
        fail_if(real != SAME && !old[..2].contains(&real) && !self.is_privileged(), libc::EPERM)?;
        let is_saved = real != SAME || (effective != SAME && effective != old[0]);
        let now_effective = if effective == SAME { old[1] } else { effective };
        self.setresid(of, [real, effective, if is_saved { now_effective } else { SAME }])
    }

    /// There are none until it sets some.
    pub fn getgroups(&self, into: &mut [u32]) -> Result<usize> {
        let groups = self.credentials.groups.borrow();
        fail_if((1..groups.len()).contains(&into.len()), libc::EINVAL)?;
        into.iter_mut().zip(&*groups).for_each(|(to, from)| *to = *from);
        Ok(groups.len())
    }

    pub fn setgroups(&self, groups: &[u32]) -> Result<()> {
        fail_if(!self.is_privileged(), libc::EPERM)?;
        self.credentials.groups.replace(groups.into());
        Ok(())
    }
}
