FROM python:3.11-slim AS build
RUN python -m venv /opt/svmserve
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY app app
COPY svmcore svmcore
RUN /opt/svmserve/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home svmserve \
    && install -d -o svmserve -g svmserve /data /data/models /data/var /var/cache/svmserve
COPY --from=build /opt/svmserve /opt/svmserve
COPY --chown=svmserve:svmserve models/iris /data/models/iris
# Numba keys its cache by CPU model, and the folder stays writable so that another CPU compiles once for itself.
ENV PATH=/opt/svmserve/bin:$PATH NUMBA_CACHE_DIR=/var/cache/svmserve
USER 10001
WORKDIR /data
RUN python -c "import svmcore; svmcore.warm_up(); from svmserve.scoring.matrices import read_matrix; read_matrix(b'[[0]]', 1)"
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/ready'); raise SystemExit(c.getresponse().status != 200)"]
CMD ["svmserve", "serve", "--host", "0.0.0.0", "--port", "8000"]
