//! From the numbers that a processor reports to its architecture.

/// One that is newer than all the data is taken for its maker's latest there.
pub fn architecture(vendor: &str, family: u32, model: u32) -> Option<&'static str> {
    Some(match (vendor, family, model) {
        ("Intel", 6, 15 | 23 | 29) => "core",
        ("Intel", 6, 26 | 30 | 37 | 44 | 46 | 47) => "nehalem",
        ("Intel", 6, 42 | 45) => "sandybridge",
        ("Intel", 6, 58 | 62) => "ivybridge",
        ("Intel", 6, 60 | 63) => "haswell",
        ("Intel", 6, 71 | 79 | 86) => "broadwell",
        // Cascade Lake and Cooper Lake report 85 too.
        ("Intel", 6, 85 | 94) => "skylake",
        ("Intel", 6, 158) => "coffeelake",
        ("Intel", 6, 167) => "rocketlake",
        // Then Sapphire Rapids, Granite Rapids and Emerald Rapids.
        ("Intel", 6, 106 | 108 | 143 | 173 | 207) => "icelake",
        ("AMD", 16 | 21, _) => "opteron",
        ("AMD", 23, ..48) => "epyc-gen1",
        ("AMD", 23, _) => "epyc-gen2",
        ("AMD", 25 | 26, _) => "epyc-gen3",
        _ => return None,
    })
}
