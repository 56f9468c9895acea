//! ELECTRE III: how credible it is that one alternative is at least as good as another, over several criteria.

/// By how much the other alternative must lead on a criterion for that to matter.
#[derive(Clone, Copy, Debug)]
pub struct Thresholds<const N: usize> {
    indifference: [f64; N],
    preference: [f64; N],
    /// How fast concordance falls after the first, and discordance rises after the second.
    slopes: [[f64; N]; 2],
}

impl<const N: usize> Thresholds<N> {
    /// Up to a lead of `indifference` the two are as good as each other. From `preference` the other is better,
    /// and from `veto` no other criterion can make up for it.
    pub fn new(indifference: [f64; N], preference: [f64; N], veto: [f64; N]) -> Self {
        let slopes = |from: [f64; N], to: [f64; N]| std::array::from_fn(|at| 1.0 / (to[at] - from[at]).max(1e-12));
        Self { indifference, preference, slopes: [slopes(indifference, preference), slopes(preference, veto)] }
    }
}

/// What each of `N` criteria says of "a is at least as good as b". It does not depend on the weights.
#[derive(Clone, Copy, Debug)]
pub struct Comparison<const N: usize> {
    concordance: [f64; N],
    discordance: [f64; N],
}

impl<const N: usize> Comparison<N> {
    /// All criteria are maximised.
    #[inline]
    pub fn new(a: &[f64; N], b: &[f64; N], thresholds: &Thresholds<N>) -> Self {
        let rise =
            |at: usize, from: &[f64; N], slopes: &[f64; N]| ((b[at] - a[at] - from[at]) * slopes[at]).clamp(0.0, 1.0);
        let Thresholds { indifference, preference, slopes: [falling, rising] } = thresholds;
        Self {
            concordance: std::array::from_fn(|at| 1.0 - rise(at, indifference, falling)),
            discordance: std::array::from_fn(|at| rise(at, preference, rising)),
        }
    }

    /// The weights must sum to 1.
    #[inline]
    pub fn concordance(&self, weights: &[f64; N]) -> f64 {
        self.concordance.iter().zip(weights).map(|(partial, weight)| partial * weight).sum()
    }

    #[inline]
    pub fn credibility(&self, weights: &[f64; N]) -> f64 {
        let concordance = self.concordance(weights);
        let strong = self.discordance.iter().filter(|&&discordance| discordance > concordance);
        strong.fold(concordance, |credibility, discordance| credibility * (1.0 - discordance) / (1.0 - concordance))
    }
}

/// Two alternatives compared both ways.
#[derive(Clone, Copy, Debug)]
pub struct Duel<const N: usize>(Comparison<N>, Comparison<N>);

impl<const N: usize> Duel<N> {
    #[inline]
    pub fn new(a: &[f64; N], b: &[f64; N], thresholds: &Thresholds<N>) -> Self {
        Self(Comparison::new(a, b, thresholds), Comparison::new(b, a, thresholds))
    }

    /// The first one's part of its net flow, which is the sum of this over all its rivals.
    #[inline]
    pub fn flow(&self, weights: &[f64; N]) -> f64 {
        self.0.credibility(weights) - self.1.credibility(weights)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_near(found: f64, stated: f64) {
        assert!((found - stated).abs() < 1e-6, "{found} is not {stated}");
    }

    /// The figures are those of the R package MCDA's test of ELECTRE III.
    #[test]
    fn it_matches_the_worked_case_of_four_schools() {
        let schools = [[-0.2, 3.0], [-2.3, 9.0], [-2.4, 10.0], [-1.0, 7.0]];
        let thresholds = Thresholds::new([0.2, 1.0], [1.0, 2.0], [3.5, 4.0]);
        let all = schools.map(|a| schools.map(|b| Comparison::new(&a, &b, &thresholds)));
        let stated =
            [[1.0, 0.25, 0.25, 0.25], [0.75, 1.0, 1.0, 0.75], [0.75, 1.0, 1.0, 0.75], [0.8125, 0.25, 0.25, 1.0]];
        for (found, stated) in all.as_flattened().iter().zip(stated.as_flattened()) {
            assert_near(found.concordance(&[0.25, 0.75]), *stated);
        }
        assert_near(all.as_flattened().iter().flat_map(|pair| pair.discordance).sum(), 4.7);
        assert_near(all.as_flattened().iter().map(|pair| pair.credibility(&[0.25, 0.75])).sum(), 10.229_166_7);
    }

    /// The figures are those of the electre_diviz project's tests. Its thresholds grow with the first alternative.
    #[test]
    fn it_matches_the_worked_case_of_six_means_of_transport() {
        let means = [
            [6.0, 10.0, 1.0],
            [4.0, 20.0, 2.0],
            [3.0, 20.0, 0.0],
            [2.0, 40.0, 0.0],
            [30.0, 30.0, 4.0],
            [5.0, 20.0, 3.0],
        ];
        let stated = [
            [1.0, 19.0 / 30.0, 0.0, 0.0, 0.0, 0.0],
            [0.0, 1.0, 1.0, 0.0, 0.0, 0.8],
            [0.0, 0.0, 1.0, 5.0 / 6.0, 0.0, 0.0],
            [0.0, 0.0, 0.0, 1.0, 0.0, 0.0],
            [0.0, 0.0, 0.0, 0.0, 1.0, 0.0],
            [0.0, 1.0, 0.5, 0.0, 0.8, 1.0],
        ];
        let maximised = |[price, time, comfort]: [f64; 3]| [-price, -time, comfort];
        for (a, row) in means.into_iter().zip(stated) {
            let [q, p, v] =
                [(0.3, 0.0), (0.4, 1.0), (0.5, 2.0)].map(|(share, comfort)| [share * a[0], share * a[1], comfort]);
            let thresholds = Thresholds::new(q, p, v);
            for (b, stated) in means.into_iter().zip(row) {
                assert_near(
                    Comparison::new(&maximised(a), &maximised(b), &thresholds).credibility(&[0.5, 0.3, 0.2]),
                    stated,
                );
            }
        }
    }
}
