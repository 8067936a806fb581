//! Deadlines, fan-out, sleeps, the blocking pool, files and a Unix socket.

use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::fs::File;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};
use tokio::net::UnixStream;
use tokio::sync::mpsc::channel;
use tokio::task::{spawn_blocking, yield_now};
use tokio::time::{sleep, timeout_at};
use xco_bench_peers::{cpu_now, report_time, sum_below};

use crate::run_task;

const FAR_AWAY: Duration = Duration::from_secs(3600);

/// The time that a workload took, and its number of operations.
type Timed = (Duration, u64);

/// Runs a workload twice and reports the second run, as `bench/common/in_fiber.h` does.
pub fn twice<F>(workload: fn(u64, u64) -> F, size: u64, iterations: u64)
where
    F: Future<Output = Timed> + Send + 'static,
{
    run_task(async move {
        workload(size, iterations).await;
        let (elapsed, count) = workload(size, iterations).await;
        report_time("time", elapsed, count);
    });
}

/// Runs each future as a task, and adds up their results.
async fn in_tasks<F>(futures: impl Iterator<Item = F>) -> u64
where
    F: Future<Output = u64> + Send + 'static,
{
    let mut sum = 0;
    for task in futures.map(tokio::spawn).collect::<Vec<_>>() {
        sum += task.await.unwrap();
    }
    sum
}

// How often a rally starts a timeout.
pub const NEVER: u8 = 0;
pub const PER_CALL: u8 = 1;
pub const PER_TASK: u8 = 2;

/// Awaits `$call`, with a timeout if `$wanted`.
macro_rules! within {
    ($wanted:expr, $deadline:expr, $call:expr) => {
        if $wanted { timeout_at($deadline, $call).await.unwrap() } else { $call.await }
    };
}

/// A ping-pong in each of several pairs.
pub async fn rally<const TIMEOUT: u8>(pairs: u64, iterations: u64) -> Timed {
    let deadline = tokio::time::Instant::now() + FAR_AWAY;
    let balls = iterations.div_ceil(pairs);
    let ends = (0..pairs).flat_map(|_| {
        let ((to_first, first), (to_second, second)) = (channel(1), channel(1));
        [(0, first, to_second), (1, second, to_first)]
    });
    let players = ends.map(|(side, mut own, other)| async move {
        let play = async {
            let mut ball = 0;
            for turn in side..2 * balls + side {
                if turn % 2 == 0 {
                    within!(TIMEOUT == PER_CALL, deadline, other.send(ball)).unwrap();
                } else {
                    ball = within!(TIMEOUT == PER_CALL, deadline, own.recv()).unwrap() + 1;
                }
            }
            ball + side
        };
        within!(TIMEOUT == PER_TASK, deadline, play)
    });
    let started = Instant::now();
    assert_eq!(in_tasks(players).await, 4 * pairs * balls);
    (started.elapsed(), pairs * balls)
}

pub async fn fan_out(size: u64, iterations: u64) -> Timed {
    let batches = iterations.div_ceil(size);
    let started = Instant::now();
    for _ in 0..batches {
        let members = (0..size).map(|index| async move {
            yield_now().await;
            index
        });
        assert_eq!(in_tasks(members).await, sum_below(size));
    }
    (started.elapsed(), size * batches)
}

pub async fn sleepers(size: u64, iterations: u64) -> Timed {
    let sleeps = iterations.div_ceil(size);
    let sleeper = |_| async move {
        let started = Instant::now();
        for _ in 0..sleeps {
            sleep(Duration::from_millis(1)).await;
        }
        assert!(started.elapsed() >= Duration::from_millis(sleeps));
        sleeps
    };
    let started = cpu_now();
    let count = in_tasks((0..size).map(sleeper)).await;
    (cpu_now() - started, count)
}

pub async fn offload(size: u64, iterations: u64) -> Timed {
    let jobs = iterations.div_ceil(size);
    let asker = |_| async move {
        let mut done = 0;
        for _ in 0..jobs {
            done = spawn_blocking(move || done + 1).await.unwrap();
        }
        done
    };
    let started = Instant::now();
    assert_eq!(in_tasks((0..size).map(asker)).await, size * jobs);
    (started.elapsed(), size * jobs)
}

