//! Threads, sockets, files and panics of Rust's standard library. It succeeds if they work.

use std::collections::HashSet;
use std::io::{Read, Result, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};
use std::{fs, thread};

fn main() -> Result<()> {
    let (start, listener) = (Instant::now(), TcpListener::bind("localhost:0")?);
    let address = listener.local_addr()?;
    let client = thread::spawn(move || {
        thread::sleep(Duration::from_secs(600));
        TcpStream::connect(address)?.write_all(b"hello")
    });
    let mut text = String::new();
    listener.accept()?.0.read_to_string(&mut text)?;
    client.join().expect("it does not panic")?;
    assert!(start.elapsed() >= Duration::from_secs(600));

    fs::write("greeting", text)?;
    assert_eq!(fs::read("greeting")?, b"hello");
    assert!(thread::spawn(|| panic!("on purpose")).join().is_err());
    // The order comes from random keys, and is part of the digest.
    println!("{:?}", (0..20).collect::<HashSet<_>>());
    Ok(())
}
