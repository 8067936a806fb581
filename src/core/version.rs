//! The version
//!
//! A version is one number: major * 10000 + minor * 100 + patch. A library serves every program
//! that was compiled for the same major version and no later minor one.

const fn number(digits: &str) -> u32 {
    match u32::from_str_radix(digits, 10) {
        Ok(number) if number < 100 => number,
        _ => panic!("each part of the version has two digits at most"),
    }
}

const VERSION: u32 = number(env!("CARGO_PKG_VERSION_MAJOR")) * 10000
    + number(env!("CARGO_PKG_VERSION_MINOR")) * 100
    + number(env!("CARGO_PKG_VERSION_PATCH"));

/// The version of the library that is running.
#[unsafe(no_mangle)]
pub extern "C" fn xco_version() -> u32 {
    VERSION
}
