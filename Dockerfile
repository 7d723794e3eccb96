FROM python:3.11-slim

# Name PyTorch's index of CPU builds here to save several gigabytes of CUDA libraries.
ARG TORCH_INDEX
ENV PATH=/opt/nvhcf/venv/bin:$PATH PIP_NO_CACHE_DIR=1 NUMBA_CACHE_DIR=/tmp/compiled

COPY . /opt/nvhcf/source
RUN python -m venv /opt/nvhcf/venv \
    && cd /opt/nvhcf/source \
    && pip install ${TORCH_INDEX:+--index-url $TORCH_INDEX} --constraint constraints.txt torch \
    && pip install --constraint constraints.txt '.[postgres]'
RUN NUMBA_CACHE_DIR=/opt/nvhcf/compiled python /opt/nvhcf/source/deploy/compile_loops.py \
    && chmod -R a+rX /opt/nvhcf/compiled

USER 65534:65534
EXPOSE 8000
# Numba reads its compiled loops only from a folder that it could also write.
ENTRYPOINT ["sh", "-c", "cp -R /opt/nvhcf/compiled /tmp/ && exec nvhcf \"$@\"", "nvhcf"]
CMD ["--help"]
