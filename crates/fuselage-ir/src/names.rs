//! Suggestions for mistyped names.

/// Names longer than this get no suggestion, since the distance takes quadratic time.
const MAX_NAME_BYTES: usize = 64;

/// The candidate that `name` is most likely a misspelling of, if any is close. Letter case counts least.
///
/// ```
/// assert_eq!(fuselage_ir::nearest("rowsum", ["colSums", "rowSums"]), Some("rowSums"));
/// assert_eq!(fuselage_ir::nearest("solve", ["colSums", "rowSums"]), None);
/// ```
pub fn nearest<'a, S: AsRef<str> + ?Sized + 'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a S>,
) -> Option<&'a str> {
    if name.len() > MAX_NAME_BYTES {
        return None;
    }
    let lowercase = name.to_lowercase();
    let tolerance = name.chars().count().div_ceil(3);
    candidates
        .into_iter()
        .map(AsRef::as_ref)
        .filter(|candidate| candidate.len() <= 2 * MAX_NAME_BYTES)
        .map(|candidate| (strsim::osa_distance(&lowercase, &candidate.to_lowercase()), candidate))
        .filter(|&(distance, _)| distance <= tolerance)
        .min_by_key(|&(distance, candidate)| (distance, strsim::osa_distance(name, candidate)))
        .map(|(_, candidate)| candidate)
}

/// The end of a message about an unknown name: a suggestion, or nothing.
pub(crate) fn suggestion<'a, S: AsRef<str> + ?Sized + 'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a S>,
) -> String {
    nearest(name, candidates).map(|near| format!("; did you mean `{near}`?")).unwrap_or_default()
}
