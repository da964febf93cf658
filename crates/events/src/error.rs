//! What is wrong with a request, in words for the user.

/// A message that names the thing, the cause and the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

/// "; did you mean X?" for the closest of `known`, or nothing if none is close.
pub(crate) fn did_you_mean<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let wrong: String = wrong.to_ascii_lowercase().chars().take(100).collect();
    let likeness = |name: &str| {
        let name = name.to_ascii_lowercase();
        let spelling = strsim::normalized_damerau_levenshtein(&wrong, &name);
        if wrong.len() > 3 && name.contains(&wrong) { 0.6 + 0.4 * spelling } else { spelling }
    };
    let close = known.into_iter().map(|name| (likeness(name), name)).filter(|(score, _)| *score >= 0.6);
    let best = close.reduce(|best, other| if other.0 > best.0 { other } else { best });
    best.map(|(_, name)| format!("; did you mean {name}?")).unwrap_or_default()
}
