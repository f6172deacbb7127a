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
    // Without a space after the colon, YAML takes `password:VALUE` for the name of a field.
    let field =
        error.split_once("unknown field `").and_then(|(place, rest)| Some((place, rest.rsplit_once("`, expected ")?)));
    if let Some((place, (field, expected))) = field
        && let Some(end) = field.find([':', '=', ' '])
    {
        return format!("{place}unknown field `{}…`, expected {expected}", &field[..=end]);
    }
    error
}
