//! A word with `{NAME}` in it, which each row fills in.

use std::path::{Component, Path, PathBuf};

pub(crate) struct Template(Vec<Piece>);

enum Piece {
    Text(String),
    Name(String),
}

impl Template {
    pub(crate) fn parse(word: &str) -> Result<Self, String> {
        let mut pieces = Vec::new();
        let mut text = String::new();
        let mut rest = word;
        while let Some(at) = rest.find(['{', '}']) {
            text.push_str(&rest[..at]);
            let (brace, after) = rest[at..].split_at(1);
            if let Some(after) = after.strip_prefix(brace) {
                text.push_str(brace);
                rest = after;
                continue;
            }
            let name = after
                .split_once('}')
                .filter(|(name, _)| brace == "{" && !name.trim().is_empty() && !name.contains('{'));
            let Some((name, after)) = name else {
                return Err(format!(
                    "`{word:.80}` has a {brace} without a name: write {{NAME}} for a column, or \
                     {brace}{brace} for the brace itself"
                ));
            };
            pieces.extend([Piece::Text(std::mem::take(&mut text)), Piece::Name(name.into())]);
            rest = after;
        }
        pieces.push(Piece::Text(text + rest));
        Ok(Self(pieces))
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Name(name) => Some(name.as_str()),
            Piece::Text(_) => None,
        })
    }

    pub(crate) fn fill(&self, value_of: &impl Fn(&str) -> String) -> String {
        let filled = self.0.iter().map(|piece| match piece {
            Piece::Text(text) => text.clone(),
            Piece::Name(name) => value_of(name),
        });
        filled.collect()
    }

    /// Fills in a path, and refuses one that leaves the folder which is named before the first name.
    pub(crate) fn fill_path(&self, value_of: &impl Fn(&str) -> String) -> Result<PathBuf, String> {
        let path = self.fill(value_of);
        let start = match &self.0[0] {
            Piece::Text(start) => start.rfind('/').map_or(0, |slash| slash + 1),
            Piece::Name(_) => 0,
        };
        let (folder, inside) = path.split_at(start);
        if matches!(inside.rsplit('/').next(), Some("" | ".")) {
            return Err(format!("`{path:.200}` names no file"));
        }
        let folder = Path::new(".").join(folder);
        let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        let whole = folder.join(inside);
        // What does not exist yet will be made as a plain folder, but what does may be a link.
        let real = whole.ancestors().skip(1).find_map(|folder| folder.canonicalize().ok());
        let is_led_out = matches!((real, folder.canonicalize()), (Some(real), Ok(folder)) if !real.starts_with(&folder));
        if !Path::new(inside).components().all(is_plain) || is_led_out {
            let folder = if start == 0 { "the current folder" } else { &path[..start] };
            return Err(format!("`{path:.200}` is not inside {folder}"));
        }
        Ok(path.into())
    }
}
