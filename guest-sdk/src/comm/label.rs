//! The name under which a value travels, which sender and receiver must share.

/// The type's name, with what is borrowed spelled as what is owned: `&[&str]` is `Vec<String>`.
pub(crate) fn of_value<T: ?Sized>() -> String {
    let name = std::any::type_name::<T>();
    let mut label = String::with_capacity(name.len() + 8);
    // Where each open bracket is in `label`, until a `;` shows that it is an array's.
    let mut brackets = Vec::new();
    let is_path = |c: char| c.is_alphanumeric() || matches!(c, '_' | ':');
    for piece in name.split_inclusive(|c| !is_path(c)) {
        let path = piece.trim_end_matches(|c| !is_path(c));
        label.push_str(match path {
            "mut" => continue,
            "str" | "alloc::string::String" => "String",
            "alloc::vec::Vec" => "Vec",
            path => path,
        });
        let mark = &piece[path.len()..];
        match mark {
            "&" => continue,
            "[" => brackets.push(Some(label.len())),
            ";" => brackets.last_mut().into_iter().for_each(|open| *open = None),
            "]" => {
                if let Some(open) = brackets.pop().flatten() {
                    label.replace_range(open..=open, "Vec<");
                    label.push('>');
                    continue;
                }
            }
            _ => {}
        }
        label.push_str(mark);
    }
    label
}

#[test]
fn borrowed_and_owned_forms_share_a_label() {
    assert_eq!(of_value::<[(&str, &mut [[u8; 2]])]>(), "Vec<(String, Vec<[u8; 2]>)>");
    assert_eq!(of_value::<Vec<(String, Vec<[u8; 2]>)>>(), "Vec<(String, Vec<[u8; 2]>)>");
}
