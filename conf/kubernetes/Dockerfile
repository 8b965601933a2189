# From the root of the checkout:
#   docker build --file conf/kubernetes/Dockerfile --tag IMAGE .

# Use the version of your spark-submit.
ARG SPARK_VERSION=4.3.0
FROM apache/spark:${SPARK_VERSION}-scala2.13-java17-ubuntu AS spark

# Spark's own image is Ubuntu 22.04, whose Python 3.10 is too old. Only Spark and its entry point come from there.
FROM python:3.12-slim-bookworm
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libnss-wrapper openjdk-17-jre-headless procps tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 185 --user-group --home-dir /nonexistent spark
COPY --from=spark /opt/spark /opt/spark
COPY --from=spark /opt/entrypoint.sh /opt/decom.sh /opt/
# Spark writes to its working directory, and some clusters choose the user, in group 0.
RUN chown 185:0 /opt/spark/work-dir && chmod g+w /opt/spark/work-dir

COPY pyproject.toml README.md LICENSE /tmp/source/
COPY pregel_dataflow /tmp/source/pregel_dataflow
RUN pip install --no-cache-dir /tmp/source && rm -rf /tmp/source
COPY runners/spark_job.py /opt/pregel/

ENV SPARK_HOME=/opt/spark
WORKDIR /opt/spark/work-dir
USER 185
ENTRYPOINT ["/opt/entrypoint.sh"]
