"""GPUs that the kernels are compiled for without being present."""

# By compute capability: multiprocessors, and the most shared memory that a block may ask for (T4, A100, A10, H100).
GPUS = {75: (40, 64 * 1024), 80: (108, 163 * 1024), 86: (72, 99 * 1024), 90: (132, 227 * 1024)}
