//! Matches words however they were typed, and finds the one that was probably meant.

/// Drops case and separators, so that `Max_Surge`, `maxSurge` and `max-surge` compare equal.
pub(super) fn squash(word: &str) -> String {
    word.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Also trims the invisible marks that come along with pasted text.
pub(super) fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'))
}

pub(super) fn find<'a>(typed: &str, words: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = squash(typed);
    words.into_iter().find(|word| squash(word) == typed)
}

/// The word most like `typed`; the first of them in a tie.
pub(super) fn nearest<'a>(typed: &str, words: impl IntoIterator<Item = &'a str>) -> &'a str {
    let typed = squash(typed);
    words
        .into_iter()
        .map(|word| (word, strsim::normalized_damerau_levenshtein(&typed, &squash(word))))
        .min_by(|(_, a), (_, b)| b.total_cmp(a))
        .map_or("", |(word, _)| word)
}

/// The items of a list that is separated by commas, spaces or both.
pub(super) fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(|c: char| c == ',' || c.is_whitespace()).filter(|item| !item.is_empty())
}
