"""The neural networks that both the CPU and the GPU benchmarks time."""
