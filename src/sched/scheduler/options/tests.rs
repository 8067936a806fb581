use super::{Options, read};
use crate::sched::sys::Errno;

/// A struct that had two words in its first release, and has three now.
type Grown = [usize; 3];

const WORD: usize = size_of::<usize>();

impl Options for Grown {
    const FIRST_SIZE: usize = 2 * WORD;
}

fn read_words(words: [usize; 4]) -> Option<Grown> {
    // SAFETY: no test gives a size beyond the array's.
    let result = unsafe { read(words.as_ptr().cast::<Grown>()) };
    result.inspect_err(|&error| assert!(error == Errno::INVAL)).ok()
}

#[test]
fn an_older_struct_is_read_as_if_padded_with_zeros() {
    assert_eq!(read_words([2 * WORD, 7, 8, 9]), Some([2 * WORD, 7, 0]));
}

#[test]
fn a_size_below_the_first_releases_is_refused() {
    assert_eq!(read_words([2 * WORD - 1, 0, 0, 0]), None);
}

#[test]
fn a_newer_struct_is_read_unless_it_uses_its_new_field() {
    assert_eq!(read_words([4 * WORD, 7, 8, 0]), Some([4 * WORD, 7, 8]));
    assert_eq!(read_words([4 * WORD, 7, 8, 9]), None);
}
