# From the repository's root: docker build -f deploy/Dockerfile --target authority -t fedid-authority .

# OpenFHE's wheel for Python 3.12 needs glibc 2.38, which Debian 12 lacks.
FROM docker.io/library/python:3.12-slim-trixie AS python

FROM python AS source
RUN pip install --no-cache-dir uv==0.14.0
# The root is read-only at run time, so Python can't compile its bytecode then.
ENV UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 UV_PYTHON=/usr/local/bin/python3.12
WORKDIR /src
COPY . .

FROM source AS authority-packages
RUN deploy/install.sh authority

FROM source AS matcher-packages
RUN deploy/install.sh matcher

FROM source AS ray-packages
RUN deploy/install.sh matcher-ray

FROM source AS gpu-packages
RUN deploy/install.sh matcher-gpu

FROM source AS agency-packages
# sface, which also serves resnet and ONNX models, or clip, which adds torch.
ARG MODEL=sface
RUN deploy/install.sh "agency-$MODEL"

FROM source AS console-packages
RUN deploy/install.sh console

FROM python AS runtime
# Debian keeps only a package's latest version, so a pin would break with each security update.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /tmp --no-create-home fedid \
    && install --directory --owner fedid --group fedid /var/lib/fedid \
    && ln -s /usr/local/lib/python3.12/site-packages/fedid_models/bundles /bundles
COPY LICENSE NOTICE /usr/share/doc/fedid/
ENV PYTHONUNBUFFERED=1
USER 10001:10001
ENTRYPOINT ["fedid"]

FROM runtime AS authority
COPY --from=authority-packages /install /usr/local
CMD ["serve", "authority"]

FROM runtime AS matcher
COPY --from=matcher-packages /install /usr/local
CMD ["serve", "matcher"]

FROM runtime AS matcher-ray
COPY --from=ray-packages /install /usr/local
CMD ["serve", "matcher"]

FROM runtime AS matcher-gpu
USER 0
# Triton compiles its kernel launcher, a C extension, when the matcher starts.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
USER 10001:10001
COPY --from=gpu-packages /install /usr/local
CMD ["serve", "matcher"]

FROM runtime AS agency
COPY --from=agency-packages /install /usr/local
CMD ["serve", "agency"]

FROM runtime AS console
COPY --from=console-packages /install /usr/local
CMD ["console", "--as", "/etc/fedid/agency", "--office", "/etc/fedid/console/office.toml"]
