//! This program as `mpiexec`: ranks that hold real connections and answer every task at once.
//!
//! It knows just enough of the private protocol in `runtime/core/src/wire/protocol.rs`, and changes
//! with it.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

/// The variable that gives the microseconds that each task claims to have run. Short tasks are sent
/// ahead, and long ones one at a time.
pub const RUN_TIME: &str = "WASMPI_BENCH_RUN_TIME";
const RUN: u8 = 5;

fn frame(message: &impl serde::Serialize, out: &mut Vec<u8>) {
    let message = postcard::to_stdvec(message).unwrap();
    out.extend([message.len() as u32, 0].map(u32::to_le_bytes).as_flattened());
    out.extend(message);
}

async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    rank: u32,
    size: u32,
    run_time: Duration,
) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let mut out = Vec::new();
    let mut bytes = Vec::new();
    frame(&wasmpi_core::wire::protocol::VERSION, &mut out);
    frame(
        &Ok::<_, ()>((rank, size, format!("node{}", rank / 100), 0u32, Vec::<()>::new())),
        &mut out,
    );
    loop {
        if stream.buffer().is_empty() {
            stream.write_all(&std::mem::take(&mut out)).await?;
            stream.flush().await?;
        }
        bytes.resize((stream.read_u32_le().await? + stream.read_u32_le().await?) as usize, 0);
        stream.read_exact(&mut bytes).await?;
        if let Ok((RUN, id)) = postcard::from_bytes::<(u8, u64)>(&bytes) {
            let finished = (0u8, id, 0u32, None::<()>, false, Duration::ZERO, run_time, 0u64);
            frame(&(finished, "", "", None::<()>, None::<()>), &mut out);
        }
    }
}

pub fn be_launcher_if_asked() -> bool {
    let arguments: Vec<_> = std::env::args().collect();
    if !arguments[0].ends_with("/mpiexec") {
        return false;
    }
    let [driver, run_time] = ["WASMPI_DRIVER", RUN_TIME].map(|name| std::env::var(name).unwrap());
    let size = arguments[2].parse().unwrap();
    let run_time = Duration::from_micros(run_time.parse().unwrap());
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let mut ranks = tokio::task::JoinSet::new();
        let handshakes = std::sync::Arc::new(tokio::sync::Semaphore::new(64));
        for rank in 0..size {
            if let Ok(keys) = std::env::var("WASMPI_KEYS") {
                let turn = handshakes.clone().acquire_owned().await.unwrap();
                let driver = driver.clone();
                ranks.spawn(async move {
                    let stream = wasmpi_core::wire::tls::connect(&driver, &keys).await.unwrap();
                    drop(turn);
                    serve(stream, rank, size, run_time).await
                });
                continue;
            }
            // This form waits while the driver's backlog is full.
            let stream = std::os::unix::net::UnixStream::connect(&driver).unwrap();
            stream.set_nonblocking(true).unwrap();
            ranks.spawn(serve(UnixStream::from_std(stream).unwrap(), rank, size, run_time));
        }
        ranks.join_all().await;
    });
    true
}
