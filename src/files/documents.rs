//! From YAML or JSON text to the JSON text of each object. Objects can then be decoded in parallel, and a large
//! file is never held as a tree.

use std::borrow::Cow;

use rayon::prelude::*;
use serde::Deserialize;
use serde_json::value::RawValue;
use wattplan_api::Invalid;

const MAX_LIST_DEPTH: usize = 8;

/// The documents of a file, as JSON.
pub fn documents(text: &str) -> Result<Vec<Cow<'_, RawValue>>, String> {
    let yaml = |text| super::yaml::documents(text).map(|documents| documents.into_iter().map(Cow::Owned).collect());
    if !text.trim_start().starts_with(['{', '[']) {
        return yaml(text);
    }
    let json = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    match json.map(|document| document.map(Cow::Borrowed)).collect() {
        Ok(documents) => Ok(documents),
        Err(error) if error.is_eof() => Err(format!("is cut short: {error}")),
        // YAML's flow style starts as JSON does.
        Err(error) => yaml(text).map_err(|as_yaml| format!("is neither JSON ({error}) nor YAML ({as_yaml})")),
    }
}

/// One object, of which only the type has been read.
pub struct Item<'a> {
    pub api_version: String,
    pub kind: String,
    pub json: &'a RawValue,
    /// Such as `document 2, item 14`, for an object whose name is of no help.
    pub position: String,
}

/// A fault in something that is not known to be an object, with its position.
pub type Misplaced = (String, Invalid);

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a Kubernetes object")]
struct Head<'a> {
    api_version: Option<String>,
    kind: Option<String>,
    #[serde(borrow)]
    items: Option<&'a RawValue>,
}

/// The objects in `documents`, with Lists opened and empty documents left out.
pub fn items<'a>(documents: &'a [Cow<RawValue>]) -> Result<Vec<Item<'a>>, Misplaced> {
    let documents: Vec<&RawValue> = documents.iter().map(|document| &**document).collect();
    open_all(&documents, "document", &Head::default(), 0)
}

fn open_all<'a>(values: &[&'a RawValue], each: &str, implied: &Head, depth: usize) -> Result<Vec<Item<'a>>, Misplaced> {
    let opened =
        values.par_iter().enumerate().map(|(at, json)| open(json, format!("{each} {}", at + 1), implied, depth));
    // Gathered first, so that the fault reported is always the earliest.
    let opened: Result<Vec<_>, _> = opened.collect::<Vec<_>>().into_iter().collect();
    Ok(opened?.into_iter().flatten().collect())
}

fn open<'a>(json: &'a RawValue, position: String, implied: &Head, depth: usize) -> Result<Vec<Item<'a>>, Misplaced> {
    let misplaced = |fault| (position.clone(), fault);
    let open_list = |list: &'a RawValue, implied: &Head| {
        if depth == MAX_LIST_DEPTH {
            return Err(misplaced(Invalid::new("items", format_args!("lists may nest {MAX_LIST_DEPTH} deep at most"))));
        }
        let items: Vec<&RawValue> = decode(list).map_err(|fault| misplaced(Invalid::new("items", fault.cause)))?;
        open_all(&items, &format!("{position}, item"), implied, depth + 1)
    };
    match json.get() {
        "null" | "{}" => return Ok(Vec::new()),
        text if text.starts_with('[') => return open_list(json, implied),
        _ => {}
    }
    let head: Head = decode(json).map_err(misplaced)?;
    // The items of a PodList, as the API server sends it, do not repeat their type.
    let (api_version, kind) = (head.api_version.or(implied.api_version.clone()), head.kind.or(implied.kind.clone()));
    let kind = kind.ok_or_else(|| misplaced(Invalid::new("kind", "must be set")))?;
    if let Some(of) = kind.strip_suffix("List") {
        let Some(list) = head.items else { return Ok(Vec::new()) };
        let typed = Head { api_version, kind: Some(of.into()), items: None };
        return open_list(list, &if of.is_empty() { Head::default() } else { typed });
    }
    let api_version = api_version.ok_or_else(|| misplaced(Invalid::new("apiVersion", "must be set")))?;
    Ok(vec![Item { api_version, kind, json, position }])
}

pub fn decode<'a, T: Deserialize<'a>>(json: &'a RawValue) -> Result<T, Invalid> {
    // Tracking the path is slow, so only a second pass over a faulty object does it.
    serde_json::from_str(json.get()).or_else(|_| {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json.get())).map_err(|error| {
            // The line and column count from the object's start, and not from the file's.
            let (cause, inner) = (error.inner().to_string(), error.inner());
            let place = format!(" at line {} column {}", inner.line(), inner.column());
            Invalid::new(error.path(), cause.trim_end_matches(&place))
        })
    })
}
