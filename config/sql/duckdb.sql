-- The archive's tables as views, for DuckDB. Run it in the archive's folder.
create view jobs as from read_parquet('tables/jobs/*/part.parquet', union_by_name = true);
create view job_nodes as from read_parquet('tables/job_nodes/*/part.parquet', union_by_name = true);
create view node_hours as from read_parquet('tables/node_hours/*/part.parquet', union_by_name = true);
