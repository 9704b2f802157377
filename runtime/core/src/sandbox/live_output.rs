//! A copy of a running guest's output, from which another thread takes lines to show them.

use parking_lot::Mutex;

use crate::task::console::OutputKind;
use crate::task::{Output, limits};
use crate::text::excerpt::Excerpt;

/// The copy of output for one rank's tasks in turn. A guest never waits for it: past a bound the
/// middle is left out.
#[derive(Default)]
pub(crate) struct LiveOutput(Mutex<Option<Streams>>);

struct Streams {
    excerpts: [Excerpt; 2],
    was_taken_from: bool,
}

impl LiveOutput {
    pub(super) fn push(&self, stream: OutputKind, bytes: &[u8]) {
        let new = || Streams {
            excerpts: [(); 2].map(|()| Excerpt::new(limits::OUTPUT_BYTES)),
            was_taken_from: false,
        };
        self.0.lock().get_or_insert_with(new).excerpts[stream as usize].push(bytes);
    }

    /// The whole lines since the last time, if there are any.
    pub(crate) fn take_lines(&self) -> Option<Output> {
        let mut streams = self.0.lock();
        let streams = streams.as_mut()?;
        streams.was_taken_from = true;
        let [stdout, stderr] = streams.excerpts.each_mut().map(Excerpt::take_lines);
        Some(Output { stdout, stderr }).filter(|lines| !lines.is_empty())
    }

    /// Ends a task. It gives the output that has not been taken, or `None` if none was ever taken.
    pub(crate) fn finish(&self) -> Option<Output> {
        let streams = self.0.lock().take().filter(|streams| streams.was_taken_from)?;
        let [stdout, stderr] = streams.excerpts.each_ref().map(Excerpt::text);
        Some(Output { stdout, stderr })
    }
}
