//! Compiles the one constant that the `mpi` crate does not export.

fn main() {
    let mpi = build_probe_mpi::probe().expect("mpi-sys has found MPI in the same way");
    cc::Build::new().includes(mpi.include_paths).file("src/in_place.c").compile("in_place");
    println!("cargo::rerun-if-changed=src/in_place.c");
}
