//! The simulator: several hosts, the network between them and their disks, in one thread.
//!
//! Each module is a layer, and uses only those before it. docs/architecture.md draws them.
//!
//! Nothing that decides or is digested depends on an address, on the real time or on the order of a
//! hash table.

// Only programs as hosts, which need x86-64, use some of the kernel.
#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code, unused_imports))]

// The network and the disks.
mod model;

// Hosts, processes, threads, descriptors and waiting, with one function for each system call.
mod kernel;

// The ways into the kernel: libc's functions, the scheduler's driver, and executables.
pub(crate) mod front;

// The functions of `xco_sim.h`, with exploring and reports.
mod calls;
