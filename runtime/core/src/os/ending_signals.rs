//! The signals by which a terminal or a scheduler ends a job, or warns that it is about to.

use std::ffi::c_int;
use std::time::Duration;

/// The signals that come ahead of the end, so that there is time for checkpoints.
pub const WARNINGS: [c_int; 2] = [libc::SIGUSR1, libc::SIGUSR2];
/// The longest that checkpoints are waited for after a warning.
pub const WARNING_GRACE: Duration = Duration::from_secs(20);

/// The signals, each with its name as the shell's `trap` takes it.
pub const ENDING_SIGNALS: [(c_int, &str); 7] = [
    (libc::SIGINT, "INT"),
    (libc::SIGTERM, "TERM"),
    (libc::SIGHUP, "HUP"),
    // `sbatch --signal`, LSF and Grid Engine.
    (libc::SIGUSR1, "USR1"),
    (libc::SIGUSR2, "USR2"),
    // Flux's time limit.
    (libc::SIGALRM, "ALRM"),
    (libc::SIGXCPU, "XCPU"),
];
