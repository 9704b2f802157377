//! Where the command's log goes: notices always to stderr, and the rest as `RUST_LOG` asks.

use log::{LevelFilter, Log, Metadata, Record};

use super::{signals, terminal};
use crate::text::notice;

struct Logger(env_logger::Logger);

pub(super) fn start() {
    let asked = env_logger::Logger::from_env(env_logger::Env::new().default_filter_or("off"));
    log::set_max_level(asked.filter().max(LevelFilter::Warn));
    log::set_boxed_logger(Box::new(Logger(asked))).expect("the command has no other logger");
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target() == notice::TARGET || self.0.enabled(metadata)
    }

    fn log(&self, record: &Record) {
        if record.target() != notice::TARGET {
            self.0.log(record);
        } else if signals::received().is_none() {
            // After a signal, workers that die of it too are no news.
            terminal::note(format_args!("note: {}", record.args()));
        }
    }

    fn flush(&self) {}
}
