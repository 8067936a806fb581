//! The responder of `bench/common/responder.c`, with a task for each connection.

use std::cell::RefCell;
use std::io;
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use xco_bench_peers::{cpu_now, report, report_time};

const REPLY: &[u8] =
    b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 13\r\n\r\nHello, world\n";
const END_OF_REQUEST: &[u8] = b"\r\n\r\n";
const BUFFER_SIZE: usize = 1024;
const BACKLOG: u32 = 65535;

#[derive(Default)]
struct Meter {
    unused_connections: u64,
    warm_up: u64,
    timed: u64,
    requests: u64,
    started: Option<(Instant, Duration)>,
}

thread_local! {
    static METER: RefCell<Meter> = RefCell::default();
}

impl Meter {
    fn count_request(&mut self, in_use: &mut bool) {
        if self.unused_connections > 0 {
            self.unused_connections -= u64::from(!*in_use);
            *in_use = true;
            return;
        }
        self.requests += 1;
        if self.requests == self.warm_up {
            report("begin", self.timed as f64);
            self.started = Some((Instant::now(), cpu_now()));
        } else if self.requests == self.warm_up + self.timed {
            let (started, cpu_started) = self.started.expect("warm");
            let elapsed = started.elapsed();
            report_time("cpu", cpu_now() - cpu_started, self.timed);
            report("rate", self.timed as f64 / elapsed.as_secs_f64());
        }
    }
}

#[derive(Default)]
struct Responder {
    matched: usize,
    in_use: bool,
}

impl Responder {
    /// Returns how many requests these bytes complete.
    fn feed(&mut self, bytes: &[u8]) -> usize {
        let mut requests = 0;
        for &byte in bytes {
            self.matched = if byte == END_OF_REQUEST[self.matched] {
                self.matched + 1
            } else {
                usize::from(byte == b'\r')
            };
            if self.matched == END_OF_REQUEST.len() {
                self.matched = 0;
                requests += 1;
                METER.with_borrow_mut(|meter| meter.count_request(&mut self.in_use));
            }
        }
        requests
    }
}

async fn respond(mut stream: TcpStream) -> io::Result<()> {
    let mut responder = Responder::default();
    let mut bytes = [0; BUFFER_SIZE];
    while let length @ 1.. = stream.read(&mut bytes).await? {
        for _ in 0..responder.feed(&bytes[..length]) {
            stream.write_all(REPLY).await?;
        }
    }
    Ok(())
}

pub async fn serve(connections: u64, requests: u64) {
    METER.set(Meter {
        unused_connections: connections,
        warm_up: connections,
        timed: requests,
        ..Meter::default()
    });
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_nodelay(true).unwrap();
    socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    let listener = socket.listen(BACKLOG).unwrap();
    report("port", listener.local_addr().unwrap().port().into());
    loop {
        let (stream, _) = listener.accept().await.unwrap();
        tokio::spawn(respond(stream));
    }
}
