//! Errors about text that may hold a password.

/// One of serde's errors, without the value that it quotes. The names of fields and of types stay.
pub fn unquoted(error: &dyn std::fmt::Display) -> String {
    let error = error.to_string();
    for lead in ["invalid type: ", "invalid value: "] {
        // The value may itself contain these words, and serde's own come last.
        let parts = error.split_once(lead).and_then(|(place, rest)| Some((place, rest.rsplit_once(", expected ")?)));
        if let Some((place, (found, expected))) = parts {
            let kind = found.split(['"', '`']).next().unwrap_or_default().trim_end();
            return format!("{place}{lead}{kind}, expected {expected}");
        }
    }
    if let Some((_, rest)) = error.strip_prefix("non-finite float `").and_then(|rest| rest.rsplit_once('`')) {
        let place = rest.find(" at line").map_or("", |at| &rest[at..]);
        return format!("a value reads as a number that is too large{place}: put it in quotes");
    }
    if let Some((place, rest)) = error.split_once("unknown field `")
        && let Some((field, expected)) = rest.rsplit_once("`, expected ")
    {
        return format!("{place}unknown field `{}`, expected {expected}", field_name(field));
    }
    error
}

/// Without a space after the colon, YAML takes all of `password:VALUE` for the name of a field.
pub(crate) fn field_name(key: &str) -> String {
    key.find([':', '=', ' ']).map_or_else(|| key.to_owned(), |end| format!("{}…", &key[..=end]))
}
