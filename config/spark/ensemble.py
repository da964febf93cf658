"""Finds slow runs, and the counters that move with them, in hwtally's per-window totals.

    spark-submit ensemble.py TOTALS --window dgemm --output result.json

TOTALS is a folder of Parquet files partitioned by date and host. The method and the JSON keys are
those of `hwtally ensemble`; docs/ensemble.md says where this job is simpler.
"""

from __future__ import annotations

import argparse
import json
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, Row, SparkSession, Window
from pyspark.sql import functions as F

# These are the constants of `hwtally ensemble`.
RUNS_FOR_A_MEDIAN = 3
NODES_FOR_A_LINE = 8
STRAY_EVENTS = 10
LEAST_NORMAL_RUNS = 4
LEAST_R = 0.3
LEAST_SEPARATION = 0.25
LEAST_RESPONSE = 0.05
MARGIN_OVER_TIME = 1.25
SIGNIFICANCE = 0.05
STEADY = 0.001
MINOR = 0.05
PROCFS_HANDICAP = 0.03

RUN = ["host", "id", "start_tsc"]
EVENT = ["unit", "event_id", "event"]
NEWER_COLUMNS = {"event_id": "string", "standard_name": "string", "edges": "string", "coverage": "double"}
SUSPECTS = ["likely", "unconfirmed", "minor", "symptom"]
RULED_OUT = ["too_small", "follows_time", "unrelated", "constant"]
UNDECIDED = ["inconclusive", "estimated", "not_in_slow_runs", "too_few_runs"]

Record = dict[str, Any]


class NoRuns(Exception):
    """The totals hold no run that the options select."""


@dataclass(frozen=True)
class Nature:
    """What kind of thing an event counts, by the first rule in event-roles.json that fits."""

    role: str = "cause"
    os: bool = False
    max_ns: float = math.inf

    @staticmethod
    def of(unit: str, event: str, rules: Sequence[Record]) -> Nature:
        for rule in rules:
            named = any(fnmatchcase(event.lower(), glob.lower()) for glob in rule.get("events", []))
            if named or unit in rule.get("units", []):
                return Nature(rule["role"], rule.get("os", False), rule.get("max_ns", math.inf))
        return Nature()


def label(key: str) -> Column:
    return F.try_element_at("labels", F.lit(key))


def identify(totals: DataFrame) -> DataFrame:
    """Gives all rows of one event the same id and name, however each was labelled."""
    lacking = {name: kind for name, kind in NEWER_COLUMNS.items() if name not in totals.columns}
    rows = totals.withColumns({name: F.lit(None).cast(kind) for name, kind in lacking.items()})
    # A place with nothing to count, as an offline CPU, has no value and no coverage.
    rows = rows.where("not (event_id is not null and quality = 'invalid' and coverage is null)")
    # The catalog gives one name to an event that CPU models encode differently. A label stands for
    # its event only in stored totals that have no ids.
    name = "if(event_id is null, event, standard_name)"
    rows = rows.withColumn("identity", F.expr(f"concat(unit, ' ', coalesce({name}, event_id))"))
    shown = rows.groupBy("identity").agg(
        F.expr("coalesce(min(standard_name), min(event))").alias("event"),
        F.expr("coalesce(min(event_id), identity)").alias("event_id"),
    )
    return rows.drop("event", "event_id").join(F.broadcast(shown), "identity")


def choose_rows(totals: DataFrame, options: argparse.Namespace) -> tuple[str, DataFrame]:
    """The rows of good runs of one name: the one asked for, or else the commonest."""
    rows = identify(totals.select("*", "_metadata.file_path")).withColumnRenamed("window_id", "id")
    rows = rows.withColumn("labels", F.from_json("labels", "map<string,string>"))
    rows = rows.where("state = 'closed' and seconds > 0 and not edges <=> 'late'")
    rows = rows.where(label("failed").isNull() & label("warmup").isNull())
    for key, value in options.label:
        rows = rows.where(label(key) == value)
    if options.since:
        rows = rows.where(F.col("date") >= options.since.isoformat())
    name: str | None = options.window
    if name is None:
        names = rows.select(*RUN, "name").distinct().groupBy("name").count()
        commonest = names.orderBy(F.desc("count"), "name").first()
        name = commonest["name"] if commonest else ""
    return name, rows.where(F.col("name") == name)


def median_by(rows: DataFrame, keys: Sequence[str], column: str, name: str, least: int) -> DataFrame:
    """Adds the median of `column` among the rows with the same keys, where there are enough."""
    alike = Window.partitionBy(*keys)
    median = F.percentile(column, 0.5).over(alike)
    return rows.withColumn(name, F.when(F.count("*").over(alike) >= least, median))


