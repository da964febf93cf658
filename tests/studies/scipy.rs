//! The statistics, against SciPy and against their own promise.

use fastrand::Rng;
use hwtally_studies::{
    compare::Ratio,
    stats::{Line, Ranked, Summary, Welch, quantile, spearman_p},
};
use hwtally_testkit::{Run, need, tier};
use serde_json::{Value, json};

use crate::cluster::noise;

/// Fieller's bounds are found by search: where SciPy's t for `b` against `k * a` reaches its critical value.
const REFERENCE: &str = "
import json, sys
import numpy as np
from scipy import optimize, stats

def figures(a, b, y):
    a, b = np.array(a), np.array(b)
    welch, line, ratio = stats.ttest_ind(b, a, equal_var=False), stats.linregress(a, y), b.mean() / a.mean()
    def bound(t, *span):
        return optimize.brentq(lambda k: stats.ttest_ind(b, k * a, equal_var=False).statistic - t, *span, xtol=1e-14)
    critical = stats.t.ppf(0.975, welch.df)
    return dict(
        median=np.median(a), p90=np.quantile(a, 0.9), deviation=a.std(ddof=1),
        r=line.rvalue, slope=line.slope, slope_error=line.stderr,
        spearman=stats.spearmanr(a, y, alternative='greater').pvalue,
        rank_sum=stats.mannwhitneyu(b, a, alternative='greater').pvalue,
        ratio=ratio, p=welch.pvalue, low=bound(critical, 0.01, ratio), high=bound(-critical, ratio, 100))

print(json.dumps([figures(*case) for case in json.loads(sys.argv[1])]))
";

fn sample(rng: &mut Rng, size: usize, centre: f64, deviation: f64) -> Vec<f64> {
    (0..size).map(|_| centre * noise(rng, deviation)).collect()
}

#[test]
fn the_statistics_agree_with_scipy() {
    let mut python = need!(tier::python("scipy"));
    let rng = &mut Rng::with_seed(6);
    let sizes = [(10, 3), (12, 8), (200, 4), (20, 20), (9, 60), (150, 90)];
    let cases = sizes.map(|(in_a, in_b)| {
        let (a, b) = (sample(rng, in_a, 3e9, 0.05), sample(rng, in_b, 3.1e9, 0.1));
        let y: Vec<_> = a.iter().map(|a| a * 1e-9 * noise(rng, 0.1)).collect();
        (a, b, y)
    });
    let expected = python.args(["-c", REFERENCE, &json!(cases).to_string()]).succeeds().json();
    for ((a, b, y), expected) in cases.iter().zip(expected.as_array().unwrap()) {
        let (summary, line, ratio) =
            (Summary::of(a).unwrap(), Line::through(a, y), Welch::new(a, b).unwrap());
        let (low, high) = ratio.ratio_interval(0.05).unwrap();
        let ours = json!({
            "median": summary.median, "p90": quantile(a, 0.9), "deviation": summary.deviation,
            "r": line.r(), "slope": line.slope(), "slope_error": line.slope_error(),
            "spearman": spearman_p(a, y), "rank_sum": Ranked::new(a.clone()).p_above(b),
            "ratio": Ratio::of(a, b, 0.05).ratio, "p": ratio.p(), "low": low, "high": high,
        });
        for (name, theirs) in expected.as_object().unwrap() {
            let [ours, theirs] = [&ours[name], theirs].map(|value: &Value| value.as_f64().unwrap());
            assert!(
                (ours / theirs - 1.0).abs() < 1e-7,
                "{name} of {} and {}: {ours}, {theirs}",
                a.len(),
                b.len()
            );
        }
    }
}

#[test]
fn intervals_of_like_samples_cover_one_about_95_times_in_100() {
    let rng = &mut Rng::with_seed(95);
    for (in_a, in_b, spread_a, spread_b) in
        [(5, 5, 0.02, 0.02), (10, 10, 0.2, 0.2), (8, 40, 0.03, 0.01), (50, 50, 0.4, 0.4)]
    {
        let covers = |_: &u32| {
            let ratio = Welch::new(&sample(rng, in_a, 2.0, spread_a), &sample(rng, in_b, 2.0, spread_b));
            let (low, high) = ratio.unwrap().ratio_interval(0.05).unwrap();
            (low..high).contains(&1.0)
        };
        let covering = (0..2000).filter(covers).count();
        assert!((1870..=1935).contains(&covering), "{covering} of 2000, with {in_a} and {in_b} runs");
    }
}
