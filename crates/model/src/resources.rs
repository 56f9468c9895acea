use crate::{Millicores, Name};

/// What a pod requests, or what a node can give.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources {
    pub cpu: Millicores,
    /// In bytes.
    pub memory: i64,
    /// A pod requests one.
    pub pods: i64,
    /// Ephemeral storage, huge pages and extended resources such as GPUs, each named once.
    pub other: Vec<(Name, i64)>,
}

impl Resources {
    /// The request of one pod.
    pub fn pod(cpu: Millicores, memory: i64) -> Self {
        Self { cpu, memory, pods: 1, other: Vec::new() }
    }

    /// The amount of a resource in `other`.
    pub fn amount(&self, resource: &str) -> i64 {
        self.other.iter().find(|(name, _)| &**name == resource).map_or(0, |&(_, amount)| amount)
    }

    pub fn add(&mut self, more: &Self) {
        self.shift(more, i64::saturating_add);
    }

    pub fn subtract(&mut self, less: &Self) {
        self.shift(less, i64::saturating_sub);
    }

    fn shift(&mut self, by: &Self, apply: fn(i64, i64) -> i64) {
        self.cpu = apply(self.cpu, by.cpu);
        self.memory = apply(self.memory, by.memory);
        self.pods = apply(self.pods, by.pods);
        for (resource, amount) in &by.other {
            match self.other.iter_mut().find(|(name, _)| name == resource) {
                Some((_, held)) => *held = apply(*held, *amount),
                None => self.other.push((resource.clone(), apply(0, *amount))),
            }
        }
    }

    /// How many pods with this request fit into `self`.
    #[inline]
    pub fn times(&self, request: &Self) -> i64 {
        let times = |room: i64, asked: i64| if asked > 0 { room.max(0) / asked } else { i64::MAX };
        let basic =
            times(self.cpu, request.cpu).min(times(self.memory, request.memory)).min(times(self.pods, request.pods));
        request.other.iter().fold(basic, |least, (name, asked)| least.min(times(self.amount(name), *asked)))
    }

    #[inline]
    pub fn holds(&self, request: &Self) -> bool {
        self.shortage(&Self::default(), request).is_none()
    }

    /// The first resource of which `request` asks for more than is left once `used` is taken from `self`.
    /// As in kube-scheduler, a request of zero always fits.
    #[inline]
    pub fn shortage<'a>(&self, used: &Self, request: &'a Self) -> Option<&'a str> {
        let short = |total: i64, used: i64, asked: i64| asked > 0 && asked > total.saturating_sub(used);
        if short(self.cpu, used.cpu, request.cpu) {
            Some("cpu")
        } else if short(self.memory, used.memory, request.memory) {
            Some("memory")
        } else if short(self.pods, used.pods, request.pods) {
            Some("pods")
        } else {
            let mut asked = request.other.iter();
            asked.find(|(name, amount)| short(self.amount(name), used.amount(name), *amount)).map(|(name, _)| &**name)
        }
    }
}
