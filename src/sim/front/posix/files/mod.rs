//! libc's calls on files, directories and streams.

mod attributes;
mod data;
mod directory;
pub mod diverted;
mod mapping;
mod names;
mod refused;
mod search;
mod status;
pub mod stdio;
mod streams;
mod temporary;
mod walk;
mod working_directory;
