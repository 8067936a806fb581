//! `SOCK_SEQPACKET`: a Unix stream in which each message has its length in front of it.

use super::options::DEFAULT_BUFFER;
use super::{End, Received};
use crate::sched::sys::{Errno, Result};

const HEADER: usize = size_of::<usize>();

pub(super) fn send(end: &End, bytes: &[u8]) -> Result<usize> {
    if bytes.len() > DEFAULT_BUFFER {
        return Err(Errno(libc::EMSGSIZE));
    } else if end.peer().room() == 0 {
        return Err(Errno::AGAIN);
    }
    // A message is never split, so the last one may overfill the buffer.
    let capacity = end.peer().capacity.replace(usize::MAX);
    let result = end.write(&[&bytes.len().to_ne_bytes(), bytes].concat());
    end.peer().capacity.set(capacity);
    result.map(|_| bytes.len())
}

pub(super) fn receive(end: &End, into: &mut [u8], peek: bool) -> Result<Received> {
    end.error.take().map_or(Ok(()), Err)?;
    let mut header = [0; HEADER];
    if end.read(&mut header, true)? == 0 {
        return Ok(Received::bytes(0));
    }
    let length = usize::from_ne_bytes(header);
    let (mut record, count) = (vec![0; HEADER + length], length.min(into.len()));
    end.read(&mut record, peek)?;
    into[..count].copy_from_slice(&record[HEADER..][..count]);
    Ok(Received { count, length, ..Received::bytes(0) })
}
