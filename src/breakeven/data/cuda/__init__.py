"""The CUDA kernel that unpacks Arrow columns, and its launcher."""
