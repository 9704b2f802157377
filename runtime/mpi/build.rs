//! Compiles the one constant that the `mpi` crate does not export, and has the worker remember where its
//! MPI is.

fn main() {
    let mpi = build_probe_mpi::probe().expect("mpi-sys has found MPI in the same way");
    cc::Build::new().includes(mpi.include_paths).file("src/in_place.c").compile("in_place");
    println!("cargo::rerun-if-changed=src/in_place.c");
    // Spack's and conda's MPIs are on no library path, and `mpicc` would have added this.
    for folder in mpi.lib_paths {
        for word in ["-Xlinker", "-rpath", "-Xlinker", &folder.to_string_lossy()] {
            println!("cargo::rustc-link-arg-bins={word}");
        }
    }
}
