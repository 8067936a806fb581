//! The user and the groups of the process.

use core::ffi::c_int;

use crate::sim::kernel::Ids::{Group, User};
use crate::sim::kernel::SAME;

forwarded! {
    getuid() -> u32;
    geteuid() -> u32;
    getgid() -> u32;
    getegid() -> u32;
    getresuid(real, effective, saved) -> c_int;
    getresgid(real, effective, saved) -> c_int;
    getgroups(room, into) -> c_int;
    setuid(id) -> c_int;
    setgid(id) -> c_int;
    setreuid(real, effective) -> c_int;
    setregid(real, effective) -> c_int;
    setresuid(real, effective, saved) -> c_int;
    setresgid(real, effective, saved) -> c_int;
    setgroups(count, groups) -> c_int;
}

simulated! {
    fn seteuid(id: u32) -> c_int { |process| process.setresid(User, [SAME, id, SAME]) }
    fn setegid(id: u32) -> c_int { |process| process.setresid(Group, [SAME, id, SAME]) }
    fn initgroups(_user: usize, group: u32) -> c_int { |process| process.setgroups(&[group]) }
}

pub(super) mod diverted {
    use super::*;

    // Linux gives the old id, whether or not it has changed that.
    diverted! {
        fn setfsuid(_id) { |process| Ok(process.getresid(User)[1] as c_int) }
        fn setfsgid(_id) { |process| Ok(process.getresid(Group)[1] as c_int) }
        fn capset(_header, _data) { |process| Err::<(), _>(process.refuse("capset")) }
        fn unshare(_flags) { |process| Err::<(), _>(process.refuse("unshare")) }
        fn setns(_fd, _kind) { |process| Err::<(), _>(process.refuse("setns")) }
    }
}
