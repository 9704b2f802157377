//! Tasks that go wrong.

use std::hint::black_box;

use wasmpi_guest::task;

/// Writes the file `started`, if it is named, and then never ends.
#[task]
pub(crate) fn endless(how: &str, started: &str) {
    let mut block = vec![0u8; if how == "fill" { 256 << 20 } else { 1 << 20 }];
    if !started.is_empty() {
        println!("holding {} bytes", block.len());
        std::fs::write(started, "").unwrap();
    }
    loop {
        match how {
            "spin" => (0..u64::MAX).for_each(|i| _ = black_box(i)),
            "fill" => black_box(&mut block).fill(1),
            "copy" => black_box(&mut block).copy_within(1.., 0),
            "sleep" => std::thread::sleep(std::time::Duration::from_secs(3600)),
            "clock" => _ = black_box(std::time::Instant::now()),
            "print" => println!("{}", block.len()),
            "pipe" => _ = std::fs::read("/t/pipe"),
            _ => panic!("no such way to hang: {how}"),
        }
    }
}

#[inline(never)]
fn check_positive(value: i32) -> i32 {
    assert!(value > 0, "{value} is not positive");
    value
}

#[task]
fn panics(value: i32) -> i32 {
    println!("about to check");
    black_box(check_positive(value)) + 1
}

#[task]
fn panics_after(seconds: f64) {
    std::thread::sleep(std::time::Duration::from_secs_f64(seconds));
    panic!("time is up");
}

#[inline(never)]
fn descend(depth: u64) -> u64 {
    if depth == u64::MAX { 0 } else { black_box(descend(depth + 1)) ^ depth }
}

#[task]
pub(crate) fn crash(how: &str) -> u64 {
    match how {
        "recurse" => descend(0),
        // SAFETY: none. The sandbox is to catch it.
        "bounds" => unsafe { (black_box(0xffff_fff0_usize) as *const u64).read_volatile() },
        "divide" => 1 / black_box(0),
        "exit" => std::process::exit(200),
        "abort" => std::process::abort(),
        "hoard" => {
            std::iter::repeat_with(|| vec![1u8; 1 << 20]).map(Vec::leak).map(black_box).count()
                as u64
        }
        _ => panic!("no such way to crash: {how}"),
    }
}
