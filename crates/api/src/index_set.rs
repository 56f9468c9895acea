use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0:?} is not an index or a rising range of them, such as 7 or 0-99")]
pub struct BadRange(String);

/// Task indexes, written as ranges: `0-99,104,110-119`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct IndexSet {
    /// First and last indexes, in order, with a gap between each range and the next.
    ranges: Vec<(u32, u32)>,
}

impl IndexSet {
    pub fn contains(&self, index: u32) -> bool {
        let at = self.ranges.partition_point(|&(_, last)| last < index);
        self.ranges.get(at).is_some_and(|&(first, _)| first <= index)
    }

    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty()
    }

    /// The indexes in rising order. A status may name any range, so stop at the stage's size.
    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.ranges.iter().flat_map(|&(first, last)| first..=last)
    }

    fn merged(mut ranges: Vec<(u32, u32)>) -> Self {
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let joins = next.0 <= kept.1.saturating_add(1);
            if joins {
                kept.1 = kept.1.max(next.1);
            }
            joins
        });
        ranges.shrink_to_fit();
        Self { ranges }
    }
}

impl FromIterator<u32> for IndexSet {
    fn from_iter<I: IntoIterator<Item = u32>>(indexes: I) -> Self {
        Self::merged(indexes.into_iter().map(|index| (index, index)).collect())
    }
}

impl FromStr for IndexSet {
    type Err = BadRange;

    fn from_str(text: &str) -> Result<Self, BadRange> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let ends = first.parse().ok().zip(last.parse().ok());
            ends.filter(|(first, last)| first <= last).ok_or_else(|| BadRange(part.to_owned()))
        };
        text.split_terminator(',').map(range).collect::<Result<_, _>>().map(Self::merged)
    }
}

impl fmt::Display for IndexSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, (first, last)) in self.ranges.iter().enumerate() {
            write!(f, "{}{first}", if at == 0 { "" } else { "," })?;
            if first != last {
                write!(f, "-{last}")?;
            }
        }
        Ok(())
    }
}

impl TryFrom<String> for IndexSet {
    type Error = BadRange;

    fn try_from(text: String) -> Result<Self, BadRange> {
        text.parse()
    }
}

impl From<IndexSet> for String {
    fn from(set: IndexSet) -> Self {
        set.to_string()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    #[test]
    fn ranges_are_sorted_and_joined() {
        let set: IndexSet = "9,0-3,2-5,6,4294967295,10-4294967295".parse().unwrap();
        assert_eq!(set.to_string(), "0-6,9-4294967295");
        for bad in ["3-1", "1,,2", "-1", "1-2-3", "a", "4294967296"] {
            assert!(bad.parse::<IndexSet>().is_err(), "{bad}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_set_survives_being_written_and_read(indexes in prop::collection::vec(0..60u32, 0..80)) {
            let set: IndexSet = indexes.iter().copied().collect::<IndexSet>().to_string().parse().unwrap();
            let expected = BTreeSet::from_iter(indexes);
            prop_assert!(set.iter().eq(expected.iter().copied()));
            prop_assert!((0..=60).all(|index| set.contains(index) == expected.contains(&index)));
        }

        #[test]
        fn any_text_is_refused_or_reads_back_the_same(text in "([0-9]{1,10}[-,,é]){0,4}[0-9]{0,10}") {
            if let Ok(set) = text.parse::<IndexSet>() {
                prop_assert_eq!(set.to_string().parse(), Ok(set));
            }
        }
    }
}
