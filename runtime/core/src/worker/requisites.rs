//! What one call needs on its rank, besides its own bytes.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use super::modules::Compiled;
use super::parcels::{Contents, Parcels, Slot};
use crate::sandbox::Sandbox;
use crate::task::{Arguments, Fault, Lack, Splice};
use crate::wire::protocol::{Load, Parcel, Run};

pub(super) struct HeldModule {
    load: Load,
    code: Slot,
}

impl HeldModule {
    pub(super) fn new(load: Load, parcels: &mut Parcels) -> Arc<Self> {
        Arc::new(Self { code: parcels.slot_for(Parcel::Code(load.module)), load })
    }
}

/// A call's parcels. Only a cancelled call begins before all have come, so asking for one that
/// has not fails as cancelled.
pub(crate) struct Requisites {
    module: Arc<HeldModule>,
    data: Option<Slot>,
    /// Its shared values, each with its position among the call's own bytes.
    values: Vec<(usize, Slot)>,
}

impl Requisites {
    pub(super) fn of(run: &Run, module: Arc<HeldModule>, parcels: &mut Parcels) -> Self {
        let data = module.load.has_data.then(|| parcels.slot_for(Parcel::Data(run.module)));
        let value = |&(at, id)| (at, parcels.slot_for(Parcel::Value(id)));
        Self { module, data, values: run.splices.iter().map(value).collect() }
    }

    pub(super) fn have_come(&self) -> bool {
        // The last value comes last, so a call that waits is found out at once.
        let values = self.values.iter().rev().map(|(_, slot)| slot);
        values.chain(&self.data).chain([&self.module.code]).all(|slot| slot.get().is_some())
    }

    pub(crate) fn arguments(&self, own: Bytes) -> Result<Arguments, Fault> {
        let splice = |(at, slot): &(usize, Slot)| match slot.get() {
            Some(Contents::Value(value)) => Ok(Splice { at: *at, value: value.clone() }),
            _ => Err(Fault::Cancelled),
        };
        Ok(Arguments::new(own, self.values.iter().map(splice).collect::<Result<_, _>>()?))
    }

    /// The folder of its bundle's data, if there is any.
    pub(super) fn data(&self) -> Result<Option<&Path>, Fault> {
        match self.data.as_ref().map(|slot| slot.get()) {
            None => Ok(None),
            Some(Some(Contents::Data(Ok(folder)))) => Ok(Some(Path::new(folder))),
            Some(Some(Contents::Data(Err(why)))) => Err(Fault::Unfit(Lack::Data, why.into())),
            Some(_) => Err(Fault::Cancelled),
        }
    }

    pub(super) fn compiled(&self, sandbox: &Sandbox) -> Result<&Compiled, Fault> {
        match self.module.code.get() {
            Some(Contents::Code(code)) => code.compiled(sandbox, &self.module.load),
            _ => Err(Fault::Cancelled),
        }
    }
}
