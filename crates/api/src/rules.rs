//! What makes a resource valid. Each rule stands twice, side by side: in CEL for the API server, and in Rust for
//! files. An end-to-end test gives both the same cases.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use regex::Regex;

use super::*;
use crate::{EnergySignal, Feed, MAX_PERIODS, MAX_QUERY, MAX_SIGNAL_POINTS, MAX_SIGNAL_VALUE, SignalType};

/// The most expressions in a selector. The API server's estimate of a rule's cost grows with it.
pub const MAX_EXPRESSIONS: usize = 16;
/// A DNS subdomain, which is what the name of a node, a claim or a custom resource must be.
pub(super) const NAME_PATTERN: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";
pub const VALUES_RULE: &str = "must be given for In and NotIn, and not for Exists and DoesNotExist";

static NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(NAME_PATTERN).expect("the pattern is valid"));

const SPLITS_OR_TASKS: &str = "must have either splits or tasks";
const ONE_PLACE: &str = "may have only one of nodes, nodeSelector and claim";
const ABOVE_ZERO: &str = "must be above zero";
const NO_NODE_NAME: &str = "is not allowed, since wattplan chooses the node: use splits or a nodeSelector";
const NEVER_RESTART: &str = "must be Never, since wattplan retries a task in a new pod";
const FLOOR_UNDER_CEILING: &str = "must not be above cpuPercent";
const OFF_UNDER_IDLE: &str = "must not be above the watts of powerCurve at 0 percent";
const SOME_ADDRESS: &str = "must have address or addresses";
const NEEDS_SECRET: &str = "must be set for Redfish and IPMI";
const FROZEN: &str = "may change only while the job is suspended and has never started";

/// A CEL rule on the schema at `path`, in which `[]` steps into a list. Its refusal names `field` within that.
pub(super) struct Rule {
    pub path: String,
    pub field: Option<&'static str>,
    pub cel: String,
    pub message: String,
}

fn rule(path: impl ToString, field: Option<&'static str>, cel: impl ToString, message: impl ToString) -> Rule {
    Rule { path: path.to_string(), field, cel: cel.to_string(), message: message.to_string() }
}

fn too_many_tasks() -> String {
    format!("must have at most {MAX_TASKS} tasks in all")
}

pub(super) fn job_rules() -> Vec<Rule> {
    let editable = "oldSelf.spec.suspend && !(has(oldSelf.status) && has(oldSelf.status.startTime))";
    let maps = "has(self.map.splits) ? self.map.splits.map(s, has(s.count) ? s.count : 1).sum() \
                : has(self.map.tasks) ? self.map.tasks : 0";
    let mut rules = vec![
        rule(
            "",
            None,
            format!("self.metadata.name.size() <= {MAX_JOB_NAME}"),
            format!("metadata.name must have at most {MAX_JOB_NAME} characters, since it labels the job's pods"),
        ),
        rule("", Some(".spec.map"), format!("{editable} || self.spec.map == oldSelf.spec.map"), FROZEN),
        rule(
            "",
            Some(".spec.reduce"),
            format!(
                "{editable} || (has(self.spec.reduce) ? has(oldSelf.spec.reduce) \
                 && self.spec.reduce == oldSelf.spec.reduce : !has(oldSelf.spec.reduce))"
            ),
            FROZEN,
        ),
        rule(
            "spec",
            None,
            format!("({maps}) + (has(self.reduce) ? self.reduce.tasks : 0) <= {MAX_TASKS}"),
            too_many_tasks(),
        ),
        rule("spec.map", None, "has(self.splits) != has(self.tasks)", SPLITS_OR_TASKS),
        rule(
            "spec.map.splits.[]",
            None,
            "has(self.nodes) ? !has(self.nodeSelector) && !has(self.claim) : !has(self.nodeSelector) || !has(self.claim)",
            ONE_PLACE,
        ),
        selector_rule("spec.map.splits.[].nodeSelector"),
    ];
    for stage in ["spec.map", "spec.reduce"] {
        let pod = format!("{stage}.template.spec");
        rules.extend([
            rule(format!("{stage}.estimatedDuration"), None, "self.matches('[1-9]')", ABOVE_ZERO),
            rule(&pod, Some(".nodeName"), "!has(self.nodeName) || self.nodeName == ''", NO_NODE_NAME),
            rule(
                &pod,
                Some(".restartPolicy"),
                "!has(self.restartPolicy) || self.restartPolicy == 'Never'",
                NEVER_RESTART,
            ),
        ]);
    }
    rules
}

