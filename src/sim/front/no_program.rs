//! Programs as hosts, on a processor for which that has not been ported.

use crate::sched::sys::Errno;
use crate::sim::kernel::{Boot, World};

#[allow(dead_code)]
pub struct Launch {
    pub arguments: Vec<Vec<u8>>,
    pub environment: Option<Vec<Vec<u8>>>,
    pub directory: Vec<u8>,
}

pub struct Refusal(pub Errno, pub String);

pub fn prepare(_: &World, _: Launch) -> Result<Boot, Refusal> {
    Err(Refusal(Errno::NOSYS, "programs run only on x86-64".into()))
}
