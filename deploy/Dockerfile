# From the repository's root: docker build -f deploy/Dockerfile -t streamfilter .
FROM python:3.13-slim
# Empty, or extras such as [kafka].
ARG EXTRAS=""
COPY pyproject.toml README.md LICENSE /src/
COPY config /src/config
COPY streamfilter /src/streamfilter
RUN pip install --no-cache-dir "/src${EXTRAS}" && rm -r /src
# For any processor of the image's architecture, so that no start has to compile.
ENV NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES=""
RUN streamfilter compile
RUN useradd --uid 10001 --no-create-home streamfilter && install -d -o 10001 -g 10001 /data
USER 10001
WORKDIR /data
ENV NUMBA_CACHE_DIR=/data/cache
VOLUME /data
EXPOSE 9464
ENTRYPOINT ["streamfilter"]
CMD ["run", "/etc/streamfilter/streamfilter.yaml"]
