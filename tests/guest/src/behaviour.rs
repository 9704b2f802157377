//! Tasks that show what the sandbox and the pool do.

use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use std::{fs, io, thread};

use wasmpi_guest::{host, task};

#[task]
fn noop() {}

#[task]
fn count_calls() -> u32 {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    CALLS.fetch_add(1, Ordering::Relaxed) + 1
}

/// Says whether fresh memory is zero, and then dirties it.
#[task]
fn stain(bytes: usize) -> bool {
    #[cfg(target_family = "wasm")]
    {
        let page = core::arch::wasm32::memory_grow(0, bytes >> 16);
        // SAFETY: these pages have just been added, so nothing else uses them.
        let fresh = unsafe { std::slice::from_raw_parts_mut((page << 16) as *mut u8, bytes) };
        let clean = fresh.iter().all(|byte| *byte == 0);
        std::hint::black_box(fresh).fill(0xa5);
        clean
    }
    #[cfg(not(target_family = "wasm"))]
    unreachable!("{bytes}")
}

#[task]
fn sleep(seconds: f64) -> u32 {
    thread::sleep(Duration::from_secs_f64(seconds));
    host::pool_rank()
}

/// Writes the file `mine`, if it is named, and waits for the file `theirs`.
#[task]
pub(crate) fn meet(mine: &str, theirs: &str) -> io::Result<u32> {
    if !mine.is_empty() {
        fs::write(mine, "")?;
    }
    while !Path::new(theirs).exists() {
        thread::sleep(Duration::from_millis(2));
    }
    Ok(host::pool_rank())
}

/// Keeps adding its pool rank to a log, a line at a time, until the file `gate` exists.
#[task]
fn log_until(log: &str, gate: &str) -> io::Result<()> {
    let mut log = fs::File::options().create(true).append(true).open(log)?;
    loop {
        io::Write::write_all(&mut log, format!("{}\n", host::pool_rank()).as_bytes())?;
        if Path::new(gate).exists() {
            return Ok(());
        }
        thread::sleep(Duration::from_millis(20));
    }
}

#[task]
fn meet_after(seconds: f64, mine: &str, theirs: &str) -> io::Result<u32> {
    fs::write(mine, "")?;
    sleep(seconds);
    meet("", theirs)
}

/// Waits for `/t/go`, and then lasts long enough for a time limit that has passed to be noticed.
#[task]
fn outlast_go() -> io::Result<()> {
    meet("/t/started", "/t/go")?;
    sleep(0.1);
    Ok(())
}

#[task]
fn read_file(path: &str) -> io::Result<String> {
    fs::read_to_string(path)
}

#[task]
fn number_in(path: &str) -> io::Result<f64> {
    read_file(path)?.parse().map_err(io::Error::other)
}

#[task]
fn list(path: &str) -> io::Result<Vec<String>> {
    fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

/// Removes the files of all the folders in one, a file of each in turn, and counts them.
#[task]
fn remove_in_turn(path: &str) -> io::Result<u32> {
    let open = |folder: io::Result<fs::DirEntry>| fs::read_dir(folder?.path());
    let mut listings = fs::read_dir(path)?.map(open).collect::<io::Result<Vec<_>>>()?;
    let mut removed = 0;
    while let files = listings.iter_mut().filter_map(Iterator::next).collect::<Vec<_>>()
        && !files.is_empty()
    {
        for file in files {
            fs::remove_file(file?.path())?;
            removed += 1;
        }
    }
    Ok(removed)
}

#[task]
fn write_file(path: &str, text: &str) -> io::Result<()> {
    fs::write(path, text)
}

/// Writes a file and reads it back, each in one call, as C programs expect of a plain file.
#[task]
fn write_and_read_back(path: &str, len: usize) -> io::Result<bool> {
    let byte = |position: usize| (position % 251) as u8;
    let mut bytes: Vec<u8> = (0..len).map(byte).collect();
    let written = io::Write::write(&mut fs::File::create(path)?, &bytes)?;
    bytes.fill(0);
    let read = io::Read::read(&mut fs::File::open(path)?, &mut bytes)?;
    Ok([written, read] == [len; 2] && bytes.into_iter().eq((0..len).map(byte)))
}

#[task]
fn open_until_refused(path: &str) -> usize {
    std::iter::from_fn(|| fs::File::open(path).ok()).take(100_000).collect::<Vec<_>>().len()
}

#[task]
fn environment() -> Vec<(String, String)> {
    std::env::vars().collect()
}

#[task]
fn listen() -> io::Result<()> {
    std::net::TcpListener::bind("127.0.0.1:0").map(drop)
}

#[task]
fn say(out: &str, err: &str) {
    print!("{out}");
    eprint!("{err}");
}

/// Prints before and after it waits for the file `/t/go`.
#[task]
fn narrate(name: &str) -> io::Result<()> {
    let rank = host::rank();
    print!("{name} waits on rank {rank}\nand then");
    io::Write::flush(&mut io::stdout())?;
    meet("", "/t/go")?;
    println!(" goes on");
    Ok(())
}

#[task]
fn flood(mebibytes: usize) {
    let line = "x".repeat(1 << 20);
    print!("first");
    (0..mebibytes).for_each(|_| print!("{line}"));
    print!("last");
}

#[task]
fn allocate(mebibytes: usize) -> usize {
    std::hint::black_box(vec![1u8; mebibytes << 20]).len() >> 20
}
