# One image for the chain, Kubo and every role.
FROM python:3.12-slim

ENV FEDTRAIL_HOME=/state FEDTRAIL_CACHE=/opt/programs PYTHONUNBUFFERED=1

# pip's torch brings gigabytes of CUDA, and uv knows where the other builds are.
ARG TORCH_BACKEND=cpu
COPY constraints.txt /tmp/fedtrail/
RUN pip install --no-cache-dir "uv>=0.8" \
    && uv pip install --system --no-cache --torch-backend "$TORCH_BACKEND" --constraint /tmp/fedtrail/constraints.txt torch \
    && pip uninstall --yes uv

COPY pyproject.toml README.md LICENSE /tmp/fedtrail/
COPY src /tmp/fedtrail/src
RUN pip install --no-cache-dir --constraint /tmp/fedtrail/constraints.txt /tmp/fedtrail \
    && rm -rf /tmp/fedtrail

# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --create-home --uid 1000 fedtrail \
    && install -d -o fedtrail -m 700 /state /exchange /opt/programs
USER fedtrail

# Installed now, so that a container downloads nothing.
RUN python -c "from fedtrail.devnet import programs; programs.kubo(); programs.node(); programs.ganache()"

WORKDIR /exchange
ENTRYPOINT ["fedtrail"]
CMD ["--help"]
