"""What GPU kernels run on: devices, compilation, streams and staged copies."""
