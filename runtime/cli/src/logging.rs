//! Where the command's log goes: notices always to stderr, and the rest as `RUST_LOG` asks.

use wasmpi_core::text::notice;

use crate::{signals, spelling, terminal};

pub(crate) fn start() {
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("off"));
    notice::listen(|notice| {
        // After a signal, workers that die of it too are no news.
        if signals::received().is_none() {
            terminal::note(format_args!("note: {}", spelling::text(notice)));
        }
    });
}
