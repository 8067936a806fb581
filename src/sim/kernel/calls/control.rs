//! The control messages of `sendmsg` and `recvmsg`.

use core::ffi::c_int;
use core::net::IpAddr;

use libc::{IPPROTO_IP, IPPROTO_IPV6, SCM_CREDENTIALS, SCM_RIGHTS, SOL_SOCKET};

use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::Process;
use crate::sim::model::fail_if;
use crate::sim::model::net::{Control, Envelope, Options};

/// A `cmsghdr` is a word for its length, then its level and its type. Each starts at a whole word.
const WORD: usize = size_of::<usize>();
const HEADER: usize = WORD + 2 * size_of::<c_int>();
const MOST_FILES: usize = 253;

/// Takes the first message off `bytes`, and gives its level, its type and its data.
fn split_off<'a>(bytes: &mut &'a [u8]) -> Option<(c_int, c_int, &'a [u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (length, [level, kind, ..]) = (usize::from_ne_bytes(*length), rest.as_chunks().0) else {
        return None;
    };
    let data = bytes.get(HEADER..length)?;
    *bytes = bytes.get(length.next_multiple_of(WORD)..).unwrap_or_default();
    Some((c_int::from_ne_bytes(*level), c_int::from_ne_bytes(*kind), data))
}

/// The caller's room for the control messages of one `recvmsg`.
pub struct ControlBuffer<'a> {
    pub bytes: &'a mut [u8],
    pub used: usize,
    pub is_cut: bool,
}

impl ControlBuffer<'_> {
    fn room(&self) -> Option<usize> {
        (self.bytes.len() - self.used).checked_sub(HEADER)
    }

    fn put(&mut self, level: c_int, kind: c_int, data: &[u8]) {
        self.is_cut |= self.room() < Some(data.len());
        let Some(data) = self.room().map(|room| &data[..room.min(data.len())]) else { return };
        let length = (HEADER + data.len()).to_ne_bytes();
        let message = [&length[..], &level.to_ne_bytes(), &kind.to_ne_bytes(), data].concat();
        self.bytes[self.used..][..message.len()].copy_from_slice(&message);
        self.used = (self.used + message.len().next_multiple_of(WORD)).min(self.bytes.len());
    }
}

impl Process {
    /// The `struct ucred` of a Unix socket's peer. A host has one process, so it is this one.
    pub(super) fn credentials(&self) -> Vec<u8> {
        let [user, group] = self.effective_ids();
        [self.pid as u32, user, group].map(u32::to_ne_bytes).concat()
    }

    /// Adds what the messages of a `sendmsg` say to its envelope.
    pub(super) fn read_control(
        &self,
        mut bytes: &[u8],
        options: &Options,
        envelope: &mut Envelope,
    ) -> Result<()> {
        let is_unix = options.family == libc::AF_UNIX;
        while bytes.len() >= HEADER {
            match split_off(&mut bytes).ok_or(Errno::INVAL)? {
                (SOL_SOCKET, SCM_RIGHTS, data) if is_unix => {
                    let numbers = data.as_chunks().0;
                    fail_if(envelope.files.len() + numbers.len() > MOST_FILES, libc::EINVAL)?;
                    for &fd in numbers {
                        envelope.files.push(self.descriptors.get(c_int::from_ne_bytes(fd))?);
                    }
                }
                (SOL_SOCKET, SCM_CREDENTIALS, data) if is_unix => {
                    fail_if(data.len() != size_of::<libc::ucred>(), libc::EINVAL)?;
                    fail_if(data != self.credentials(), libc::EPERM)?;
                }
                (IPPROTO_IP, libc::IP_PKTINFO, data) => {
                    let [_, source, _] = data.as_chunks::<4>().0 else { return Err(Errno::INVAL) };
                    envelope.source = Some((*source).into());
                }
                (IPPROTO_IPV6, libc::IPV6_PKTINFO, data) => {
                    let source = data.first_chunk::<16>().ok_or(Errno::INVAL)?;
                    envelope.source = Some(IpAddr::from(*source).to_canonical());
                }
                // Only routers would look at the last four.
                (SOL_SOCKET, SCM_RIGHTS | SCM_CREDENTIALS, _)
                | (IPPROTO_IP, libc::IP_TOS | libc::IP_TTL, _)
                | (IPPROTO_IPV6, libc::IPV6_TCLASS | libc::IPV6_HOPLIMIT, _) => {}
                _ => return Err(self.refuse("sendmsg with this kind of control message")),
            }
        }
        Ok(())
    }

    /// Stores a message for `recvmsg`, which has these flags. Files that do not fit are closed.
    pub(super) fn write_control(&self, control: Control, flags: c_int, buffer: &mut ControlBuffer) {
        match control {
            Control::Data(level, kind, data) => buffer.put(level, kind, &data),
            Control::Files(files) => {
                let install = |file: &_| {
                    let close_on_exec = flags & libc::MSG_CMSG_CLOEXEC != 0;
                    self.descriptors.insert(Clone::clone(file), close_on_exec).ok()
                };
                let room = buffer.room().unwrap_or(0) / size_of::<c_int>();
                let numbers = Vec::from_iter(
                    files.iter().take(room).map_while(install).map(c_int::to_ne_bytes),
                );
                buffer.is_cut |= numbers.len() < files.len();
                if !numbers.is_empty() {
                    buffer.put(SOL_SOCKET, SCM_RIGHTS, numbers.as_flattened());
                }
            }
        }
    }
}
