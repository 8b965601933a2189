# A Databricks bundle with two serverless jobs. From this folder, with `pip install build` done:
#   databricks bundle deploy --var schema=main.default
#   databricks bundle run --var schema=main.default notebook
bundle:
  name: pregel-dataflow

variables:
  schema:
    description: Where the jobs keep their state and write their results, as catalog.schema
  edges:
    description: The pagerank job's table, with the columns src and dst
    default: ${var.schema}.edges

sync:
  paths: [../notebooks, ../runners]

artifacts:
  pregel:
    type: whl
    path: ..
    build: python3 -m build --wheel
    dynamic_version: true # serverless compute reuses an environment while the version is the same

resources:
  jobs:
    notebook:
      name: pregel-shortest-paths
      environments: &environments
        - environment_key: pregel
          spec:
            environment_version: "4"
            dependencies: [../dist/*.whl]
      tasks:
        - task_key: shortest_paths
          environment_key: pregel
          notebook_task:
            notebook_path: ../notebooks/databricks.py
            base_parameters:
              scratch: ${var.schema}

    pagerank:
      name: pregel-pagerank
      environments: *environments
      tasks:
        - task_key: pagerank
          environment_key: pregel
          spark_python_task:
            python_file: ../runners/spark_job.py
            parameters:
              - run
              - pagerank
              - table:${var.edges}
              - --iterations=10
              - --scratch=${var.schema}
              - --output=table:${var.schema}.pregel_ranks
              - --overwrite

targets:
  dev:
    mode: development
    default: true
