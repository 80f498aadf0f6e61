"""Turns places in GPU code objects into kernels, instructions and source lines."""
