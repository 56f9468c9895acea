//! Reads an object, and notes the fields that its type does not have.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Invalid;

pub fn noting_unknown<T: DeserializeOwned>(value: &Value) -> (Result<T, Invalid>, Vec<String>) {
    let mut unknown = Vec::new();
    let mut note = |path: serde_ignored::Path| unknown.push(field(&path));
    let object = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(value, &mut note));
    (object.map_err(Invalid::from), unknown)
}

fn field(path: &serde_ignored::Path) -> String {
    use serde_ignored::Path;

    match path {
        Path::Root => String::new(),
        Path::Seq { parent, index } => format!("{}[{index}]", field(parent)),
        Path::Map { parent: Path::Root, key } => key.clone(),
        Path::Map { parent, key } => format!("{}.{key}", field(parent)),
        Path::Some { parent } | Path::NewtypeStruct { parent } | Path::NewtypeVariant { parent } => field(parent),
    }
}
