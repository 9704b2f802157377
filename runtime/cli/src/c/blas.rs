//! When a link is given our BLAS. That is only after it has failed, so a program that brings its own
//! is linked as ever.

/// The libraries that stand for BLAS in a native build.
const LIBRARIES: [&str; 3] = ["-lblas", "-lcblas", "-lopenblas"];
/// Its routines, without the letter of their type.
const ROUTINES: [&str; 10] =
    ["amax", "asum", "axpy", "copy", "dot", "gemm", "gemv", "nrm2", "scal", "swap"];

pub(super) const ADVICE: &str = "note: BLAS here is gemm, gemv and the real routines on vectors. By their Fortran names they take no lengths of strings, and subroutines return void. Compile any other routine with the program";

/// What a link has turned out to need of BLAS.
#[derive(Clone, Default, PartialEq)]
pub(super) struct BlasUse {
    pub(super) is_linked: bool,
    /// The flags of the libraries that are not there, and that ours stands for.
    pub(super) replaced: Vec<&'static str>,
}

impl BlasUse {
    /// Takes note of a linker's complaint, and gives true if another attempt may do better.
    pub(super) fn learn_from(&mut self, complaint: &str) -> bool {
        let before = self.clone();
        let is_unfound = |library: &&str| {
            let of_clang_and_zig = [
                format!("find library {library}\n"),
                format!("system library '{}'", &library[2..]),
            ];
            of_clang_and_zig.iter().any(|words| complaint.contains(words))
                && !before.replaced.contains(library)
        };
        self.replaced.extend(LIBRARIES.into_iter().filter(is_unfound));
        let is_ours = |routine: &str| ROUTINES.contains(&routine);
        self.is_linked |= !self.replaced.is_empty() || missing_routines(complaint).any(is_ours);
        *self != before
    }
}

/// The undefined symbols that are spelled as BLAS or LAPACK spells them, without the letter of their type.
pub(super) fn missing_routines(complaint: &str) -> impl Iterator<Item = &str> {
    complaint.lines().filter_map(|line| {
        let (_, symbol) = line.split_once("undefined symbol: ")?;
        let name = symbol.strip_prefix("cblas_").or(symbol.strip_suffix('_'))?;
        name.trim_start_matches('i').strip_prefix(['s', 'd', 'c', 'z'])
    })
}
