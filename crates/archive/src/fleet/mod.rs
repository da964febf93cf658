//! Answers about many jobs and nodes. config/sql has the same questions for DuckDB and Spark.

mod jobs;
mod nodes;

pub use jobs::{JobsQuery, TOTALS};
pub use nodes::{HOUR_COLUMNS, JOB_COLUMNS, NodeFinding, NodeStanding, nodes};
