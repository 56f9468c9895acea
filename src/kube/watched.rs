//! An object as a watch reads it.

use std::borrow::Cow;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Resource;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// One object that cannot be read must not fail its whole list, which would then be repeated for ever. Any tenant
/// can make one: the API server takes times up to the end of the year 9999, and our library does not.
#[derive(Clone, Debug)]
pub struct Watched<K> {
    /// Only the name, the namespace and the resource version.
    identity: ObjectMeta,
    /// Without its managed fields, which take longer to read than all the rest.
    pub object: Result<K, String>,
}

#[derive(Deserialize)]
struct Outline<'a> {
    #[serde(borrow)]
    metadata: Head<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Head<'a> {
    name: Option<String>,
    namespace: Option<String>,
    resource_version: Option<String>,
    #[serde(borrow)]
    managed_fields: Option<&'a RawValue>,
}

impl<'de, K: DeserializeOwned> Deserialize<'de> for Watched<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let Head { name, namespace, resource_version, managed_fields } =
            serde_json::from_str::<Outline>(json.get()).map_err(D::Error::custom)?.metadata;
        let lean = managed_fields.map_or(Cow::Borrowed(json.get()), |fields| {
            let (before, rest) = json.get().split_at(fields.get().as_ptr().addr() - json.get().as_ptr().addr());
            [before, "null", &rest[fields.get().len()..]].concat().into()
        });
        Ok(Self {
            identity: ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() },
            object: serde_json::from_str(&lean).map_err(|error| error.to_string()),
        })
    }
}

/// Reads an object that came by another way as the watch would, so that the two agree on what is readable.
pub fn as_watched<'de, D: Deserializer<'de>, K: DeserializeOwned>(deserializer: D) -> Result<K, D::Error> {
    Watched::deserialize(deserializer)?.object.map_err(D::Error::custom)
}

impl<K: Resource> Resource for Watched<K> {
    type DynamicType = K::DynamicType;
    type Scope = K::Scope;

    fn kind(of: &Self::DynamicType) -> Cow<'_, str> {
        K::kind(of)
    }

    fn group(of: &Self::DynamicType) -> Cow<'_, str> {
        K::group(of)
    }

    fn version(of: &Self::DynamicType) -> Cow<'_, str> {
        K::version(of)
    }

    fn plural(of: &Self::DynamicType) -> Cow<'_, str> {
        K::plural(of)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.identity
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.identity
    }
}
