//! The tests of the Parquet tables, in Apache Spark in place of DuckDB.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::oracles::{self, Tool};

const JAVA: Tool = Tool::new("default-jre-headless", "java -version");

pub(crate) fn run(sh: &Shell) -> Result<()> {
    oracles::require(sh, [&JAVA])?;
    let home = oracles::python_package(sh, "pyspark", "4.3.0")?.join("pyspark");
    // Each test starts a cluster, which takes two cores and 5 GiB.
    cmd!(sh, "cargo test --workspace --test recording -- --ignored --test-threads=1 fleet::")
        .env("FLIGHTLINE_TEST_SPARK", home.join("bin/spark-sql"))
        .env("SPARK_HOME", &home)
        .run()?;
    Ok(())
}
