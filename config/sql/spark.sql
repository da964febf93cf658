-- The archive's tables as views, for Spark. Run it in the archive's folder, or put that before each path.
create temporary view jobs using parquet options (path 'tables/jobs', mergeSchema 'true');
create temporary view job_nodes using parquet options (path 'tables/job_nodes', mergeSchema 'true');
create temporary view node_hours using parquet options (path 'tables/node_hours', mergeSchema 'true');
