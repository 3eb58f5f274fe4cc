//! Quotes words and paths for bash.

/// Quotes bytes as one word for bash. Control characters are spelt out, since schedulers refuse a script that
/// contains some of them.
pub fn quote(word: &[u8]) -> String {
    let text = str::from_utf8(word).ok().filter(|text| !text.contains(char::is_control));
    match text.and_then(|text| shlex::try_quote(text).ok()) {
        Some(quoted) if !quoted.contains(['"', '\\']) => quoted.into_owned(),
        Some(_) => format!("'{}'", text.unwrap_or_default().replace('\'', r"'\''")),
        None => format!("$'{}'", word.escape_ascii()),
    }
}

/// Quotes a path at a site as one word for bash. The path may start from `~`, or from a variable such as `$SCRATCH`.
pub fn quote_path(path: &str) -> String {
    let (first, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
    let is_name =
        |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let variable = first.strip_prefix('$').map(|name| name.trim_matches(['{', '}'])).filter(is_name);
    match variable.or((first == "~").then_some("HOME")) {
        Some(name) if rest.is_empty() => format!("\"${{{name}:?}}\""),
        Some(name) => format!("\"${{{name}:?}}\"{}", quote(rest.as_bytes())),
        None => quote(path.as_bytes()),
    }
}