impl EnergyJob {
    /// Checks the spec as the API server does. Selectors' operators and the templates' other fields are checked
    /// when they are converted.
    pub fn validate(&self) -> Result<(), Invalid> {
        own_name(&self.metadata, MAX_JOB_NAME)?;
        let EnergyJobSpec { parallelism, backoff_limit_per_task, ref map, .. } = self.spec;
        bounded("spec.parallelism", parallelism, 1..=MAX_TASKS)?;
        bounded("spec.backoffLimitPerTask", Some(backoff_limit_per_task), 0..=MAX_BACKOFF_LIMIT)?;
        require("spec.map", map.splits.is_some() != map.tasks.is_some(), SPLITS_OR_TASKS)?;
        sized("spec.map.splits", map.splits.as_ref().map(Vec::len), 1..=MAX_SPLITS, "entries")?;
        for (at, split) in map.splits.iter().flatten().enumerate() {
            let field = format_args!("spec.map.splits[{at}]");
            let places = [split.nodes.is_some(), split.node_selector.is_some(), split.claim.is_some()];
            require(field, places.into_iter().filter(|&given| given).count() <= 1, ONE_PLACE)?;
            valid_split(split).map_err(|fault| fault.within(field))?;
        }
        let tasks: u64 = self.spec.stages().map(|stage| u64::from(stage.tasks)).sum();
        for stage in self.spec.stages() {
            valid_stage(stage).map_err(|fault| fault.within(format_args!("spec.{}", stage.kind)))?;
        }
        require("spec", tasks <= MAX_TASKS.into(), too_many_tasks())
    }
}

fn valid_split(split: &Split) -> Result<(), Invalid> {
    sized("name", split.name.as_ref().map(|name| name.chars().count()), 1..=MAX_NAME, "characters")?;
    bounded("count", split.count, 1..=MAX_TASKS)?;
    require("nodes", split.nodes.as_ref().is_none_or(|nodes| !nodes.is_empty()), "must name a node")?;
    for (at, node) in split.nodes.iter().flatten().enumerate() {
        valid_name(format_args!("nodes[{at}]"), node, MAX_NAME)?;
    }
    split.claim.iter().try_for_each(|claim| valid_name("claim", claim, MAX_NAME))?;
    split.node_selector.iter().try_for_each(|selector| valid_selector("nodeSelector", selector))
}

fn valid_stage(stage: StageSpec) -> Result<(), Invalid> {
    bounded("tasks", stage.splits.is_empty().then_some(stage.tasks), 1..=MAX_TASKS)?;
    require("estimatedDuration", stage.estimated_duration != Some(Duration::default()), ABOVE_ZERO)?;
    let pod = &stage.template.0["spec"];
    require("template.spec", pod.is_object(), "must be set")?;
    let has_container = pod["containers"].as_array().is_some_and(|containers| !containers.is_empty());
    require("template.spec.containers", has_container, "must list a container")?;
    require("template.spec.nodeName", pod["nodeName"].is_null() || pod["nodeName"] == "", NO_NODE_NAME)?;
    require(
        "template.spec.restartPolicy",
        pod["restartPolicy"].is_null() || pod["restartPolicy"] == "Never",
        NEVER_RESTART,
    )
}

pub(super) fn profile_rules() -> Vec<Rule> {
    let curve = |cel: &str, message: &str| rule("spec.powerCurve", None, format!("size(self) < 2 || {cel}"), message);
    vec![
        selector_rule("spec.nodeSelector"),
        // The API server truncates a schema's minimum to compare it with an integer, and so lets 0 through.
        rule("spec.speed", None, "self > 0.0", ABOVE_ZERO),
        curve(
            "self[0].cpuPercent == 0.0 && self[size(self) - 1].cpuPercent == 100.0",
            "must start at cpuPercent 0 and end at 100",
        ),
        curve(
            "self.map(p, p.cpuPercent).isSorted() && self.all(p, self.exists_one(q, q.cpuPercent == p.cpuPercent))",
            "cpuPercent must rise from each point to the next",
        ),
        curve("self[size(self) - 1].watts > 0.0", "watts must be above zero at cpuPercent 100"),
        rule(
            "spec",
            Some(".powerOff.watts"),
            "!has(self.powerOff) || !has(self.powerCurve) || size(self.powerCurve) == 0 \
             || self.powerOff.watts <= self.powerCurve[0].watts",
            OFF_UNDER_IDLE,
        ),
        rule(
            "spec.powerOff.control",
            None,
            "has(self.address) && self.address != '' || has(self.addresses) && size(self.addresses) > 0",
            SOME_ADDRESS,
        ),
        rule(
            "spec.powerOff.control",
            Some(".credentialsSecret"),
            "self.driver == 'Metal3' || has(self.credentialsSecret)",
            NEEDS_SECRET,
        ),
        rule(
            "spec.overload",
            Some(".minCpuPercent"),
            "!has(self.minCpuPercent) || self.minCpuPercent <= self.cpuPercent",
            FLOOR_UNDER_CEILING,
        ),
    ]
}

