//! Files as users have them.

use std::fs;

use serde_json::{Value, json};

use crate::objects::{FLEET, job, list, pod};
use crate::{command, wattplan};

fn objects() -> Vec<Value> {
    let fleet: Vec<Value> = serde_saphyr::from_multiple(&fs::read_to_string(FLEET).unwrap()).unwrap();
    [fleet, vec![pod("web", "1"), job("sum", 2)]].concat()
}

fn yaml(objects: &[Value]) -> String {
    serde_saphyr::to_string_multiple(objects).unwrap()
}

fn plan(input: impl AsRef<[u8]>) -> Result<String, String> {
    wattplan(&["plan", "--solver=greedy", "-f", "-"], input)
}

#[track_caller]
fn assert_refused(input: impl AsRef<[u8]>, cause: &str) {
    let refusal = plan(input).unwrap_err();
    assert!(refusal.contains(cause), "no {cause:?} in {refusal}");
}

#[test]
fn every_form_gives_the_same_plan() {
    let (objects, clean) = (objects(), yaml(&objects()));
    let expected = plan(&clean).unwrap();
    assert!(expected.contains("3 pods would start"), "{expected}");

    let each = |separator| objects.iter().map(Value::to_string).collect::<Vec<_>>().join(separator);
    let unused = "kind: Node\napiVersion: longhorn.io/v1beta2\nspec: 7\n---\nkind: Service\napiVersion: v1\n";
    let mut served = objects.clone();
    for object in &mut served {
        object["metadata"]["managedFields"] = json!([{"manager": "kubectl", "fieldsV1": {"f:spec": {".": {}}}}]);
        object["metadata"]["creationTimestamp"] = Value::Null;
        object["status"]["fieldOfTheFuture"] = json!(1);
    }
    let typed_lists = objects.iter().cloned().map(|mut object| {
        let [kind, version] =
            ["kind", "apiVersion"].map(|field| object.as_object_mut().unwrap().remove(field).unwrap());
        json!({"kind": format!("{}List", kind.as_str().unwrap()), "apiVersion": version, "items": [object]})
    });
    let forms = [
        ("a List", list(objects.clone())),
        ("a List in YAML", yaml(&[json!({"kind": "List", "apiVersion": "v1", "items": objects})])),
        ("typed lists in a List", list(typed_lists)),
        ("an array", json!(objects).to_string()),
        ("JSON lines", each("\n")),
        ("JSON documents", each("\n---\n")),
        ("a byte order mark", format!("\u{feff}{}", list(objects.clone()))),
        ("CRLF", format!("\u{feff}{}", clean.replace('\n', "\r\n"))),
        ("empty documents", format!("---\n# nothing\n---\n{clean}---\n...\n---\nkind: List\nitems: null\n")),
        ("unused kinds", format!("{unused}---\n{clean}")),
        ("what the server adds", yaml(&served)),
        ("an object that is replaced later", format!("{}---\n{clean}", yaml(&[pod("web", "7")]))),
    ];
    for (form, text) in forms {
        assert_eq!(plan(text).as_ref(), Ok(&expected), "{form}");
    }
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(plan(utf16).as_ref(), Ok(&expected), "as PowerShell redirects it");

    let folder = tempfile::tempdir().unwrap();
    let files = [
        ("a.yml", yaml(&objects[..4])),
        ("b.JSON", list(objects[4..].to_vec())),
        ("README.md", "*".into()),
        ("._a.yml", "*".into()),
    ];
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    assert_eq!(wattplan(&["plan", "--solver=greedy", "-f", folder.path().to_str().unwrap()], ""), Ok(expected));
}

#[test]
fn anchors_and_merges_are_followed() {
    let text = "
kind: PodList
apiVersion: v1
items:
- &first {metadata: {name: a}, spec: {schedulerName: wattplan}}
- {<<: *first, metadata: {generateName: b-}}
";
    assert!(plan(text).unwrap().contains("default/b-00001"));
}