def pace_runs(rows: DataFrame, by: Sequence[str], slow: float) -> DataFrame:
    """A row for each run, with its time over the usual time of its label group on its host."""
    group = F.to_json(F.array(F.lit(""), *map(label, by)))
    runs = rows.select(*RUN, "seconds", "simulated", group.alias("group")).distinct()
    can_tell = len(runs.take(RUNS_FOR_A_MEDIAN)) == RUNS_FOR_A_MEDIAN
    runs = median_by(runs, ["group"], "seconds", "usual", 1)
    runs = runs.withColumn("in_group", F.expr("seconds / usual"))
    runs = median_by(runs, ["host"], "in_group", "factor", RUNS_FOR_A_MEDIAN)
    runs = runs.withColumn("ratio", F.expr("in_group / coalesce(factor, 1)"))
    return runs.withColumn("slow", (F.col("ratio") > 1 + slow) & F.lit(can_tell))


def sum_counts(rows: DataFrame, runs: DataFrame) -> DataFrame:
    """A row for each run and event whose count is usable on every instance."""
    # A run may have been exported twice, and at different levels of detail.
    rows = rows.withColumn("one_file", F.max("file_path").over(Window.partitionBy(*RUN)))
    series = rows.where("kind = 'counter' and file_path = one_file")
    usable = F.bool_and(F.col("quality").isin("ok", "estimated"))
    sums = series.groupBy(*RUN, *EVENT).agg(
        F.sum("value").alias("total"),
        F.max("units").alias("units"),
        usable.alias("usable"),
        F.bool_or(F.col("quality") == "estimated").alias("estimated"),
    )
    return sums.where("usable").join(runs, RUN)


def find_disturbed(counts: DataFrame) -> DataFrame:
    """The slow runs in which an event of the OS came in a burst large enough to explain them."""
    of_os = counts.where("os")
    high = F.percentile(F.expr("if(slow, null, total)"), 0.9).over(Window.partitionBy(*EVENT, "group"))
    bursts = of_os.withColumn("high", high).where(
        "slow and total > 2 * high * ratio and (total - high) * max_ns >= seconds * (1 - 1 / ratio) * 1e9"
    )
    return bursts.groupBy(*RUN).agg(F.sort_array(F.collect_list("event")).alias("disturbed_by"))


def with_excess(counts: DataFrame) -> DataFrame:
    """Adds each count less the usual count on its host, and the share of time that a slow run lost."""
    counts = median_by(counts, [*EVENT, "group"], "total", "of_group", 1)
    counts = median_by(counts, [*EVENT, "group", "host"], "total", "of_peers", RUNS_FOR_A_MEDIAN)
    return counts.selectExpr(
        "*", "total - coalesce(of_peers, of_group) as excess", "if(slow, ratio - 1, null) as lost"
    )


def by_event(rows: DataFrame, **figures: str) -> DataFrame:
    return rows.groupBy(*EVENT).agg(*(F.expr(sql).alias(name) for name, sql in figures.items()))


def slopes_that_fit(y: str, x: str, sign: str) -> str:
    """SQL for the slope of y on x, plus or minus three standard errors."""
    slope, xx = f"regr_slope({y}, {x})", f"regr_sxx({y}, {x})"
    unexplained = f"greatest(regr_syy({y}, {x}) - pow({slope}, 2) * {xx}, 0)"
    return f"{slope} {sign} 3 * sqrt(try_divide({unexplained}, (regr_count({y}, {x}) - 2) * {xx}))"


def fit_lines(counts: DataFrame) -> DataFrame:
    """A row for each event: its line against run time, and how much of it may just follow time."""
    events = by_event(
        counts,
        runs="count(*)",
        slow_runs="count_if(slow)",
        estimated="bool_or(slow and estimated) or 2 * count_if(estimated) > count(*)",
        r="try_divide(covar_pop(excess, ratio), stddev_pop(excess) * stddev_pop(ratio))",
        growth="regr_slope(excess, ratio)",
        slope="regr_slope(ratio, excess)",
        widest="max(abs(excess))",
        in_normal="avg(if(slow, null, total))",
        in_slow="sum(lost * total) / sum(lost)",
        weight="pow(sum(lost), 2) / sum(lost * lost)",
        lower=slopes_that_fit("excess", "if(slow, null, ratio)", "-"),
        upper=slopes_that_fit("excess", "if(slow, null, ratio)", "+"),
    )
    nodes = counts.selectExpr(*EVENT, "host", "group", "factor", "of_peers - of_group as lead").distinct()
    across = slopes_that_fit("lead", "factor", "+")
    nodes = by_event(nodes, across=f"if(regr_count(lead, factor) >= {NODES_FOR_A_LINE}, {across}, null)")
    most = "coalesce(try_divide(if(across >= lower, least(across, upper), upper), in_normal), 1)"
    follows = F.expr(f"if(growth > 0, least(greatest({most}, 0), 1), 0)")
    return events.join(nodes, EVENT).withColumn("follows", follows)