/// A file in the temporary folder, which must have `length` bytes when it is dropped.
struct Scratch {
    name: String,
    line: Vec<u8>,
    length: u64,
}

impl Scratch {
    fn new(size: u64, lines_at_first: u64, lines_at_last: u64) -> Self {
        std::env::set_current_dir(std::env::temp_dir()).unwrap();
        let name = format!("xco-bench-{}", std::process::id());
        let mut line = vec![b'x'; size as usize - 1];
        line.push(b'\n');
        let file = std::fs::File::create_new(&name).unwrap();
        let content = line.repeat(lines_at_first as usize);
        file.write_all_at(&content, 0).unwrap();
        let length = size * lines_at_last;
        Self { name, line, length }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let length = std::fs::metadata(&self.name).unwrap().len();
        std::fs::remove_file(&self.name).unwrap();
        assert_eq!(length, self.length);
    }
}

async fn write_through<W: AsyncWrite + Unpin>(wrap: fn(File) -> W, size: u64, count: u64) -> Timed {
    let scratch = Scratch::new(size, 0, count);
    let file = File::options().write(true).open(&scratch.name).await;
    let mut writer = wrap(file.unwrap());
    let started = Instant::now();
    for _ in 0..count {
        writer.write_all(&scratch.line).await.unwrap();
    }
    writer.flush().await.unwrap();
    (started.elapsed(), count)
}

pub async fn file_write(size: u64, iterations: u64) -> Timed {
    write_through(|file| file, size, iterations).await
}

pub async fn line_write(size: u64, iterations: u64) -> Timed {
    write_through(BufWriter::new, size, iterations).await
}

/// tokio's files have no `pread`, and a seek and a read would go to the pool twice.
pub async fn file_read(size: u64, iterations: u64) -> Timed {
    let scratch = Scratch::new(size, 1, 1);
    let file = Arc::new(std::fs::File::open(&scratch.name).unwrap());
    let mut block = vec![0; size as usize];
    let started = Instant::now();
    for _ in 0..iterations {
        let file = Arc::clone(&file);
        let read = spawn_blocking(move || file.read_exact_at(&mut block, 0).map(|()| block));
        block = read.await.unwrap().unwrap();
    }
    let elapsed = started.elapsed();
    assert_eq!(block, scratch.line);
    (elapsed, iterations)
}

pub async fn file_open(size: u64, iterations: u64) -> Timed {
    let scratch = Scratch::new(size, 1, 1);
    let started = Instant::now();
    for _ in 0..iterations {
        File::open(&scratch.name).await.unwrap();
    }
    (started.elapsed(), iterations)
}

pub async fn line_read(size: u64, iterations: u64) -> Timed {
    let scratch = Scratch::new(size, iterations, iterations);
    let mut reader = BufReader::new(File::open(&scratch.name).await.unwrap());
    let mut line = Vec::new();
    let started = Instant::now();
    for _ in 0..iterations {
        line.clear();
        let length = reader.read_until(b'\n', &mut line).await.unwrap();
        assert_eq!(length as u64, size);
    }
    (started.elapsed(), iterations)
}

pub async fn socket(size: u64, iterations: u64) -> Timed {
    let size = size as usize;
    let (first, second) = UnixStream::pair().unwrap();
    let player = |(side, mut end): (u64, UnixStream)| async move {
        let mut message = vec![0_u8; 2 * size];
        for turn in side..2 * iterations + side {
            if turn % 2 == 0 {
                end.write_all(&message[..size]).await.unwrap();
            } else {
                assert_eq!(end.read(&mut message).await.unwrap(), size);
                message[size - 1] = message[size - 1].wrapping_add(1);
            }
        }
        assert_eq!(message[size - 1], (2 * iterations - side) as u8);
        0
    };
    let started = Instant::now();
    in_tasks([(0, first), (1, second)].into_iter().map(player)).await;
    (started.elapsed(), iterations)
}
