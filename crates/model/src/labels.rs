use crate::{Name, Node};

/// Key and value pairs, sorted by key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(Vec<(Name, Name)>);

impl Labels {
    pub fn get(&self, key: &str) -> Option<&Name> {
        self.0.binary_search_by(|(name, _)| (**name).cmp(key)).ok().map(|at| &self.0[at].1)
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Name, Name)> {
        self.0.iter()
    }
}

impl<K: Into<Name>, V: Into<Name>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut pairs: Vec<(Name, Name)> = pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        pairs.sort();
        Self(pairs)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    In(Vec<Name>),
    NotIn(Vec<Name>),
    Exists,
    DoesNotExist,
    Gt(i64),
    Lt(i64),
}

impl Operator {
    pub fn accepts(&self, value: Option<&Name>) -> bool {
        let number = || value.and_then(|text| text.parse::<i64>().ok());
        match self {
            Self::In(values) => value.is_some_and(|value| values.contains(value)),
            Self::NotIn(values) => !value.is_some_and(|value| values.contains(value)),
            Self::Exists => value.is_some(),
            Self::DoesNotExist => value.is_none(),
            Self::Gt(bound) => number().is_some_and(|number| number > *bound),
            Self::Lt(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requirement {
    pub key: Name,
    pub operator: Operator,
}

/// Requirements that must all hold. With none, it matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector(pub Vec<Requirement>);

impl Selector {
    /// Matches the labels that have all these pairs.
    pub fn equal<K: Into<Name>, V: Into<Name>>(pairs: impl IntoIterator<Item = (K, V)>) -> Self {
        let require =
            |(key, value): (K, V)| Requirement { key: key.into(), operator: Operator::In(vec![value.into()]) };
        Self(pairs.into_iter().map(require).collect())
    }

    /// What Kubernetes means by an absent pod selector or an empty node selector term.
    pub fn nothing() -> Self {
        Self(vec![Requirement { key: "".into(), operator: Operator::In(Vec::new()) }])
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.operator.accepts(labels.get(&requirement.key)))
    }
}

/// A node selector term: requirements on a node's labels and on its name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeTerm {
    pub labels: Selector,
    pub name: Vec<Operator>,
}

impl NodeTerm {
    pub fn matches(&self, node: &Node) -> bool {
        self.name.iter().all(|operator| operator.accepts(Some(&node.name))) && self.labels.matches(&node.labels)
    }
}

/// Terms of which one must hold.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NodeSelector(pub Vec<NodeTerm>);

impl NodeSelector {
    pub fn matches(&self, node: &Node) -> bool {
        self.0.iter().any(|term| term.matches(node))
    }
}

impl From<Selector> for NodeSelector {
    fn from(labels: Selector) -> Self {
        Self(vec![NodeTerm { labels, name: Vec::new() }])
    }
}
