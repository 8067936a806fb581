//! turmoil, with its default tick of 1 ms. Each host has a tokio runtime.

use std::cell::Cell;
use std::net::Ipv4Addr;
use std::process::ExitCode;
use std::rc::Rc;
use std::time::Duration;

use tokio::task::spawn_local;
use turmoil::net::{TcpListener, TcpStream};
use turmoil::{Builder, Sim};
use xco_bench_simulators::{
    LATENCY_MAX, LATENCY_MIN, START, address, answer, ask, time_requests, time_seeds,
};

fn new_simulation(seed: u64) -> Sim<'static> {
    let mut builder = Builder::new();
    builder.rng_seed(seed).simulation_duration(Duration::from_secs(3600));
    builder.min_message_latency(LATENCY_MIN).max_message_latency(LATENCY_MAX).build()
}

async fn host(own: u64, hosts: u64, round_trips: u64, done: Rc<Cell<u64>>) -> turmoil::Result {
    let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, address(own).port())).await?;
    for other in (0..hosts).filter(|&other| other != own) {
        let done = Rc::clone(&done);
        spawn_local(async move {
            tokio::time::sleep(START).await;
            ask(TcpStream::connect(address(other)).await.expect("a connection"), round_trips).await;
            done.set(done.get() + 1);
        });
    }
    loop {
        spawn_local(answer(listener.accept().await?.0));
    }
}

fn requests(hosts: u64, iterations: u64) {
    time_requests(hosts, iterations, |round_trips| {
        let mut sim = new_simulation(0);
        let done = Rc::new(Cell::new(0));
        for own in 0..hosts {
            let done = Rc::clone(&done);
            sim.host(address(own).ip(), move || host(own, hosts, round_trips, Rc::clone(&done)));
        }
        while done.get() < hosts * (hosts - 1) {
            sim.step().expect("no host fails");
        }
    });
}

fn start(hosts: u64, iterations: u64) {
    time_seeds(iterations, |seed| {
        let mut sim = new_simulation(seed);
        let booted = Rc::new(Cell::new(0));
        for own in 0..hosts {
            let booted = Rc::clone(&booted);
            sim.client(address(own).ip(), async move {
                booted.set(booted.get() + 1);
                Ok(())
            });
        }
        sim.run().expect("no host fails");
        assert_eq!(booted.get(), hosts);
    });
}

fn main() -> ExitCode {
    xco_bench_peers::run(&[("sim-requests", requests), ("sim-start", start)])
}
