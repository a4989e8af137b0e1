"""The benchmark's models in PyTorch and JAX, and what times them."""
