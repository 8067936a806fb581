//! madsim, with its own executor and its own TCP.

use std::process::ExitCode;

use madsim::Config;
use madsim::net::{TcpListener, TcpStream};
use madsim::runtime::Runtime;
use xco_bench_simulators::{
    LATENCY_MAX, LATENCY_MIN, START, address, answer, ask, time_requests, time_seeds,
};

fn new_simulation(seed: u64) -> Runtime {
    let mut config = Config::default();
    config.net.send_latency = LATENCY_MIN..LATENCY_MAX;
    Runtime::with_seed_and_config(seed, config)
}

async fn serve(own: u64) {
    let listener = TcpListener::bind(address(own)).await.expect("a listener");
    loop {
        madsim::task::spawn(answer(listener.accept().await.expect("a connection").0));
    }
}

async fn client(other: u64, round_trips: u64) {
    madsim::time::sleep(START).await;
    ask(TcpStream::connect(address(other)).await.expect("a connection"), round_trips).await;
}

fn requests(hosts: u64, iterations: u64) {
    time_requests(hosts, iterations, |round_trips| {
        let runtime = new_simulation(0);
        let mut clients = Vec::new();
        for own in 0..hosts {
            let node = runtime.create_node().ip(address(own).ip()).build();
            node.spawn(serve(own));
            let others = (0..hosts).filter(|&other| other != own);
            clients.extend(others.map(|other| node.spawn(client(other, round_trips))));
        }
        runtime.block_on(async {
            for client in clients {
                client.await.expect("no client fails");
            }
        });
    });
}

fn start(hosts: u64, iterations: u64) {
    time_seeds(iterations, |seed| {
        let runtime = new_simulation(seed);
        let boot = |own| runtime.create_node().ip(address(own).ip()).build().spawn(async { 1 });
        let boots: Vec<_> = (0..hosts).map(boot).collect();
        let booted = runtime.block_on(async {
            let mut booted = 0;
            for boot in boots {
                booted += boot.await.expect("no host fails");
            }
            booted
        });
        assert_eq!(booted, hosts);
    });
}

fn main() -> ExitCode {
    xco_bench_peers::run(&[("sim-requests", requests), ("sim-start", start)])
}
