//! What a run remembers about itself: its digest, the faults, and each host's last events.

use core::cell::{Cell, RefCell};
use core::ffi::c_int;
use core::fmt::{self, Display, Write};
use std::collections::VecDeque;

use super::words::{Duration, ErrorName, Time};

/// How many events each host keeps for the report of a failure.
const RECENT: usize = 12;
const MOST_FAULTS: usize = 100;
const TEXT_MAX: usize = 71;

pub struct Journal {
    digest: Cell<u64>,
    /// The last few, and how many came before them.
    pub faults: RefCell<VecDeque<Fault>>,
    pub earlier_faults: Cell<u64>,
}

pub struct Fault {
    pub time: u64,
    pub text: String,
}

impl Journal {
    pub fn new() -> Self {
        let (faults, earlier_faults) = Default::default();
        Self { digest: Cell::new(0x243F_6A88_85A3_08D3), faults, earlier_faults }
    }

    pub fn add_fault(&self, fault: Fault) {
        let mut faults = self.faults.borrow_mut();
        if faults.len() == MOST_FAULTS {
            faults.pop_front();
            self.earlier_faults.update(|count| count + 1);
        }
        faults.push_back(fault);
    }

    pub fn digest(&self) -> u64 {
        self.digest.get()
    }

    #[inline]
    pub fn mix(&self, word: u64) {
        let product = (self.digest.get() ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        self.digest.set(product.rotate_left(29).wrapping_add(1));
    }

    pub fn mix_bytes(&self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        words.iter().for_each(|&word| self.mix(u64::from_le_bytes(word)));
        self.mix(rest.iter().fold(1, |word, &byte| word << 8 | u64::from(byte)));
    }
}

/// One event. It is put into words only if somebody is going to read it.
#[repr(C)]
struct Note {
    time: u64,
    /// `{s}` stands for the text. `{}`, `{t}` and `{r}` each stand for the next number: as it is,
    /// as a duration, and as a result, which may be a negative errno.
    template: &'static str,
    numbers: [i64; 3],
    text_length: u8,
    text: [u8; TEXT_MAX],
}

impl Note {
    const BLANK: Self =
        Self { time: 0, template: "", numbers: [0; 3], text_length: 0, text: [0; TEXT_MAX] };

    /// Most events have no text, and leave that memory alone.
    #[inline(always)]
    fn set(&mut self, time: u64, template: &'static str, text: &[u8], numbers: [i64; 3]) {
        let length = text.len().min(TEXT_MAX);
        (self.time, self.template, self.numbers) = (time, template, numbers);
        self.text_length = length as u8;
        self.text[..length].copy_from_slice(&text[..length]);
        if text.len() > length {
            self.text[length - 3..].copy_from_slice(b"...");
        }
    }
}

/// Puts an event into words, as `Note::template` describes.
pub struct Words<'a>(pub &'a str, pub &'a [u8], pub [i64; 3]);

impl Display for Words<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self(mut template, text, numbers) = *self;
        let mut numbers = numbers.into_iter();
        while let Some((before, after)) = template.split_once('{') {
            let (kind, rest) = after.split_once('}').unwrap_or((after, ""));
            out.write_str(before)?;
            template = rest;
            if kind == "s" {
                for chunk in text.utf8_chunks() {
                    for letter in chunk.valid().chars() {
                        match letter.is_control() && !matches!(letter, '\t' | '\n') {
                            true => write!(out, "{}", letter.escape_default())?,
                            false => out.write_char(letter)?,
                        }
                    }
                    write!(out, "{}", chunk.invalid().escape_ascii())?;
                }
                continue;
            }
            match (kind, numbers.next().unwrap_or(0)) {
                ("t", number) => write!(out, "{}", Duration(number as u64))?,
                ("r", number @ -4095..0) => write!(out, "-{}", ErrorName(-number as c_int))?,
                (_, number) => write!(out, "{number}")?,
            }
        }
        out.write_str(template)
    }
}

impl Display for Note {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let text = &self.text[..self.text_length.into()];
        write!(out, "{}  {}", Time(self.time), Words(self.template, text, self.numbers))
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
    pub fn push(&self, time: u64, template: &'static str, text: &[u8], numbers: [i64; 3]) {
        let mut notes = self.notes.borrow_mut();
        let (count, oldest) = (notes.len(), self.oldest.get());
        if count < RECENT {
            notes.reserve_exact(RECENT - count);
            notes.push(Note::BLANK);
        } else {
            self.oldest.set((oldest + 1) % RECENT);
        }
        notes[if count < RECENT { count } else { oldest }].set(time, template, text, numbers);
    }

    /// Writes a line for each, the oldest first. A signal handler may call it.
    pub fn write(&self, out: &mut dyn Write) -> fmt::Result {
        let Ok(notes) = self.notes.try_borrow() else { return Ok(()) };
        let (newer, older) = notes.split_at(self.oldest.get());
        older.iter().chain(newer).try_for_each(|note| writeln!(out, "{note}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest_of(parts: &[&[u8]]) -> u64 {
        let journal = Journal::new();
        parts.iter().for_each(|part| journal.mix_bytes(part));
        journal.digest()
    }

    #[test]
    fn digest_sees_every_byte_and_every_length() {
        let mut digests = std::collections::BTreeSet::new();
        for length in 0..20 {
            assert!(digests.insert(digest_of(&[&vec![0; length]])));
            for position in 0..length {
                let mut bytes = vec![0; length];
                bytes[position] = 0x80;
                assert!(digests.insert(digest_of(&[&bytes])));
            }
        }
    }

    #[test]
    fn template_takes_its_numbers_in_order() {
        let words = Words("open({s}, {}) = {r} after {t}", b"/a", [7, -2, 1_500_000]);
        assert_eq!(words.to_string(), "open(/a, 7) = -ENOENT after 1.5 ms");
    }

    #[test]
    fn only_the_newest_events_are_kept() {
        let recent = Recent::default();
        (0..30).for_each(|number| recent.push(0, "{}", b"", [number, 0, 0]));
        let mut text = String::new();
        recent.write(&mut text).unwrap();
        let numbers = text.lines().map(|line| line.rsplit(' ').next().unwrap().parse().unwrap());
        assert!((30 - RECENT..30).eq(numbers.map(|number: usize| number)));
    }
}