impl NodeProfile {
    /// Checks the spec as the API server does. The selector's operators and the curve's shape are checked when they
    /// are converted.
    pub fn validate(&self) -> Result<(), Invalid> {
        const PERCENT: RangeInclusive<f64> = 1.0..=100.0;
        own_name(&self.metadata, MAX_NAME)?;
        let NodeProfileSpec { ref node_selector, ref power_curve, optimal_cpu_percent, speed, ref power_off, overload } =
            self.spec;
        valid_selector("spec.nodeSelector", node_selector)?;
        sized("spec.powerCurve", power_curve.as_ref().map(Vec::len), 2..=MAX_CURVE_POINTS, "points")?;
        for (at, point) in power_curve.iter().flatten().enumerate() {
            bounded(format_args!("spec.powerCurve[{at}].cpuPercent"), Some(point.cpu_percent), 0.0..=100.0)?;
            bounded(format_args!("spec.powerCurve[{at}].watts"), Some(point.watts), 0.0..=MAX_WATTS)?;
        }
        bounded("spec.optimalCpuPercent", optimal_cpu_percent, PERCENT)?;
        bounded("spec.speed", Some(speed), MIN_SPEED..=MAX_SPEED)?;
        bounded("spec.powerOff.watts", power_off.as_ref().map(|off| off.watts), 0.0..=MAX_WATTS)?;
        let control = power_off.as_ref().and_then(|off| off.control.as_ref());
        control.into_iter().try_for_each(valid_control).map_err(|fault| fault.within("spec.powerOff.control"))?;
        let off_and_curve = power_off.as_ref().zip(power_curve.as_ref());
        require(
            "spec.powerOff.watts",
            off_and_curve.is_none_or(|(off, curve)| off.watts <= curve[0].watts),
            OFF_UNDER_IDLE,
        )?;
        bounded("spec.overload.cpuPercent", Some(overload.cpu_percent), PERCENT)?;
        bounded("spec.overload.minCpuPercent", overload.min_cpu_percent, PERCENT)?;
        require("spec.overload.minCpuPercent", overload.floor_percent() <= overload.cpu_percent, FLOOR_UNDER_CEILING)?;
        bounded("spec.overload.history.days", Some(overload.history.days), 1..=MAX_HISTORY_DAYS)?;
        bounded("spec.overload.history.percentile", Some(overload.history.percentile), PERCENT)
    }
}

const ONE_SOURCE: &str = "must have one of points, weekly, prometheus and provider";
const NEEDS_CURRENCY: &str = "must be set for a Price, and only for one";
const NOT_NEGATIVE: &str = "only a Price may be negative";
const FEED_TYPE: &str = "must be Price, in EUR, for EnergyCharts, and Carbon for the other providers";
const NEEDS_ZONE: &str = "must be set, except for GreatBritain";
const NEEDS_ACCOUNT: &str = "must be set for ElectricityMaps and WattTime";

pub(super) fn signal_rules() -> Vec<Rule> {
    let positive = "self.type == 'Price' || (!has(self.points) || self.points.all(p, p.value >= 0.0)) && (!has(self.weekly) \
        || self.weekly.value >= 0.0 && (!has(self.weekly.periods) || self.weekly.periods.all(p, p.value >= 0.0)))";
    let feed = "!has(self.provider) || (self.provider.name == 'EnergyCharts' ? has(self.currency) && self.currency == 'EUR' : self.type == 'Carbon')";
    vec![
        selector_rule("spec.nodeSelector"),
        rule(
            "spec",
            None,
            "[has(self.points), has(self.weekly), has(self.prometheus), has(self.provider)].exists_one(it, it)",
            ONE_SOURCE,
        ),
        rule("spec", Some(".currency"), "has(self.currency) == (self.type == 'Price')", NEEDS_CURRENCY),
        rule("spec", None, positive, NOT_NEGATIVE),
        rule("spec", Some(".type"), feed, FEED_TYPE),
        rule("spec.provider", Some(".zone"), "has(self.zone) != (self.name == 'GreatBritain')", NEEDS_ZONE),
        rule(
            "spec.provider",
            Some(".credentialsSecret"),
            "has(self.credentialsSecret) || self.name in ['GreatBritain', 'EnergyCharts']",
            NEEDS_ACCOUNT,
        ),
    ]
}

