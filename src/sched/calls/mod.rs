//! The exported C functions, one file for each topic of xco_sched.h. The doc comments of these
//! files and functions become the header, so they speak to the C caller.

mod address;
mod blocking;
mod channel;
mod deadline;
mod descriptor;
mod embed;
mod fiber;
mod fifo;
mod file;
mod local;
mod lock;
mod observe;
mod op;
mod pool;
mod process;
mod program;
mod queue;
mod race;
pub(crate) mod request;
mod run;
mod scheduler;
mod scope;
mod select;
mod signal;
mod socket;
mod spelling;
mod steering;
mod stream;
mod thread;
mod time;
mod transfer;
