# One image for every Longline service. From the top of the checkout:
#   docker build --file docker/Dockerfile --tag longline .

# The full image has compilers, for a platform on which a dependency has no wheel.
FROM python:3.11-bookworm AS build
RUN python -m venv /opt/longline
COPY . /source
RUN /opt/longline/bin/pip install --no-cache-dir "/source[parquet]"

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --user-group --create-home longline
COPY --from=build /opt/longline /opt/longline
ENV PATH=/opt/longline/bin:$PATH PYTHONUNBUFFERED=1
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001
WORKDIR /home/longline
ENTRYPOINT ["longline"]
CMD ["--help"]
