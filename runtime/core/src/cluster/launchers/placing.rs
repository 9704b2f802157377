//! Tells whether the user's arguments for a launcher might choose nodes or numbers of ranks.
//!
//! They come last and win, so such a pool cannot be launched in parts. Every word is taken to
//! place ranks unless it is known not to.

use std::ffi::OsString;

use super::Launcher;

/// A launcher's options that place no ranks, grouped by how many values they take.
type Harmless = [&'static str; 3];

const SRUN: Harmless = [
    "-l --label -u --unbuffered -v --verbose -Q --quiet -k --no-kill --propagate",
    "--mpi --cpu-bind --mem-bind --gpu-freq --cpu-freq --export --network -J --job-name --comment \
     -t --time --task-prolog --task-epilog --container --container-image --container-mounts",
    "",
];
const FLUX: Harmless =
    ["", "-o --setopt --env --env-file --job-name -t --time-limit --urgency --rlimit", ""];
const MPIEXEC: Harmless = [
    "-v --verbose --tag-output --allow-run-as-root --oversubscribe --report-bindings",
    "-x --bind-to -bind-to --prefix -iface",
    "--mca -mca --prtemca --pmixmca -genv",
];

pub(in crate::cluster) fn might_place_ranks(launcher: Launcher, arguments: &[OsString]) -> bool {
    let harmless = match launcher {
        Launcher::Srun => SRUN,
        Launcher::Flux => FLUX,
        _ => MPIEXEC,
    };
    let mut words = arguments.iter().map(|word| word.to_string_lossy());
    while let Some(word) = words.next() {
        let name = word.split('=').next().unwrap_or_default();
        let is_listed = |names: &&str| names.split_whitespace().any(|listed| listed == name);
        let Some(values) = harmless.iter().position(is_listed) else { return true };
        words.by_ref().take(values.saturating_sub(word.contains('=').into())).for_each(drop);
    }
    false
}

#[test]
fn only_words_that_are_known_leave_the_pool_in_parts() {
    let places = |launcher, words: &str| {
        might_place_ranks(launcher, &words.split_whitespace().map(Into::into).collect::<Vec<_>>())
    };
    assert!(!places(Launcher::Srun, "--mpi=pmix -l --cpu-bind cores"));
    assert!(!places(Launcher::Mpiexec, "--mca btl tcp,self -x A=b"));
    assert!(!places(Launcher::Flux, "-o pmi=pmix"));
    for words in ["--mpi=pmix -N2", "-l --distribution=cyclic", "--mpi=pmix wrapper", "--new"] {
        assert!(places(Launcher::Srun, words), "{words}");
    }
}