def weigh_evidence(counts: DataFrame) -> list[Row]:
    """Adds to each event how far its slow runs stand from the others, once their length is allowed for."""
    counts = with_excess(counts).localCheckpoint()
    events = fit_lines(counts).localCheckpoint()
    counts = counts.join(F.broadcast(events.select(*EVENT, "follows")), EVENT)
    counts = counts.withColumn("beyond", F.expr("excess - total * (1 - 1 / (1 + follows * (ratio - 1)))"))
    rising, normal = Window.partitionBy(*EVENT).orderBy("beyond"), F.count_if(~F.col("slow"))
    counts = counts.withColumn("under", normal.over(rising) - normal.over(rising.rangeBetween(0, 0)) / 2)
    tails = by_event(
        counts,
        separation="2 * try_divide(sum(lost * under) / sum(lost), count_if(not slow)) - 1",
        beyond="sum(lost * beyond) / sum(lost)",
        low="min(if(slow, null, beyond))",
        high="max(if(slow, null, beyond))",
        strays=f"if(max(units) = '', {STRAY_EVENTS}, 0)",
    )
    stands_out = F.expr("if(r > 0, beyond - high, low - beyond) > greatest(high - low, strays)")
    return events.join(tails, EVENT).withColumn("stands_out", stands_out).collect()


@dataclass(frozen=True)
class Study:
    """What every event is judged against."""

    median: float
    any_slow: bool
    tests: int

    def dismiss(self, event: Row, nature: Nature) -> str | None:
        """The verdict on an event that is not worth a test."""
        if event.runs - event.slow_runs < LEAST_NORMAL_RUNS:
            return "too_few_runs"
        if event.widest <= STEADY * event.in_normal:
            return self.unless_unseen(event, "constant")
        return "follows_time" if nature.role == "clock" else None

    def unless_unseen(self, event: Row, verdict: str) -> str:
        if self.any_slow and not event.slow_runs:
            return "not_in_slow_runs"
        return "estimated" if event.estimated else verdict

    def test(self, event: Row, nature: Nature) -> str:
        r, growth = event.r or 0.0, abs(event.growth or 0.0)
        separation = math.copysign(1, r) * (event.separation or 0.0)
        responds = growth >= event.in_normal * max(MARGIN_OVER_TIME * event.follows, LEAST_RESPONSE)
        if not responds or (separation < LEAST_SEPARATION and abs(r) < LEAST_R):
            return self.unless_unseen(event, "follows_time" if r >= LEAST_R else "unrelated")
        # By chance alone, a run's standing is uniform from -1 to 1, and so has a variance of 1/3.
        z = separation * math.sqrt(3 * event.weight) if event.slow_runs else abs(r) * math.sqrt(event.runs)
        confirmed = math.erfc(z / math.sqrt(2)) * self.tests < SIGNIFICANCE
        if not confirmed and not event.stands_out:
            return "inconclusive"
        if growth * nature.max_ns < self.median * 1e9:
            return "estimated" if event.estimated else "too_small"
        if nature.role == "symptom":
            return "symptom"
        return "likely" if confirmed else "unconfirmed"

    def finding(self, event: Row, nature: Nature) -> Record:
        dismissal = self.dismiss(event, nature)
        enough = dismissal != "too_few_runs"
        return {
            "unit": event.unit,
            "event": event.event,
            "event_id": event.event_id,
            "verdict": dismissal or self.test(event, nature),
            "runs": event.runs,
            "slow_runs": event.slow_runs,
            "r": event.r if enough else None,
            "separation": None if dismissal else event.separation,
            "slope_ns": event.slope * self.median * 1e9 if enough and event.slope is not None else None,
            "normal": event.in_normal,
            "slow": event.in_slow,
        }


def rank(events: Sequence[Row], rules: Sequence[Record], study: Study) -> list[Record]:
    """A finding for each event: by verdict, and then strongest first."""
    findings, hardware = [], []
    for event in events:
        nature = Nature.of(event.unit, event.event, rules)
        finding = study.finding(event, nature)
        findings.append(finding)
        if not nature.os and nature.max_ns < math.inf:
            hardware.append((abs(event.growth or 0.0), finding))
    for verdict in ["likely", "unconfirmed"]:
        alike = [(growth, finding) for growth, finding in hardware if finding["verdict"] == verdict]
        largest = max((growth for growth, _ in alike), default=0.0)
        for growth, finding in alike:
            if growth < MINOR * largest:
                finding["verdict"] = "minor"

    def place(finding: Record) -> tuple[int, float]:
        r = finding["r"] or 0.0
        strength = abs(r) + math.copysign(1, r) * (finding["separation"] or 0.0)
        strength -= PROCFS_HANDICAP if finding["unit"] == "os" else 0.0
        return (SUSPECTS + RULED_OUT + UNDECIDED).index(finding["verdict"]), -strength

    return sorted(findings, key=place)


