ARG BASE=python:3.11-slim
ARG BUILDER=$BASE

FROM $BUILDER AS build
RUN python -m venv /opt/svmserve
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY app app
COPY svmcore svmcore
# What is removed is never loaded: the installers, the libraries' own tests and headers, and Arrow's network parts.
RUN /opt/svmserve/bin/pip install --no-cache-dir --no-compile --constraint constraints.txt . \
    && /opt/svmserve/bin/pip uninstall --yes pip setuptools watchfiles websockets \
    && cd /opt/svmserve/lib/python3*/site-packages \
    && find . -type d -name tests -prune -exec rm -r {} + \
    && find . \( -name '*.pyi' -o -name '*.pyx' -o -name '*.pxd' -o -name '*.a' \) -delete \
    && rm -r pyarrow/include pyarrow/src pyarrow/*flight* \
    && chmod -R a+rX /opt/svmserve
# Running each part writes bytecode for just the modules that are used, and compiles the kernels.
ENV NUMBA_CACHE_DIR=/var/cache/svmserve
RUN cd / && env -u PYTHONDONTWRITEBYTECODE /opt/svmserve/bin/python -c "\
import svmcore, svmcore.training, svmserve.cli, svmserve.jobs.child, svmserve.jobs.worker, svmserve.main, svmserve.serving; \
from svmserve.scoring.matrices import read_matrix; svmcore.warm_up(); read_matrix(b'[[0]]', 1)"

FROM $BASE
RUN useradd --uid 10001 --create-home svmserve && install -d -o svmserve -g svmserve /data /data/models /data/var
COPY --from=build /opt/svmserve /opt/svmserve
# Numba keys its cache by CPU model, and the folder stays writable so that another CPU compiles once for itself.
COPY --from=build --chown=svmserve:svmserve /var/cache/svmserve /var/cache/svmserve
COPY --chown=svmserve:svmserve models/iris /data/models/iris
ENV PATH=/opt/svmserve/bin:$PATH NUMBA_CACHE_DIR=/var/cache/svmserve
USER 10001
WORKDIR /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/ready'); raise SystemExit(c.getresponse().status != 200)"]
CMD ["svmserve", "serve", "--host", "0.0.0.0", "--port", "8000"]
