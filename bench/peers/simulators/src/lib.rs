//! What the two simulators' workloads share with each other and with `bench/xco/sim.c`.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use xco_bench_peers::{cpu_now, report_time};

pub const LATENCY_MIN: Duration = Duration::from_millis(1);
pub const LATENCY_MAX: Duration = Duration::from_millis(10);
/// By then every host listens.
pub const START: Duration = Duration::from_millis(100);
const MESSAGE: usize = 32;

pub fn address(host: u64) -> SocketAddr {
    (Ipv4Addr::new(192, 168, 1, host as u8 + 1), 7000).into()
}

pub async fn answer(mut stream: impl AsyncRead + AsyncWrite + Unpin) {
    let mut message = [0; MESSAGE];
    while stream.read_exact(&mut message).await.is_ok() {
        message[0] = message[0].wrapping_add(1);
        stream.write_all(&message).await.expect("a reply is sent");
        stream.flush().await.expect("a reply is sent");
    }
}

pub async fn ask(mut stream: impl AsyncRead + AsyncWrite + Unpin, round_trips: u64) {
    let mut message = [0; MESSAGE];
    for _ in 0..round_trips {
        stream.write_all(&message).await.expect("a request is sent");
        stream.flush().await.expect("a request is sent");
        stream.read_exact(&mut message).await.expect("a reply");
    }
    assert_eq!(message[0], round_trips as u8);
}

/// Times a simulation in which each host asks each other one. It gets the round trips for each.
pub fn time_requests(hosts: u64, iterations: u64, simulate: impl FnOnce(u64)) {
    let connections = hosts * (hosts - 1);
    let each = iterations.div_ceil(connections);
    let start = cpu_now();
    simulate(each);
    report_time("time", cpu_now() - start, each * connections);
}

/// Times one simulation for each seed.
pub fn time_seeds(iterations: u64, simulate: impl FnMut(u64)) {
    let start = cpu_now();
    (0..iterations).for_each(simulate);
    report_time("time", cpu_now() - start, iterations);
}
