//! The Standard Workload Format of the Parallel Workloads Archive: one workload a line, in 18 fields.

use std::sync::Arc;

use wattplan_model::{Estimate, PodSet, PodSpec, Resources, Seconds, Task, Time, Workload};

use crate::{Submission, midnight_before};

const FIELDS: [&str; 18] = [
    "job number",
    "submit time",
    "wait time",
    "run time",
    "allocated processors",
    "average CPU time",
    "used memory",
    "requested processors",
    "requested time",
    "requested memory",
    "status",
    "user",
    "group",
    "executable",
    "queue",
    "partition",
    "preceding job",
    "think time",
];
/// Each processor of each workload is a task, which every scheduler's replay keeps a record of.
pub const MAX_TASKS: u64 = 5_000_000;
/// A century in seconds, and 3 TB in kilobytes.
const MAX_VALUE: f64 = 3.2e9;
/// A replay counts in milliseconds.
const LEAST_VALUE: f64 = 0.001;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("line {line}: {fault}")]
pub struct TraceError {
    pub line: usize,
    pub fault: Fault,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("a job has 18 fields with spaces between them, but this line has {0}")]
    Fields(usize),
    #[error("the {field} is {text:?}, which is not a number")]
    NotANumber { field: &'static str, text: String },
    #[error("the {field} is past the limit of {MAX_VALUE}")]
    TooLarge { field: &'static str },
    #[error("job {0} appears twice")]
    Repeated(u64),
    #[error(
        "the jobs so far use more than {MAX_TASKS} processors in all, which is the limit; replay a part of the trace"
    )]
    TooManyTasks,
}

/// A workload that ran.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub number: u64,
    pub submitted: Time,
    pub run_time: Seconds,
    /// The user's own estimate.
    pub requested_time: Option<Seconds>,
    pub processors: u32,
    /// In bytes, for each processor.
    pub memory: i64,
    /// The user and the executable, which together make a kind of workload.
    pub class: (i64, i64),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trace {
    pub records: Vec<Record>,
    /// Lines that are no whole workload that ran: cancelled workloads, and the parts of workloads that were swapped out.
    pub skipped: usize,
}

impl Trace {
    pub fn parse(text: &str) -> Result<Self, TraceError> {
        let (mut trace, mut numbers, mut tasks) = (Self::default(), std::collections::HashSet::new(), 0);
        for (line, text) in (1..).zip(text.lines()) {
            let data = text.split(';').next().unwrap_or_default();
            if data.trim().is_empty() {
                continue;
            }
            let at_line = |fault| TraceError { line, fault };
            let Some(record) = Record::parse(data).map_err(at_line)? else {
                trace.skipped += 1;
                continue;
            };
            tasks += u64::from(record.processors);
            if tasks > MAX_TASKS {
                return Err(at_line(Fault::TooManyTasks));
            }
            if !numbers.insert(record.number) {
                return Err(at_line(Fault::Repeated(record.number)));
            }
            trace.records.push(record);
        }
        Ok(trace)
    }

    /// A workload for each record, with a one-core task for each processor. The format has no deadlines: with `slack`, a
    /// workload is due that long after its estimate would end it. Whole days before the first workload are left out.
    pub fn submissions(&self, slack: Option<Seconds>) -> Vec<Submission> {
        let first = self.records.iter().map(|record| record.submitted).fold(f64::INFINITY, f64::min);
        let origin = midnight_before(first);
        self.records.iter().map(|record| record.submission(record.submitted - origin, slack)).collect()
    }
}

impl Record {
    fn parse(line: &str) -> Result<Option<Self>, Fault> {
        let count = line.split_whitespace().count();
        // The format allows further fields.
        if count < FIELDS.len() {
            return Err(Fault::Fields(count));
        }
        let mut values = [0.0; FIELDS.len()];
        for ((value, text), field) in values.iter_mut().zip(line.split_whitespace()).zip(FIELDS) {
            let number = text.parse().ok().filter(|number: &f64| number.is_finite());
            *value = number.ok_or_else(|| Fault::NotANumber { field, text: text.chars().take(40).collect() })?;
            if *value > MAX_VALUE {
                return Err(Fault::TooLarge { field });
            }
        }
        let [number, submitted, _, run_time, allocated, _, used_memory, ..] = values;
        let [.., requested, requested_time, requested_memory, status, user, _, executable, _, _, _, _] = values;

        // -1 is unknown. Statuses 2 to 4 mark the parts of a workload that also has a line for the whole.
        let known = |value: f64| (value >= LEAST_VALUE).then_some(value);
        let ran = submitted >= 0.0 && run_time >= LEAST_VALUE && !(2.0..=4.0).contains(&status);
        Ok(known(allocated).or(known(requested)).filter(|_| ran).map(|processors| Self {
            number: number as u64,
            submitted,
            run_time,
            requested_time: known(requested_time),
            processors: processors.ceil() as u32,
            memory: (known(requested_memory).or(known(used_memory)).unwrap_or(0.0) * 1024.0) as i64,
            class: (user as i64, executable as i64),
        }))
    }

