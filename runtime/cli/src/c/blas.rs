//! When a link is given our BLAS. That is only after it has failed, so a program that brings its own
//! is linked as ever.

/// The libraries that stand for BLAS in a native build.
pub(super) const LIBRARIES: [&str; 3] = ["-lblas", "-lcblas", "-lopenblas"];
/// Its routines, without the letter of their type.
const ROUTINES: [&str; 10] =
    ["amax", "asum", "axpy", "copy", "dot", "gemm", "gemv", "nrm2", "scal", "swap"];

pub(super) const ADVICE: &str = "note: BLAS here is gemm, gemv and the real routines on vectors, and the Fortran names take no lengths of strings. Compile any other routine with the program";

fn undefined(complaint: &str) -> impl Iterator<Item = &str> {
    complaint.lines().filter_map(|line| Some(line.split_once("undefined symbol: ")?.1))
}

/// Whether a linker's complaint is of what our BLAS has.
pub(super) fn is_missed_in(complaint: &str) -> bool {
    let is_routine = |symbol: &str| {
        let name = symbol.strip_prefix("cblas_").or(symbol.strip_suffix('_')).unwrap_or_default();
        let routine = name.trim_start_matches('i').strip_prefix(['s', 'd', 'c', 'z']);
        routine.is_some_and(|routine| ROUTINES.contains(&routine))
    };
    let is_unfound = |library: &&str| {
        [format!("find library {library}\n"), format!("system library '{}'", &library[2..])]
            .iter()
            .any(|words| complaint.contains(words))
    };
    undefined(complaint).any(is_routine) || LIBRARIES.iter().any(is_unfound)
}
