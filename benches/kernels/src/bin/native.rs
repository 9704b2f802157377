//! For each kernel named on stdin, prints the seconds that it takes as native code.

use std::hint::black_box;
use std::time::Instant;

fn main() {
    for name in std::io::stdin().lines().map_while(Result::ok) {
        let kernel = kernels::KERNELS.iter().find(|kernel| kernel.name == name).expect("a kernel");
        let started = Instant::now();
        black_box((kernel.native)(black_box(kernel.size)));
        println!("{}", started.elapsed().as_secs_f64());
    }
}