    fn submission(&self, created: Time, slack: Option<Seconds>) -> Submission {
        let estimate = self.requested_time.unwrap_or(self.run_time);
        let spec =
            PodSpec { namespace: "trace".into(), requests: Resources::pod(1000, self.memory), ..PodSpec::default() };
        let tasks = (0..self.processors).map(|index| Task::new(index, None)).collect();
        let workload = Workload {
            namespace: spec.namespace.clone(),
            name: format!("job-{}", self.number).into(),
            created,
            deadline: slack.map(|slack| created + estimate + slack),
            suspended: false,
            parallelism: None,
            pod_sets: vec![PodSet::new("map", Arc::new(spec), Estimate::stated(estimate), tasks)],
        };
        let (user, executable) = self.class;
        Submission {
            workload,
            duration_factor: self.run_time / estimate,
            kinds: vec![format!("{user}/{executable}").into()],
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const JOB: &str = "7 90000 2 1800 8 0 1024 8 7200 -1 1 3 1 5 1 -1 -1 -1";

    fn with(field: usize, text: &str) -> String {
        let mut fields: Vec<_> = JOB.split(' ').collect();
        fields[field] = text;
        fields.join(" ")
    }

    #[test]
    fn a_line_becomes_a_job_of_one_core_tasks() {
        let trace = Trace::parse(&format!("; MaxJobs: 1\r\n\r\n  {JOB} ; a remark\r\n")).unwrap();
        let [Submission { workload, duration_factor, .. }] = &trace.submissions(Some(600.0))[..] else { panic!() };
        assert_eq!(
            (&*workload.name, workload.created, workload.deadline),
            ("job-7", 3600.0, Some(3600.0 + 7200.0 + 600.0))
        );
        let set = &workload.pod_sets[0];
        assert_eq!((set.size, &set.spec.requests), (8, &Resources::pod(1000, 1 << 20)));
        assert_eq!((set.estimate.stated, *duration_factor), (Some(7200.0), 0.25));
    }

    #[test]
    fn unknown_values_fall_back_and_lines_that_are_no_whole_run_are_skipped() {
        assert_eq!(Trace::parse(&with(4, "-1")).unwrap().records[0].processors, 8);
        let exact = &Trace::parse(&with(8, "-1")).unwrap().submissions(None)[0];
        assert_eq!((exact.workload.pod_sets[0].estimate.stated, exact.duration_factor), (Some(1800.0), 1.0));
        let trace = Trace::parse(&[with(3, "-1"), with(3, "0"), with(10, "2"), with(10, "5")].join("\n")).unwrap();
        assert_eq!((trace.records.len(), trace.skipped), (1, 3));
    }

    #[test]
    fn a_fault_names_its_line_and_cause() {
        for (line, fault) in [
            ("1 2 3".to_owned(), Fault::Fields(3)),
            (with(3, "1,5"), Fault::NotANumber { field: "run time", text: "1,5".into() }),
            (with(8, "NaN"), Fault::NotANumber { field: "requested time", text: "NaN".into() }),
            (with(1, "1e300"), Fault::TooLarge { field: "submit time" }),
            (with(4, "3000000000"), Fault::TooManyTasks),
            (JOB.to_owned(), Fault::Repeated(7)),
        ] {
            assert_eq!(Trace::parse(&format!("; head\n{JOB}\n{line}")), Err(TraceError { line: 3, fault }));
        }
    }

    fn any_field() -> impl Strategy<Value = String> {
        prop_oneof![
            100 => (-1..200).prop_map(|number: i32| number.to_string()),
            5 => any::<f64>().prop_map(|number| format!("{number:e}")),
            1 => prop::collection::vec(any::<char>(), 0..4).prop_map(String::from_iter),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn any_text_is_refused_or_gives_sound_jobs_however_it_is_spaced(
            lines in prop::collection::vec(prop::collection::vec(any_field(), 18), 0..3),
        ) {
            let spaced = |gap, end| lines.iter().map(|line| line.join(gap) + end).collect::<String>();
            let parsed = Trace::parse(&spaced(" ", "\n"));
            prop_assert_eq!(&parsed, &Trace::parse(&spaced(" \t ", " \r\n")));
            for Submission { workload, duration_factor, .. } in parsed.unwrap_or_default().submissions(Some(1.0)) {
                let takes = workload.pod_sets[0].estimate.stated.unwrap() * duration_factor;
                prop_assert!(workload.created >= 0.0 && takes > 0.0 && takes.is_finite() && workload.pod_sets[0].size > 0);
            }
        }
    }
}
