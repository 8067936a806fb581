//! The files of `/etc`, `/proc` and `/sys` that describe the simulated machine.

use core::ffi::c_int;
use core::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;

use super::image::Image;
use super::shown::{Source, name_of};
use super::space::PAGE;
use crate::sim::kernel::{Process, Pthread};
use crate::sim::model::clock::SECOND;
use crate::sim::model::net::address_of_host;

fn hosts(process: &Process) -> String {
    let mut text = String::from("127.0.0.1 localhost\n::1 localhost\n");
    for machine in (0..).map_while(|index| process.host.world.machine(index)) {
        let _ = writeln!(text, "{} {machine}", address_of_host(machine.index));
    }
    text
}

/// libc looks for the stack here. Other runs of addresses are not told apart.
fn maps(image: &Image) -> String {
    let (mut text, stack) = (String::new(), &image.stack);
    for run in image.space.runs().into_iter().filter(|run| run.start < stack.start) {
        let _ =
            writeln!(text, "{:x}-{:x} rw-p 00000000 00:00 0", run.start, run.end.min(stack.start));
    }
    text + &format!("{:x}-{:x} rw-p 00000000 00:00 0 [stack]\n", stack.start, stack.end)
}

fn random_uuid(process: &Process) -> String {
    let [a, b] = [(); 2].map(|()| process.host.chance.entropy.next());
    let (middle, variant) = (a as u32 >> 16, b >> 48 & 0x3FFF | 0x8000);
    format!(
        "{:08x}-{middle:04x}-4{:03x}-{variant:04x}-{:012x}\n",
        a >> 32,
        a & 0xFFF,
        b << 16 >> 16
    )
}

fn numbered(numbers: impl IntoIterator<Item = c_int>) -> Source {
    Source::Directory(numbers.into_iter().map(|it| it.to_string()).collect())
}

/// A file in the directory of the process, or of one of its threads.
fn of_thread(process: &Process, image: &Image, thread: &Rc<Pthread>, name: &str) -> Option<Source> {
    // The real amount depends on the machine, so it is a constant.
    const RESIDENT_PAGES: usize = 4096;
    let (pid, threads, plan) = (process.pid, process.pthreads.running(), &image.plan);
    let (id, own) = (thread.id, name_of(thread));
    let size: usize = image.space.runs().iter().map(|run| run.len()).sum();
    let joined =
        |list: &[Vec<u8>]| list.iter().flat_map(|it| it.iter().copied().chain([0])).collect();
    let text = match name {
        "" => return Some(numbered([])),
        "/task" => return Some(numbered(process.pthreads.list_running().iter().map(|it| it.id))),
        "/fd" => {
            let table = &process.descriptors;
            return Some(numbered(table.range().filter(|&fd| table.serial(fd).is_ok())));
        }
        "/exe" => return Some(Source::Link(plan.executable.path.as_os_str().as_bytes().into())),
        "/cmdline" => return Some(Source::Text(joined(&plan.arguments))),
        "/environ" => return Some(Source::Text(joined(&plan.environment))),
        "/comm" => return Some(Source::Name(Rc::downgrade(thread))),
        "/maps" => maps(image),
        "/statm" => format!("{} {RESIDENT_PAGES} 0 0 0 0 0\n", size / PAGE),
        "/stat" => {
            let start =
                format!("{id} ({own}) R 1 {pid} {pid} 0 -1 0 0 0 0 0 0 0 0 0 20 0 {threads} 0 0");
            format!("{start} {size} {RESIDENT_PAGES}{}\n", " 0".repeat(28))
        }
        "/status" => format!(
            "Name:\t{own}\nState:\tR (running)\nTgid:\t{pid}\nPid:\t{id}\nPPid:\t1\nTracerPid:\t0\n\
             VmSize:\t{} kB\nVmRSS:\t{} kB\nThreads:\t{threads}\n",
            size / 1024,
            RESIDENT_PAGES * PAGE / 1024
        ),
        _ => return None,
    };
    Some(Source::Text(text.into()))
}

pub fn find(process: &Process, image: &Image, path: &[u8]) -> Option<Source> {
    let (path, host) = (str::from_utf8(path).ok()?, &process.host.machine);
    let running = |id: c_int| process.pthreads.list_running().into_iter().find(|it| it.id == id);
    if let Some(rest) = path.strip_prefix("/proc/")
        && let Some(name) =
            rest.strip_prefix("self").or_else(|| rest.strip_prefix(&process.pid.to_string()))
    {
        let Some(rest) = name.strip_prefix("/task/") else {
            return of_thread(process, image, process.pthread_of_boot(), name);
        };
        let (id, name) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        return of_thread(process, image, &running(id.parse().ok()?)?, name);
    } else if let Some(name) = path.strip_prefix("/proc/thread-self") {
        return of_thread(process, image, &running(process.pthread().id)?, name);
    }
    let text = match path {
        "/dev" | "/proc" | "/sys" | "/sys/devices/system/cpu" => return Some(numbered([])),
        "/etc/hosts" => hosts(process),
        "/etc/hostname" | "/proc/sys/kernel/hostname" => format!("{host}\n"),
        // A link leads to the real machine's.
        "/etc/resolv.conf" | "/etc/mtab" | "/proc/mounts" => String::new(),
        "/etc/nsswitch.conf" => {
            ["passwd", "group", "shadow", "hosts", "networks", "protocols", "services"]
                .map(|it| format!("{it}: files\n"))
                .concat()
        }
        "/proc/cpuinfo" => {
            "processor\t: 0\nmodel name\t: simulated\ncpu MHz\t\t: 1000.000\n\n".into()
        }
        "/proc/stat" => {
            "cpu  0 0 0 0 0 0 0 0 0 0\ncpu0 0 0 0 0 0 0 0 0 0 0\nbtime 1893456000\n".into()
        }
        "/proc/loadavg" => format!("0.00 0.00 0.00 1/1 {}\n", process.pid),
        "/proc/uptime" => format!("{}.00 0.00\n", host.monotonic() / SECOND),
        "/proc/meminfo" => {
            let size = process.sysinfo().totalram / 1024;
            ["MemTotal", "MemFree", "MemAvailable"].map(|it| format!("{it}: {size} kB\n")).concat()
        }
        "/proc/sys/kernel/random/uuid" => random_uuid(process),
        "/proc/sys/net/core/somaxconn" => "4096\n".into(),
        "/proc/sys/vm/overcommit_memory" => "1\n".into(),
        "/sys/devices/system/cpu/online"
        | "/sys/devices/system/cpu/possible"
        | "/sys/devices/system/cpu/present" => "0\n".into(),
        "/sys/kernel/mm/transparent_hugepage/enabled" => "always madvise [never]\n".into(),
        _ => return None,
    };
    Some(Source::Text(text.into()))
}
