//! Somebody else's static library, which brings all of Rust's runtime with it.

#[unsafe(no_mangle)]
pub extern "C" fn neighbour_catches_panic() -> bool {
    std::panic::catch_unwind(|| std::panic::resume_unwind(Box::new(()))).is_err()
}
