//! The events of a run as a report shows them. One is put into words only if somebody reads it.

use core::cell::{Cell, RefCell};
use core::ffi::c_int;
use core::fmt::{self, Display};
use core::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;

use super::words::{Duration, ErrorName, Text};

/// How many events each host keeps for the report of a failure.
const RECENT: usize = 12;
/// The most of a text that an event keeps.
const LONGEST_TEXT: usize = 200;

/// What an event is about.
#[derive(Clone, Default)]
pub enum Subject {
    #[default]
    Nothing,
    /// A path, or some other text.
    Text(Rc<[u8]>),
    Peer(Ipv4Addr, u16),
}

impl Subject {
    pub fn text(text: &[u8]) -> Self {
        Self::Text(match text.split_at_checked(LONGEST_TEXT) {
            Some((start, [_, ..])) => [start, b"..."].concat().into(),
            _ => text.into(),
        })
    }

    /// The only IPv6 address that can be reached is the host's own.
    #[inline]
    pub fn peer(address: SocketAddr) -> Self {
        match address {
            SocketAddr::V4(it) => Self::Peer(*it.ip(), it.port()),
            SocketAddr::V6(it) => Self::Peer(Ipv4Addr::LOCALHOST, it.port()),
        }
    }
}

#[derive(Clone)]
pub struct Note {
    pub time: u64,
    /// `{s}` stands for the subject. `{}`, `{t}`, `{r}` and `{f}` each stand for the next number:
    /// as it is, as a duration, as a result that may be a negative errno, and as a descriptor,
    /// which the subject follows as in the output of `strace -y`.
    pub template: &'static str,
    pub numbers: [i64; 3],
    pub subject: Subject,
}

/// Writes an address, as the name of its host if it has one.
pub type Namer<'a> = &'a dyn Fn(&mut fmt::Formatter, Ipv4Addr) -> fmt::Result;

/// An event without its time.
pub struct Words<'a>(pub &'a Note, pub Namer<'a>);

impl Words<'_> {
    fn write_subject(&self, out: &mut fmt::Formatter, [before, after]: [&str; 2]) -> fmt::Result {
        match &self.0.subject {
            Subject::Nothing => Ok(()),
            Subject::Text(text) => write!(out, "{before}{}{after}", Text(text)),
            Subject::Peer(ip, port) => {
                out.write_str(before)?;
                self.1(out, *ip)?;
                write!(out, ":{port}{after}")
            }
        }
    }
}

impl Display for Words<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (mut template, mut numbers) = (self.0.template, self.0.numbers.into_iter());
        while let Some((before, after)) = template.split_once('{') {
            let (kind, rest) = after.split_once('}').unwrap_or((after, ""));
            out.write_str(before)?;
            template = rest;
            match (kind, if kind == "s" { 0 } else { numbers.next().unwrap_or(0) }) {
                ("s", _) => self.write_subject(out, ["", ""])?,
                ("f", fd) => {
                    write!(out, "{fd}").and_then(|()| self.write_subject(out, ["<", ">"]))?
                }
                ("t", number) => write!(out, "{}", Duration(number as u64))?,
                ("r", number @ -4095..0) => write!(out, "-{}", ErrorName(-number as c_int))?,
                (_, number) => write!(out, "{number}")?,
            }
        }
        out.write_str(template)
    }
}

/// The last few events on one host.
#[derive(Default)]
pub struct Recent {
    notes: RefCell<Vec<Note>>,
    /// Once the ring is full, where the oldest is.
    oldest: Cell<usize>,
}

impl Recent {
    #[inline(always)]
    pub fn push(&self, note: Note) {
        let mut notes = self.notes.borrow_mut();
        let (count, oldest) = (notes.len(), self.oldest.get());
        if count < RECENT {
            notes.reserve_exact(RECENT - count);
            notes.push(note);
        } else {
            self.oldest.set(if oldest + 1 == RECENT { 0 } else { oldest + 1 });
            notes[oldest] = note;
        }
    }

    /// Visits the newest `count`, in the order of their times. A signal handler may call it.
    pub fn for_last(&self, count: usize, visit: impl FnMut(&Note)) {
        let Ok(notes) = self.notes.try_borrow() else { return };
        let (newer, older) = notes.split_at(self.oldest.get());
        older.iter().chain(newer).skip(notes.len().saturating_sub(count)).for_each(visit);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(template: &'static str, subject: Subject, numbers: [i64; 3]) -> String {
        let note = Note { time: 0, template, numbers, subject };
        Words(&note, &|out, ip| write!(out, "host{}", ip.octets()[3])).to_string()
    }

    #[test]
    fn template_takes_its_numbers_in_order() {
        let text = words("open({s}, {}) = {r} after {t}", Subject::text(b"/a"), [7, -2, 1_500_000]);
        assert_eq!(text, "open(/a, 7) = -ENOENT after 1.5 ms");
    }

    #[test]
    fn descriptor_comes_with_its_path_or_peer() {
        let close = |subject| words("close({f})", subject, [3, 0, 0]);
        assert_eq!(close(Subject::Nothing), "close(3)");
        assert_eq!(close(Subject::text(b"a\nb")), r"close(3<a\nb>)");
        assert_eq!(close(Subject::Peer([127, 1, 0, 2].into(), 80)), "close(3<host2:80>)");
    }

    #[test]
    fn only_the_newest_events_are_kept() {
        let (recent, mut times) = (Recent::default(), Vec::new());
        let note = |time| Note { time, template: "", numbers: [0; 3], subject: Subject::Nothing };
        (0..30).map(note).for_each(|note| recent.push(note));
        recent.for_last(100, |note| times.push(note.time as usize));
        assert!((30 - RECENT..30).eq(times));
    }
}
