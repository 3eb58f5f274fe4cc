//! How a writer's messages name its readers.

/// Returns `the reader "view"`, or `the readers "view" and "archive"`, for use in a sentence.
pub fn name_readers<'a>(jobs: impl IntoIterator<Item = &'a String>) -> String {
    let quoted = Vec::from_iter(jobs.into_iter().map(|job| format!("{job:?}")));
    match &quoted[..] {
        [] => "a reader".to_owned(),
        [only] => format!("the reader {only}"),
        [others @ .., last] => format!("the readers {} and {last}", others.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_readers_fits_into_a_sentence() {
        let jobs = ["a", "b", "c"].map(String::from);
        assert_eq!(name_readers(&jobs[..0]), "a reader");
        assert_eq!(name_readers(&jobs[..1]), r#"the reader "a""#);
        assert_eq!(name_readers(&jobs), r#"the readers "a", "b" and "c""#);
    }
}