#[test]
fn a_mistake_gets_its_file_object_field_and_cause() {
    let clean = yaml(&objects());
    for (right, wrong, refusal) in [
        ("estimatedDuration", "estimatedDuraton", "EnergyJob sum: spec.map.estimatedDuraton: unknown field"),
        ("matchLabels", "matchLabel", "NodeProfile frugal: spec.nodeSelector.matchLabel: unknown field"),
        ("watts: 130", "wats: 130", "NodeProfile frugal: spec.powerCurve[1].wats: unknown field"),
        ("10m", "10 min", "EnergyJob sum: spec.map.estimatedDuration: must be a duration such as"),
        ("tasks: 2", "tasks: 4000000000", "EnergyJob default/sum: spec.map.tasks: must be from 1 to 100000"),
        ("32Gi", "32GB", "Node frugal: status.allocatable.memory: must be a quantity such as"),
        (
            "schedulerName: wattplan",
            "schedulerName: [x]",
            "Pod web: spec.schedulerName: invalid type: sequence, expected a string\n",
        ),
        ("kind: EnergyJob", "kind: Energyjob", "Energyjob sum: kind: must be EnergyJob, NodeProfile or EnergySignal"),
        ("v1alpha1", "v1", "NodeProfile frugal: apiVersion: must be wattplan.dev/v1alpha1"),
        ("kind: Pod", "kind: pod", "pod web: kind: apiVersion v1 has no kind"),
        ("v1\nkind: Pod", "batch/v1\nkind: Cronjob", "Cronjob web: kind: apiVersion batch/v1 has no kind"),
        ("v1\nkind: Pod", "apps/v1\nkind: Pod", "Pod web: apiVersion: must be v1"),
        ("v1\nkind: Pod", "metrics.k8s.io/v1beta1\nkind: PodMetric", "PodMetric web: kind: must be NodeMetrics or"),
        ("kind: Pod", "type: Pod", "document 5: kind: must be set"),
        ("name: web", "nome: web", "Pod in document 5: metadata.name: must be set"),
    ] {
        assert_refused(clean.replacen(right, wrong, 1), &format!("error: standard input: {refusal}"));
    }
    assert_refused("kind: Pod\nspec:\n  a: 1\n b: 2\n", "line 4");
    assert_refused("kind: Pod\nkind: Node\n", "duplicate");
    assert_refused(&list(objects())[..300], "is cut short");
    assert_refused(b"kind: \xff", "is not UTF-8 text");
    assert_refused("just words", "expected a Kubernetes object");
    assert_refused("", "hold no Node");
    assert!(wattplan(&["plan", "-f", "absent.yaml"], "").unwrap_err().starts_with("error: absent.yaml: No such file"));
}

#[test]
fn what_planning_ignores_gets_a_warning() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, job("sum", 1).to_string().replace("requests", "request")).unwrap();
    let output = command(&["plan", "-f", "examples", "-f", file.path().to_str().unwrap()]).output().unwrap();
    let warning = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{warning}");
    assert!(warning.contains("spec.map.template.spec.containers[0].resources.request: unknown field"), "{warning}");
    assert!(warning.contains("Deployment web: is not planned"), "{warning}");
}

#[test]
fn past_a_limit_a_file_is_refused() {
    let laughs: String =
        (1..30).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1)).collect();
    assert_refused(format!("a0: &a0 [x]\n{laughs}"), "aliases");
    assert_refused(format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(100_000)), "aliases");
    assert_refused(format!("a: {}{}", "[".repeat(100_000), "]".repeat(100_000)), "recursion limit");
    assert_refused(list((0..21).map(|at| job(&format!("job-{at}"), 100_000))), "job-20: spec: all jobs together");
    assert_refused(format!("{}x", "- ".repeat(100_000)), "nest");
    assert_refused(format!("{}{}", "[".repeat(100_000), "]".repeat(100_000)), "nest");

    let sparse = tempfile::NamedTempFile::new().unwrap();
    sparse.as_file().set_len(2 << 30).unwrap();
    assert!(wattplan(&["plan", "-f", sparse.path().to_str().unwrap()], "").unwrap_err().contains("under 1 GiB"));
}
