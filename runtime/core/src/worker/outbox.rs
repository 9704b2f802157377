//! A rank's real outbox: its link to the driver, and the parcels that it keeps for its node.

use std::io;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::checkpoint_line::CheckpointLine;
use super::link::{Link, Wait};
use super::modules::{HeldCode, Source};
use super::parcels::Contents;
use super::state::RankOutbox;
use crate::module::bundle::{Bundle, Unpacked};
use crate::os::allocator;
use crate::os::memory_file::MemoryFile;
use crate::sandbox::{CodeKind, NodeCode};
use crate::task::{TaskId, checkpoint};
use crate::text::units::MIB;
use crate::wire::protocol::{Parcel, Place, ToDriver, Whereabouts};

const VALUE_LABEL: &str = "value";
/// The size below which a copy in memory takes about as long as starting a thread for it.
const QUICKLY_COPIED_BYTES: usize = MIB;

enum Kept {
    Code(NodeCode),
    Data(Unpacked),
    Value(MemoryFile),
}

impl Kept {
    fn new(parcel: Parcel, bytes: &Bytes, code_kind: CodeKind) -> Result<Self, String> {
        let in_memory = match parcel {
            Parcel::Data(_) => return Unpacked::new(&Bundle::read(bytes)?.0.data).map(Self::Data),
            Parcel::Code(_) => NodeCode::new(bytes, code_kind).map(Self::Code),
            Parcel::Value(_) => MemoryFile::new(VALUE_LABEL).and_then(|file| {
                file.write(&[bytes]).and_then(|()| file.seal()).map(|()| Self::Value(file))
            }),
        };
        in_memory.map_err(|error| error.to_string())
    }

    fn place(&self) -> Place {
        match self {
            Self::Code(code) => Place::Code(code.addresses()),
            Self::Data(unpacked) => Place::Data(unpacked.path().into()),
            Self::Value(file) => Place::Value(file.address()),
        }
    }
}

pub(super) struct RankIo {
    link: Arc<Link>,
    checkpoint_line: Arc<CheckpointLine>,
    code_kind: CodeKind,
    kept: FxHashMap<Parcel, Arc<OnceLock<Kept>>>,
}

impl RankIo {
    pub(super) fn new(
        link: Arc<Link>,
        checkpoint_line: Arc<CheckpointLine>,
        code_kind: CodeKind,
    ) -> Self {
        Self { link, checkpoint_line, code_kind, kept: FxHashMap::default() }
    }
}

// Slow work is done on threads of its own, so that heartbeats and cancellations go on.
impl RankOutbox for RankIo {
    fn send(&mut self, message: ToDriver) {
        self.link.send(&message, &Bytes::new());
    }

    fn has_sent_all(&self) -> bool {
        self.link.has_sent_all()
    }

    fn keep(&mut self, parcel: Parcel, bytes: Bytes) {
        let is_quick = !matches!(parcel, Parcel::Data(_)) && bytes.len() < QUICKLY_COPIED_BYTES;
        let slot = self.kept.entry(parcel).or_default().clone();
        let code_kind = self.code_kind;
        let keep = move || {
            let kept = Kept::new(parcel, &bytes, code_kind);
            drop(bytes);
            ToDriver::Kept(parcel, kept.map(|kept| slot.get_or_init(|| kept).place()))
        };
        if is_quick {
            return self.send(keep());
        }
        let link = self.link.clone();
        let keeping = std::thread::Builder::new().name("wasmpi-keeper".into()).spawn(move || {
            let kept = keep();
            allocator::give_back();
            link.send(&kept, &Bytes::new());
            link.flush(Wait::Yes);
        });
        if let Err(error) = keeping {
            self.send(ToDriver::Kept(parcel, Err(format!("cannot start a thread: {error}"))));
        }
    }

    fn open(&mut self, parcel: Parcel, whereabouts: Whereabouts) -> Option<Contents> {
        let opened = match whereabouts {
            Ok(Place::Data(folder)) => Ok(Contents::Data(Ok(folder))),
            Err(why) if matches!(parcel, Parcel::Data(_)) => Ok(Contents::Data(Err(why))),
            Ok(Place::Code(addresses)) => NodeCode::open(&addresses, self.code_kind)
                .map(|code| Contents::Code(HeldCode::new(Source::OnNode(code)))),
            Ok(Place::Value(address)) => MemoryFile::open(&address, VALUE_LABEL)
                .and_then(|file| Ok(Contents::of_bytes(parcel, file.map()?))),
            Err(why) => Err(io::Error::other(why)),
        };
        opened.inspect_err(|error| log::debug!("cannot share {parcel} on this node: {error}")).ok()
    }

    fn pass_to_guest(&mut self, id: TaskId, reply: checkpoint::Reply, state: Bytes) {
        self.checkpoint_line.pass(id, reply, state);
    }

    fn discard(&mut self, parcel: Parcel) {
        if let Some(kept) = self.kept.remove(&parcel) {
            let _ = std::thread::Builder::new().spawn(move || drop(kept));
        }
    }
}