def with_natures(counts: DataFrame, rules: Sequence[Record]) -> DataFrame:
    """Adds `os` and `max_ns` to each count."""
    natures = []
    for unit, event_id, event in counts.select(*EVENT).distinct().collect():
        nature = Nature.of(unit, event, rules)
        natures.append((unit, event_id, event, nature.os, float(nature.max_ns)))
    schema = "unit string, event_id string, event string, os boolean, max_ns double"
    return counts.join(F.broadcast(counts.sparkSession.createDataFrame(natures, schema)), EVENT)


def analyse(totals: DataFrame, options: argparse.Namespace) -> Record:
    rules = json.loads(Path(__file__).with_name("event-roles.json").read_text(encoding="utf-8"))
    name, rows = choose_rows(totals, options)
    runs = pace_runs(rows, options.by, options.slow).localCheckpoint()
    figures = F.count("*"), F.percentile("seconds", 0.5), F.bool_or("simulated")
    count, median, simulated = runs.agg(*figures).collect()[0]
    if not count:
        raise NoRuns("no finished run fits --window, --label and --since")
    counts = with_natures(sum_counts(rows, runs).localCheckpoint(), rules)
    disturbed = find_disturbed(counts).localCheckpoint()
    slow = runs.where("slow").join(disturbed, RUN, "left").orderBy(F.desc("ratio")).collect()
    admitted = counts.join(disturbed, RUN, "left").where("os or disturbed_by is null")
    events = weigh_evidence(admitted)
    findings = rank(events, rules, Study(median, bool(slow), len(events)))
    nodes = runs.groupBy("host", "factor").agg(
        F.count("*").alias("runs"), F.count_if("slow").alias("slow_runs")
    )
    return {
        "window": name,
        "simulated": simulated,
        "runs": count,
        "median_seconds": median,
        "slow": [
            {
                "host": run.host,
                "id": run.id,
                "seconds": run.seconds,
                "scaled_seconds": run.ratio * run.usual,
                "over": run.ratio - 1,
                "disturbed_by": run.disturbed_by or [],
            }
            for run in slow
        ],
        "suspects": [finding for finding in findings if finding["verdict"] in SUSPECTS],
        "ruled_out": [finding for finding in findings if finding["verdict"] in RULED_OUT],
        "undecided": [finding for finding in findings if finding["verdict"] in UNDECIDED],
        "nodes": [node.asDict() for node in nodes.orderBy("host").collect()],
    }


def percentage(text: str) -> float:
    share = float(text.removesuffix("%")) / 100
    if not 0 < share < math.inf:
        raise ValueError(text)
    return share


def key_and_value(text: str) -> tuple[str, str]:
    key, value = text.split("=", 1)
    return key, value


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("totals", help="the folder that holds date=.../host=.../*.parquet")
    parser.add_argument("--window", metavar="NAME", help="the windows to analyse [default: the commonest]")
    parser.add_argument("--slow", type=percentage, default=0.1, metavar="PERCENT", help="[default: 10%%]")
    parser.add_argument("--label", type=key_and_value, action="append", default=[], metavar="K=V")
    parser.add_argument("--by", action="append", default=[], metavar="LABEL")
    parser.add_argument("--since", type=date.fromisoformat, metavar="YYYY-MM-DD", help="skip earlier dates")
    parser.add_argument("--output", type=Path, metavar="FILE", help="[default: standard output]")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    # Without this, hosts named 007 and 7 would both become the number 7.
    as_text = "spark.sql.sources.partitionColumnTypeInference.enabled"
    with SparkSession.builder.appName("hwtally ensemble").config(as_text, "false").getOrCreate() as spark:
        try:
            totals = spark.read.option("mergeSchema", "true").parquet(options.totals)
            text = json.dumps(analyse(totals, options), indent=2, allow_nan=False)
        except (AnalysisException, NoRuns) as error:
            print(f"cannot analyse {options.totals}: {error}", file=sys.stderr)
            return 1
    if options.output:
        options.output.write_text(text + "\n", encoding="utf-8")
    else:
        print(text)
    return 0


if __name__ == "__main__":
    sys.exit(main())
