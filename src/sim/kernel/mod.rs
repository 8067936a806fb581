//! The kernel: hosts, their processes and threads, descriptors, and waiting.
//!
//! A [`Simulation`] owns the hosts and the processes, and runs their threads, each on a stack of
//! its own, one at a time. A [`Process`] is one boot of a [`Host`]. Each of its pthreads runs an
//! ordinary scheduler. Each system call is one method of the process, in `calls` or in `files`.
//!
//! ```text
//! Simulation ─┬─> Process ─> Thread ─┐
//!             └──────────────────────┴─> Host ─> World
//! ```
//!
//! Each arrow is an `Rc`. A reference in the other direction is a `Weak` or a number. A scheduler's
//! driver also has an `Rc` of its process, which frees the scheduler when it ends.
//!
//! A thread that is killed is never resumed, and so never drops what its frames own. The kernel
//! therefore only borrows the process, through [`with_process`], and keeps no `Rc`, `Weak`, `Vec` or
//! borrow of a `RefCell` across a wait.

mod calls;
mod carrier;
mod descriptors;
mod fibers;
pub mod files;
mod heap;
mod host;
mod lines;
mod locks;
mod memory;
mod order;
mod output;
mod process;
mod pthreads;
pub mod refusals;
mod schedulers;
mod signals;
mod simulation;
mod sleepers;
mod stacks;
mod standard;
mod steering;
mod stop;
mod thread;
mod timeline;
mod timers;
mod wait;
mod world;

pub use self::calls::{
    Extras, Ids, Interface, Notice, SAME, STACK_LIMIT, as_number, port_of, sockaddr_for,
};
pub use self::carrier::{Gate, as_real_thread, thread_pointer, with_storage, without_signals};
pub use self::descriptors::{DEFAULT_LIMIT, Descriptors, FIRST, is_real};
pub use self::fibers::{Caller, next_turn};
pub use self::heap::{allocate_apart, free_apart, is_apart, with_own_heap};
pub use self::host::{Boot, Host, Until};
pub use self::lines::{ANY, Purpose};
pub use self::locks::{Holder, LockKind};
pub use self::memory::{
    Parts, address_bytes, bytes_of, load, one_part, optional, readable, required, store,
    store_address, writable,
};
pub use self::output::{complain, print, write_all};
pub use self::process::{
    Process, Program, as_process, has_interrupted_a_host, is_inside, outside, with_process,
};
pub use self::pthreads::{Attributes, Pthread, Start, keeper_of_thread_state};
pub use self::signals::{Action, RESTART, STUCK, Sent, bit};
pub use self::simulation::{Simulation, with_simulation};
pub use self::sleepers::{Ends, Ticket, Wait, Woken};
pub use self::stacks::{default_stack_size, spare_stacks};
pub use self::steering::{Goals, add_goal};
pub use self::thread::Thread;
pub use self::timers::Setting;
pub use self::world::{Death, Ending, Settings, World};
