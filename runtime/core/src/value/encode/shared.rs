//! Values that many calls take, and that are encoded once for each type.
//!
//! serde can pass only data, so a shared value writes its position in a table of this thread's.

use std::any::type_name;
use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use serde::ser::Error;
use serde::{Serialize, Serializer};
use serde_content::{Serializer as Copier, Value};
use wasmpi_abi::Type;

use super::{Draft, Dynamic, Encoder};
use crate::task::SharedBytes;
use crate::value::Schema;
use crate::value::mismatch::Mismatch;
use crate::value::number::NumberLayout;
use crate::value::schema::Shape;

/// The newtype name that wraps a position in [`OFFERED`].
pub(super) const SHARED_MARKER: &str = "$wasmpi::Shared";

thread_local! {
    /// The shared values that this thread's encoder may meet.
    static OFFERED: RefCell<Vec<Shared>> = const { RefCell::new(Vec::new()) };
    /// Those that have been met among arguments that are being copied.
    static FOUND: RefCell<Option<Vec<Shared>>> = const { RefCell::new(None) };
}

/// A value that stands among the arguments of any number of calls, and reaches each node once.
///
/// `Executor::share` makes one. Clones are cheap, and are the same value. Nodes drop it once its
/// last clone is gone and its last call has ended.
#[derive(Clone)]
pub struct Shared(Arc<Source>);

enum Source {
    /// A copy of a caller's value, and what it has been encoded to so far.
    Copied { value: Result<Value<'static>, String>, encodings: Mutex<Vec<Encoding>> },
    /// A value that was encoded at once, for the only parameter that it is given to.
    Encoded(Arc<SharedBytes>),
}

struct Encoding {
    purpose: Purpose,
    encoded: Arc<SharedBytes>,
}

/// All that an encoding depends on, besides the value.
#[derive(PartialEq)]
struct Purpose {
    shape: Shape,
    depth: usize,
    dynamic: bool,
    layout: NumberLayout,
}

/// Copies a value for calls to share. If it cannot be serialised, each of them fails.
pub fn share(value: &(impl Serialize + ?Sized)) -> Shared {
    let outer = FOUND.take();
    let value = Copier::new().serialize(value).map_err(|error| error.to_string());
    FOUND.set(outer);
    Shared(Arc::new(Source::Copied { value, encodings: Mutex::default() }))
}

impl Shared {
    pub(in crate::value) fn encoded(draft: Draft) -> Self {
        Self(Arc::new(Source::Encoded(numbered(draft))))
    }

    /// Writes the value that has this position in the table.
    pub(super) fn write(position: usize, to: Encoder) -> Result<(), Mismatch> {
        let shared = OFFERED.with_borrow(|offered| offered.get(position).cloned());
        let shared = shared.ok_or_else(|| Mismatch::new("it is a shared value"))?;
        let encoded = shared.encode_for(&to)?;
        to.out.add_shared(encoded)
    }

    fn encode_for(&self, to: &Encoder) -> Result<Arc<SharedBytes>, Mismatch> {
        let (value, mut encodings) = match &*self.0 {
            Source::Encoded(encoded) => return Ok(encoded.clone()),
            Source::Copied { value, encodings } => (value, encodings.lock()),
        };
        let Encoder { schema, ty, depth, dynamic, layout, .. } = *to;
        let purpose = Purpose { shape: schema.shape_of(ty), depth, dynamic, layout };
        if let Some(known) = encodings.iter().find(|known| known.purpose == purpose) {
            return Ok(known.encoded.clone());
        }
        let mut draft = Draft::default();
        let encoder = Encoder { depth, dynamic, layout, ..Encoder::new(schema, ty, &mut draft) };
        value.as_ref().map_err(Mismatch::new)?.serialize(encoder)?;
        // Types that differ only in their names give the same bytes, which need not travel twice.
        let same = encodings.iter().find(|known| known.encoded.bytes == draft.bytes);
        let encoded = same.map_or_else(|| numbered(draft), |known| known.encoded.clone());
        encodings.push(Encoding { purpose, encoded: encoded.clone() });
        Ok(encoded)
    }
}

fn numbered(mut draft: Draft) -> Arc<SharedBytes> {
    static NEXT_ID: AtomicU64 = AtomicU64::new(0);
    draft.bytes.shrink_to_fit();
    let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
    Arc::new(SharedBytes { id, bytes: draft.bytes.into() })
}

/// To any serializer but wasmpi's own, it is the plain value.
impl Serialize for Shared {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let add_to = |table: &mut Vec<Self>| {
            table.push(self.clone());
            table.len() as u64 - 1
        };
        // By name, since `TypeId` is not for types that borrow.
        if type_name::<S>() == type_name::<Encoder>() {
            let position = OFFERED.with_borrow_mut(add_to);
            let written = serializer.serialize_newtype_struct(SHARED_MARKER, &position);
            OFFERED.with_borrow_mut(Vec::pop);
            return written;
        }
        if type_name::<S>() == type_name::<Copier>()
            && let Some(position) = FOUND.with_borrow_mut(|found| found.as_mut().map(add_to))
        {
            return serializer.serialize_newtype_struct(SHARED_MARKER, &position);
        }
        match &*self.0 {
            Source::Copied { value, .. } => {
                value.as_ref().map_err(S::Error::custom)?.serialize(serializer)
            }
            Source::Encoded(_) => Err(S::Error::custom("it is encoded for one parameter")),
        }
    }
}

impl fmt::Debug for Shared {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Shared").finish_non_exhaustive()
    }
}

/// The encodings of a shared value whose serde form depends on the type that is wanted of it.
#[derive(Default)]
pub struct SharedByType(Mutex<Vec<(Shape, Shared)>>);

impl SharedByType {
    /// The value as this type, for which `value` is encoded the first time. It gives `None` if
    /// `value` is better written in its place: it is a number, it holds shared values, or it is
    /// wrong, which the encoder then explains.
    pub fn get(&self, schema: &Schema, ty: &Type, value: &impl Serialize) -> Option<Shared> {
        if matches!(ty, Type::Number(_)) {
            return None;
        }
        let shape = schema.shape_of(ty);
        if let Some((_, known)) = self.0.lock().iter().find(|(known, _)| *known == shape) {
            return Some(known.clone());
        }
        // Without the lock, since the caller's code runs here.
        let mut draft = Draft::default();
        Dynamic(value).serialize(Encoder::new(schema, ty, &mut draft)).ok()?;
        let shared = draft.is_whole_from(0).then(|| Shared::encoded(draft))?;
        self.0.lock().push((shape, shared.clone()));
        Some(shared)
    }
}

/// A copy of a call's arguments, to be encoded later. Shared values among them are not copied.
pub(crate) struct CopiedArguments {
    value: Value<'static>,
    shared: Vec<Shared>,
    /// About how large they are, if none is shared.
    pub(crate) size: Option<usize>,
}

impl CopiedArguments {
    pub(crate) fn of(arguments: &impl Serialize) -> Result<Self, serde_content::Error> {
        let outer = FOUND.replace(Some(Vec::new()));
        let value = Copier::new().serialize(arguments);
        let shared = FOUND.replace(outer).unwrap_or_default();
        let value = value?;
        let size = postcard::experimental::serialized_size(&value).ok();
        Ok(Self { value, size: size.filter(|_| shared.is_empty()), shared })
    }
}

/// Copied arguments can be serialised only by wasmpi's own encoder, which knows their shared values.
impl Serialize for CopiedArguments {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let outer = OFFERED.replace(self.shared.clone());
        let written = self.value.serialize(serializer);
        OFFERED.set(outer);
        written
    }
}
