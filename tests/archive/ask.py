"""Prints as JSON what an engine answers to the shipped queries. Run it in an archive: ask.py ENGINE SQL_DIR NAME..."""

import datetime
import json
import pathlib
import sys
import time

engine, folder, names = sys.argv[1], pathlib.Path(sys.argv[2]), sys.argv[3:]
if engine == "duckdb":
    import duckdb

    session = duckdb.connect()
    session.sql("set timezone = 'UTC'")

    def ask(sql):
        result = session.sql(sql)
        return [] if result is None else result.to_arrow_table().to_pylist()
else:
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false")
    builder = builder.config("spark.sql.shuffle.partitions", "2")
    session = builder.config("spark.sql.codegen.wholeStage", "false").getOrCreate()

    def ask(sql):
        return [row.asDict() for row in session.sql(sql).collect()]


def as_text(moment):
    return moment.astimezone(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


for statement in (folder / f"{engine}.sql").read_text().split(";\n")[:-1]:
    ask(statement)
answers = {}
for name in names:
    before = time.process_time()
    rows = ask((folder / f"{name}.sql").read_text())
    answers[name] = {"cpu_seconds": time.process_time() - before, "rows": rows}
print(json.dumps(answers, default=as_text))
