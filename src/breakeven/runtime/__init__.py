"""Settings, threads, the GPU, kernel loading and staging. Only this layer imports CuPy."""
