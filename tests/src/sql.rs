//! Runs SQL in the engines that read our Parquet files.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

/// Stands between the results of two queries.
const SEPARATOR: &str = "SELECT 1 AS next_query";

/// An engine's command.
pub enum Engine {
    /// `DUCKDB`, or `duckdb` on the `PATH`.
    DuckDb(PathBuf),
    /// `FLIGHTLINE_TEST_SPARK`, which is a `spark-sql`.
    Spark(PathBuf),
}

impl Engine {
    /// Spark if its variable is set, and else DuckDB.
    pub fn chosen() -> Self {
        let duckdb = || Self::DuckDb(std::env::var_os("DUCKDB").unwrap_or("duckdb".into()).into());
        std::env::var_os("FLIGHTLINE_TEST_SPARK").map_or_else(duckdb, |path| Self::Spark(path.into()))
    }

    /// The word on the blocks of the manual that are only for it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::DuckDb(_) => "duckdb",
            Self::Spark(_) => "spark",
        }
    }

    /// What stands for the files of a folder after `FROM`.
    pub fn files_in(&self, folder: &str) -> String {
        match self {
            Self::DuckDb(_) => format!("'{folder}/*.parquet'"),
            Self::Spark(_) => format!("parquet.`{folder}`"),
        }
    }

    /// Runs the statements of `setup` in `directory`, and gives the rows of each query.
    #[track_caller]
    pub fn run(&self, directory: &Path, setup: &str, queries: &[String]) -> Vec<Vec<Value>> {
        let as_json = |query: &str| match self {
            Self::DuckDb(_) => format!("SELECT to_json(it) FROM ({query}) AS it;\n"),
            Self::Spark(_) => {
                format!("SELECT to_json(struct(*), map('ignoreNullFields', 'false')) FROM ({query});\n")
            }
        };
        let statements = queries.iter().flat_map(|query| [query.trim().trim_end_matches(';'), SEPARATOR]);
        let script = directory.join("script.sql");
        std::fs::write(&script, setup.to_owned() + &statements.map(as_json).collect::<String>()).unwrap();
        let (program, options) = match self {
            Self::DuckDb(program) => (program, "-bail -list -noheader -f"),
            // Two executors, each a process of its own, and nothing that listens beyond loopback.
            Self::Spark(program) => (
                program,
                "--master local-cluster[2,1,2048] --conf spark.ui.enabled=false --conf spark.sql.shuffle.partitions=4 \
                 --conf spark.sql.catalogImplementation=in-memory --silent -f",
            ),
        };
        let mut command = Command::new(program);
        command
            .args(options.split_whitespace())
            .arg(script)
            .current_dir(directory)
            .env("SPARK_LOCAL_IP", "127.0.0.1");
        let output =
            command.output().unwrap_or_else(|error| panic!("cannot run {}: {error}", program.display()));
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let text = String::from_utf8(output.stdout).unwrap();
        let rows = Vec::from_iter(
            text.lines().filter(|line| line.starts_with('{')).map(|line| line.parse::<Value>().unwrap()),
        );
        let results: Vec<_> = rows.split(|row| row.get("next_query").is_some()).map(<[_]>::to_vec).collect();
        assert_eq!(results.len(), queries.len() + 1, "{text}");
        results.into_iter().take(queries.len()).collect()
    }
}
