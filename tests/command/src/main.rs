//! A plain WASI command that knows nothing of wasmpi.

use std::{env, fs, io, process};

fn main() -> io::Result<()> {
    let arguments: Vec<String> = env::args().collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[1..] {
        ["cat"] => _ = io::copy(&mut io::stdin(), &mut io::stdout())?,
        ["cat", path] => print!("{}", fs::read_to_string(path)?),
        ["write", path] => fs::write(path, "written")?,
        ["exit", status] => {
            eprintln!("leaving");
            process::exit(status.parse().unwrap())
        }
        ["env"] => println!("{:?}", env::vars().collect::<Vec<_>>()),
        ["random"] => println!("{}", getrandom::u64().unwrap()),
        ["allocate"] => _ = std::hint::black_box(vec![1u8; 64 << 20]),
        ["spin"] => (0..u64::MAX).for_each(|i| _ = std::hint::black_box(i)),
        ["yes"] => (0..u64::MAX).for_each(|i| println!("{i}")),
        _ => println!("{arguments:?}"),
    }
    Ok(())
}
