//! A call's encoded arguments, of which large parts may be shared with other calls.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;

/// A shared value, encoded for one type. It travels to a node once, by its id.
#[derive(Debug)]
pub(crate) struct SharedBytes {
    pub(crate) id: u64,
    pub(crate) bytes: Bytes,
}

/// A shared value's place among a call's own bytes, where one byte stands in for it.
#[derive(Clone, Debug)]
pub(crate) struct Splice {
    pub(crate) at: usize,
    pub(crate) value: Arc<SharedBytes>,
}

/// The bytes that a guest reads as its arguments. Cloning them is cheap.
#[derive(Clone, Debug, Default)]
pub struct Arguments {
    pub(crate) own: Bytes,
    /// The shared values, in order. Most calls have none, and then nothing is allocated.
    splices: Option<Arc<[Splice]>>,
}

impl Arguments {
    pub(crate) fn new(own: Bytes, splices: Vec<Splice>) -> Self {
        Self { own, splices: (!splices.is_empty()).then(|| splices.into()) }
    }

    pub(crate) fn splices(&self) -> &[Splice] {
        self.splices.as_deref().unwrap_or_default()
    }

    /// The bytes in order, as the pieces in which they are held.
    pub(crate) fn parts(&self) -> impl Iterator<Item = &[u8]> {
        let splices = self.splices();
        let starts = std::iter::once(0).chain(splices.iter().map(|splice| splice.at + 1));
        let up_to_last = (starts.zip(splices))
            .flat_map(|(start, Splice { at, value })| [&self.own[start..*at], &value.bytes[..]]);
        up_to_last.chain([&self.own[splices.last().map_or(0, |last| last.at + 1)..]])
    }

    pub(crate) fn size(&self) -> usize {
        self.parts().map(<[u8]>::len).sum()
    }

    /// The bytes in one piece, which is a copy if some are shared.
    pub fn joined(&self) -> Cow<'_, [u8]> {
        match self.splices {
            None => Cow::Borrowed(&self.own),
            Some(_) => Cow::Owned(self.parts().collect::<Vec<_>>().concat()),
        }
    }

    /// The memory that the call adds to what other calls hold already.
    pub fn added_bytes(&self) -> usize {
        // One reference is this call's, and one is the shared value's own.
        let is_first_use = |splice: &&Splice| Arc::strong_count(&splice.value) <= 2;
        let first_used = self.splices().iter().filter(is_first_use);
        self.own.len() + first_used.map(|splice| splice.value.bytes.len()).sum::<usize>()
    }
}

impl From<Vec<u8>> for Arguments {
    fn from(own: Vec<u8>) -> Self {
        Self { own: own.into(), splices: None }
    }
}
