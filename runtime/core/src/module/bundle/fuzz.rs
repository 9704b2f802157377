//! The properties of the bundle format.

use std::path::{Component, Path};

use arbitrary::{Result, Unstructured};
use bytes::Bytes;

use super::{Bundle, Data, Manifest, TAIL_BYTES, add, tail_for};
use crate::task::Digest;
use crate::task::options::Options;
use crate::testing::{damage, some, text};

/// A bundle is read as it was written, any damage is found, and a forged one stays in its folder.
pub(crate) fn bundles(u: &mut Unstructured) -> Result<()> {
    let mut data = Data::new();
    let mut manifest = Manifest::default();
    let mut folder = String::new();
    for (name, contents) in
        some(u, 4, |u| Ok((text(u)?.repeat(*u.choose(&[1, 1, 40])?), text(u)?)))?
    {
        let path = format!("{folder}{name}");
        let is_folder = contents.len() % 2 == 0;
        if !data.contains_key(&path)
            && add(&mut data, &path, (!is_folder).then(|| contents.into())).is_ok()
            && is_folder
        {
            folder = path + "/";
        }
    }
    (manifest.defaults.seed, manifest.defaults.timeout) = u.arbitrary()?;
    manifest.requests.env.insert(text(u)?, text(u)?);
    let written = Bundle { manifest, wasm: text(u)?.into(), data };
    let file = Bytes::from(written.to_bytes().unwrap());
    let (read, digest) = Bundle::read(&file).unwrap();
    assert_eq!(
        (read.manifest, read.wasm, read.data),
        (written.manifest, written.wasm, written.data)
    );
    assert_eq!(digest, Digest::of(&[&file]));

    let damaged = Bytes::from(damage(&file, u)?);
    assert_eq!(Bundle::read(&damaged).is_ok(), damaged == file);

    let Ok((forged, _)) = Bundle::read(&forge(&file, u)?) else { return Ok(()) };
    let is_plain = |path: &String| {
        Path::new(path).components().all(|part| matches!(part, Component::Normal(_)))
    };
    assert!(forged.data.keys().all(is_plain), "{:?}", forged.data);
    let _ = forged.manifest.complete(&Options::default(), true);
    Ok(())
}

/// Damages one block, and mends the checksums that would show it.
fn forge(file: &[u8], u: &mut Unstructured) -> Result<Bytes> {
    let mut file = file[..file.len() - TAIL_BYTES].to_vec();
    let start = 512 * u.choose_index(file.len() / 512)?;
    let block = &mut file[start..][..512];
    let is_header = block[257..].starts_with(b"ustar");
    // A header's name, size or kind, or the start of what an entry holds.
    let field = u.choose(&[0..16, 0..100, 124..136, 156..157, 0..512])?.clone();
    let damaged = damage(&block[field.clone()], u)?;
    block[field].iter_mut().zip(damaged).for_each(|(byte, new)| *byte = new);
    if is_header {
        let mut header = tar::Header::from_byte_slice(block).clone();
        header.set_cksum();
        block.copy_from_slice(header.as_bytes());
    }
    file.extend(tail_for(Digest::of(&[&file])));
    Ok(file.into())
}

#[test]
fn bundles_on_seeded_inputs() {
    crate::testing::check_seeded(bundles, 1500);
}
