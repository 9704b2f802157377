//! Learns the values that `#[serde(default)]` gives, so that the host can fill them in.
//!
//! A parameter is built with one field left out, and what it then holds there is a candidate.
//! That is taken only if passing it builds the same parameter, whatever the other fields are.

#[cfg(test)]
mod tests;
mod written;

use std::marker::PhantomData;

use serde::{Deserialize, Serialize};
use wasmpi_abi::TypeRef;

use super::probe::{Halt, Probe, UNLIKE_SAMPLES};
use super::{Shape, Slot, Tracer};
use written::Written;

/// The largest default that is offered, since a signature is limited in size.
const MAX_BYTES: usize = 16 << 10;
/// The most passes for one field. Types around it may reject their first samples.
const TRIES: usize = 16;
/// The encoding of `None`, zero, empty and false.
const NOTHING: &[u8] = &[0];

/// What a pass does with the field at the end of its route.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Trial {
    Omit,
    Pass(&'static [u8]),
}

type Build = fn(Probe) -> Result<Written, Halt>;

impl Tracer {
    /// Learns the defaults of the fields that `T` reaches. `root` is what tracing `T` gave.
    pub(crate) fn find_defaults<T: Serialize + Deserialize<'static>>(&mut self, root: TypeRef) {
        self.search(root as usize, |probe| {
            Written::of(&probe.build(PhantomData::<T>)?).map_err(|_| Halt::Rejected)
        });
    }

    fn search(&mut self, root: usize, build: Build) {
        let mut routes = vec![(root, Vec::new())];
        while let Some((node, route)) = routes.pop() {
            if std::mem::replace(&mut self.nodes[node].is_searched, true) {
                continue;
            }
            for (slot, child) in self.nodes[node].slots.clone().into_iter().enumerate() {
                let Slot::Node(child) = child else { continue };
                let route = [&route[..], &[slot]].concat();
                if let Shape::Struct(_, names) = self.nodes[node].shape {
                    let field =
                        Field { tracer: self, root, route: &route, name: names[slot], build };
                    let default = field.default(self.nodes[child].shape == Shape::Option);
                    self.defaults.extend(default.map(|value| (node, slot, value)));
                }
                routes.push((child, route));
            }
        }
    }
}

struct Field<'a> {
    tracer: &'a Tracer,
    root: usize,
    route: &'a [usize],
    name: &'static str,
    build: Build,
}

impl Field<'_> {
    /// What the signature has to say of this field's default, if anything.
    fn default(&self, is_option: bool) -> Option<Option<Vec<u8>>> {
        let omitted: Vec<_> =
            UNLIKE_SAMPLES.iter().filter_map(|sample| self.omit(*sample)).collect();
        let seen = omitted.first()?.2.fields_named(self.name);
        let builds_the_same = |candidate: &[u8]| {
            let trial = Trial::Pass(candidate.to_vec().leak());
            omitted.iter().all(|(tracer, sample, expected)| {
                let built =
                    (self.build)(Probe::root(&mut self.copy(tracer, trial), self.route, *sample));
                built.is_ok_and(|built| built.sorted() == expected.clone().sorted())
            })
        };
        // A field that is not written would pass with any value.
        if (is_option || !seen.is_empty()) && builds_the_same(NOTHING) {
            return (!is_option).then(|| Some(NOTHING.into()));
        }
        let found = seen
            .into_iter()
            .find(|candidate| candidate.len() <= MAX_BYTES && builds_the_same(candidate));
        (is_option || found.is_some()).then_some(found)
    }

    /// A copy of the tracer for one trial. It needs one, since a pass that fails changes the
    /// samples, and a type may ask for other things by name than in order.
    fn copy(&self, tracer: &Tracer, trial: Trial) -> Tracer {
        Tracer {
            nodes: tracer.nodes.clone(),
            samples: tracer.samples.clone(),
            root: Some(self.root),
            trial: Some(trial),
            ..Tracer::default()
        }
    }

    fn omit(&self, sample: usize) -> Option<(Tracer, usize, Written)> {
        let mut tracer = self.copy(self.tracer, Trial::Omit);
        let mut passes =
            (0..TRIES).map(|_| (self.build)(Probe::root(&mut tracer, self.route, sample)));
        let built = passes.find(|built| !matches!(built, Err(Halt::Retry)))?.ok()?;
        Some((tracer, sample, built))
    }
}
