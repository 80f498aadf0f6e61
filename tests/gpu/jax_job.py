"""usage: jax_job.py [FOLDER]   Ten steps: under JAX's profiler, or else in the range `steps`."""

import sys

import jax
import jax.numpy as jnp

import gputap


def loss(weights, x):
    for weight in weights:
        x = jax.nn.gelu(x @ weight)
    return jnp.mean(x**2)


@jax.jit
def step(weights, x):
    gradients = jax.grad(loss)(weights, x)
    return [weight - 0.01 * gradient for weight, gradient in zip(weights, gradients, strict=True)]


x = jax.random.normal(jax.random.key(0), (4096, 2048))
weights = [jax.random.normal(jax.random.key(n), (2048, 2048)) / 45 for n in range(4)]
for _ in range(3):
    weights = jax.block_until_ready(step(weights, x))
with jax.profiler.trace(sys.argv[1]) if sys.argv[1:] else gputap.range("steps"):
    for number in range(10):
        with jax.profiler.StepTraceAnnotation("train", step_num=number):
            weights = jax.block_until_ready(step(weights, x))
