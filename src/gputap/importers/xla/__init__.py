"""XLA's profiler, which JAX and TensorFlow use: XPlane, and the Chrome trace made from it."""
