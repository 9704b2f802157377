//! How a bundle's manifest and a caller's options meet.

use std::path::Path;

use super::manifest::{Defaults, DirRequest, Manifest, Requests};
use crate::task::options::{DATA_FOLDER, Options, SandboxOptions};
use crate::text::shell::shell_words;
use crate::text::units;

impl Manifest {
    /// Fills in the defaults, and refuses a bundle that asks for what was not given.
    pub(crate) fn complete(&self, given: &Options, has_data: bool) -> Result<Options, String> {
        let missing = self.requests.flags_to_grant(given);
        if !missing.is_empty() {
            return Err(format!(
                "the bundle asks for what only its caller can give. If you trust it, add {}",
                shell_words(&missing)
            ));
        }
        refuse_clash_with_data(given.sandbox.grants.dirs.iter().map(|dir| &dir.guest), has_data)?;
        let (Defaults { ranks, timeout, retries, seed }, mut options) =
            (&self.defaults, given.clone());
        (options.ranks, options.retries) = (given.ranks.or(*ranks), given.retries.or(*retries));
        let sandbox = options.sandbox_mut();
        (sandbox.timeout, sandbox.seed) = (sandbox.timeout.or(*timeout), sandbox.seed.or(*seed));
        options.check().map(|()| options)
    }

    /// Records what was given, over what it held.
    pub(crate) fn record(&mut self, given: &Options, has_data: bool) -> Result<(), String> {
        let Self { defaults, requests } = self;
        let SandboxOptions { timeout, memory, seed, grants, .. } = &*given.sandbox;
        *defaults = Defaults {
            ranks: given.ranks.or(defaults.ranks),
            timeout: timeout.or(defaults.timeout),
            retries: given.retries.or(defaults.retries),
            seed: seed.or(defaults.seed),
        };
        requests.gpus = given.gpus;
        requests.gpu_affinity =
            given.affinity.map(|affinity| affinity.to_string()).or(requests.gpu_affinity.take());
        requests.gpu_kernels |= grants.gpu_kernels;
        requests.memory = memory.or(requests.memory);
        requests.env.extend(grants.env.clone());
        requests.dirs.extend(grants.dirs.iter().map(|dir| {
            (dir.guest.clone(), if dir.writable { DirRequest::Write } else { DirRequest::Read })
        }));
        refuse_clash_with_data(requests.dirs.keys(), has_data)
    }
}

impl Requests {
    /// A request is met by any value that the caller has chosen, as long as it grants enough.
    pub(crate) fn flags_to_grant(&self, given: &Options) -> Vec<String> {
        let (grants, mut flags) = (&given.sandbox.grants, Vec::new());
        if given.gpus < self.gpus {
            flags.extend(["--gpus".into(), self.gpus.to_string()]);
        }
        if let (None, Some(affinity)) = (given.affinity, &self.gpu_affinity) {
            flags.extend(["--gpu-affinity".into(), affinity.clone()]);
        }
        if self.gpu_kernels && !grants.gpu_kernels {
            flags.push("--allow-gpu-kernels".into());
        }
        if let (None, Some(bytes)) = (given.sandbox.memory, self.memory) {
            flags.extend(["--memory".into(), units::exact_size(bytes)]);
        }
        for (name, value) in self.env.iter().filter(|(name, _)| !grants.env.contains_key(*name)) {
            flags.extend(["--env".into(), format!("{name}={value}")]);
        }
        for (guest, request) in &self.dirs {
            let writes = *request == DirRequest::Write;
            if !grants.dirs.iter().any(|dir| dir.is_named(guest) && (dir.writable || !writes)) {
                let mode = if writes { ":rw" } else { "" };
                flags.extend(["--dir".into(), format!("FOLDER::{guest}{mode}")]);
            }
        }
        flags
    }
}

fn refuse_clash_with_data<'a>(
    mut granted: impl Iterator<Item = &'a String>,
    has_data: bool,
) -> Result<(), String> {
    match granted.find(|name| has_data && Path::new("/").join(name).starts_with(DATA_FOLDER)) {
        Some(name) => Err(format!(
            "the bundle's own data is at {DATA_FOLDER}: grant a folder under another name than {name}"
        )),
        None => Ok(()),
    }
}