impl EnergySignal {
    /// Checks the spec as the API server does. Selectors' operators, times of day and zones are checked when they are converted.
    pub fn validate(&self) -> Result<(), Invalid> {
        let (spec, is_price) = (&self.spec, self.spec.kind == SignalType::Price);
        own_name(&self.metadata, MAX_NAME)?;
        valid_selector("spec.nodeSelector", &spec.node_selector)?;
        let sources =
            [spec.points.is_some(), spec.weekly.is_some(), spec.prometheus.is_some(), spec.provider.is_some()];
        require("spec", sources.into_iter().filter(|&given| given).count() == 1, ONE_SOURCE)?;
        require("spec.currency", spec.currency.is_some() == is_price, NEEDS_CURRENCY)?;
        sized("spec.points", spec.points.as_ref().map(Vec::len), 1..=MAX_SIGNAL_POINTS, "points")?;
        sized("spec.weekly.periods", spec.weekly.as_ref().map(|it| it.periods.len()), 0..=MAX_PERIODS, "entries")?;
        sized("spec.prometheus.query", spec.prometheus.as_ref().map(|it| it.query.len()), 1..=MAX_QUERY, "characters")?;
        let weekly = spec.weekly.iter().flat_map(|it| it.periods.iter().map(|period| period.value).chain([it.value]));
        for value in spec.points.iter().flatten().map(|point| point.value).chain(weekly) {
            require("spec", is_price || value >= 0.0, NOT_NEGATIVE)?;
            bounded("spec: value", Some(value), -MAX_SIGNAL_VALUE..=MAX_SIGNAL_VALUE)?;
        }
        let Some(provider) = &spec.provider else { return Ok(()) };
        let fits =
            if provider.name == Feed::EnergyCharts { spec.currency.as_deref() == Some("EUR") } else { !is_price };
        require("spec.type", fits, FEED_TYPE)?;
        require("spec.provider.zone", provider.zone.is_some() != (provider.name == Feed::GreatBritain), NEEDS_ZONE)?;
        let is_open = matches!(provider.name, Feed::GreatBritain | Feed::EnergyCharts);
        require("spec.provider.credentialsSecret", is_open || provider.credentials_secret.is_some(), NEEDS_ACCOUNT)
    }
}

fn valid_control(control: &PowerControl) -> Result<(), Invalid> {
    require("address", !control.address.is_empty() || !control.addresses.is_empty(), SOME_ADDRESS)?;
    sized("address", Some(control.address.len()), 0..=MAX_ADDRESS, "characters")?;
    sized("addresses", Some(control.addresses.len()), 0..=MAX_ADDRESSES, "entries")?;
    require(
        "credentialsSecret",
        control.driver == Driver::Metal3 || control.credentials_secret.is_some(),
        NEEDS_SECRET,
    )?;
    control.credentials_secret.iter().try_for_each(|name| valid_name("credentialsSecret", name, MAX_NAME))?;
    bounded("cipherSuite", control.cipher_suite, 1..=MAX_CIPHER_SUITE)?;
    bounded("maxCyclesPerDay", Some(control.max_cycles_per_day), 0..=MAX_CYCLES_PER_DAY)
}

fn selector_rule(path: &str) -> Rule {
    let cel = "self.operator.endsWith('In') == (has(self.values) && size(self.values) > 0)";
    rule(format!("{path}.matchExpressions.[]"), Some(".values"), cel, VALUES_RULE)
}

fn valid_selector(field: &str, selector: &LabelSelector) -> Result<(), Invalid> {
    let expressions = selector.match_expressions.as_ref().map(Vec::len);
    sized(format_args!("{field}.matchExpressions"), expressions, 0..=MAX_EXPRESSIONS, "entries")
}

fn own_name(metadata: &ObjectMeta, longest: usize) -> Result<(), Invalid> {
    valid_name("metadata.name", metadata.name.as_deref().unwrap_or_default(), longest)
}

fn valid_name(field: impl Display, name: &str, longest: usize) -> Result<(), Invalid> {
    sized(&field, Some(name.len()), 1..=longest, "characters")?;
    require(field, NAME.is_match(name), format_args!("must be lower-case letters, digits, '-' and '.', not {name:?}"))
}

fn require(field: impl Display, holds: bool, cause: impl Display) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid::new(field, cause)) }
}

fn bounded<T: PartialOrd + Display>(
    field: impl Display,
    value: Option<T>,
    range: RangeInclusive<T>,
) -> Result<(), Invalid> {
    let Some(value) = value else { return Ok(()) };
    require(
        field,
        range.contains(&value),
        format_args!("must be from {} to {}, not {value}", range.start(), range.end()),
    )
}

fn sized(field: impl Display, size: Option<usize>, range: RangeInclusive<usize>, things: &str) -> Result<(), Invalid> {
    let Some(size) = size else { return Ok(()) };
    require(
        field,
        range.contains(&size),
        format_args!("must have {} to {} {things}, not {size}", range.start(), range.end()),
    )
}
