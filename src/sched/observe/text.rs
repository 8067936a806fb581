//! A short text, kept without allocating.

use core::fmt::{self, Write};

/// Up to `SIZE` bytes of UTF-8, where `SIZE` is below 256. What does not fit is dropped.
#[derive(Clone, Copy)]
pub(crate) struct Text<const SIZE: usize> {
    length: u8,
    bytes: [u8; SIZE],
}

impl<const SIZE: usize> Text<SIZE> {
    pub(crate) fn new(words: impl fmt::Display) -> Self {
        let mut text = Self { length: 0, bytes: [0; SIZE] };
        // It fails only by being full.
        let _ = write!(text, "{words}");
        text
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length.into()]
    }
}

impl<const SIZE: usize> Write for Text<SIZE> {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        let room = &mut self.bytes[self.length.into()..];
        let fits = (0..=more.len().min(room.len())).rfind(|&end| more.is_char_boundary(end));
        let count = fits.unwrap_or(0);
        room[..count].copy_from_slice(&more.as_bytes()[..count]);
        self.length += count as u8;
        if count == more.len() { Ok(()) } else { Err(fmt::Error) }
    }
}

#[cfg(test)]
mod tests {
    use super::Text;

    #[test]
    fn text_is_cut_between_letters_and_nothing_follows_the_cut() {
        let (first, second) = ("abé", "c");
        assert_eq!(Text::<3>::new(format_args!("{first}{second}")).as_bytes(), b"ab");
    }
}
