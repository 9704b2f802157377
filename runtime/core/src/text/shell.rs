//! Commands for a person to paste into a POSIX shell.

/// Joins words into a command line, quoted so that a shell reads each as it is.
pub fn shell_words(words: &[String]) -> String {
    words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ")
}

fn quote(word: &str) -> String {
    // shlex also quotes `=`, which is special only in a command's first word.
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "=-_./:+".contains(c);
    if word.chars().all(is_plain) && !word.is_empty() && !word.starts_with('=') {
        return word.to_owned();
    }
    // A terminal would obey these, and not show them.
    let is_control = |c: char| c.is_control() && c != '\n';
    let quote_piece = |piece: &str| {
        let (text, control) = piece.split_at(piece.trim_end_matches(is_control).len());
        let octal: String = control.bytes().map(|byte| format!("\\{byte:03o}")).collect();
        let control = if octal.is_empty() { octal } else { format!("\"$(printf '{octal}')\"") };
        format!("{}{control}", shlex::try_quote(text).unwrap_or_default())
    };
    if word.is_empty() {
        "''".into()
    } else {
        word.split_inclusive(is_control).map(quote_piece).collect()
    }
}
