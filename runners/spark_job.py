"""The `pregel` command, for spark-submit and for Databricks jobs.

    spark-submit [Spark's options] runners/spark_job.py run ALGORITHM EDGES [options of `pregel run`]

See docs/guides/cluster.md.
"""

import sys

try:
    from pregel_dataflow.cli.main import main
except ImportError as error:
    sys.exit(
        f"pregel-dataflow is not usable on the driver: {sys.executable} says: {error}. Install it there, "
        "ship an environment with --archives, or set PYSPARK_DRIVER_PYTHON to a Python that has it"
    )

if __name__ == "__main__":
    try:
        main(prog_name="pregel")
    except SystemExit as ending:
        # A job that runs inside IPython, as on Databricks, takes even a status of 0 for an exception.
        if ending.code:
            raise
