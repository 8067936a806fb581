//! A fiber's name, kept without allocating.

use core::ffi::c_char;
use core::fmt::{self, Write};

/// Up to 31 bytes, padded with NULs.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Name([u8; 32]);

impl Name {
    /// # Safety
    /// `text` is null or a C string.
    pub(crate) unsafe fn new(text: *const c_char) -> Self {
        let mut name = Self::default();
        if !text.is_null() {
            // SAFETY: the caller's contract. Nothing past the NUL or the 31st byte is read.
            let bytes = (0..31).map(|index| unsafe { *text.cast::<u8>().add(index) });
            name.0
                .iter_mut()
                .zip(bytes.take_while(|&byte| byte != 0))
                .for_each(|(to, from)| *to = from);
        }
        name
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    pub(crate) fn bytes(self) -> [u8; 32] {
        self.0
    }
}

/// Shows `?` for whatever would garble a report.
impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let text = self.0.split(|&byte| byte == 0).next().unwrap_or_default();
        for chunk in text.utf8_chunks() {
            for letter in chunk.valid().chars().chain(chunk.invalid().first().map(|_| '?')) {
                out.write_char(if letter.is_control() { '?' } else { letter })?;
            }
        }
        Ok(())
    }
}
