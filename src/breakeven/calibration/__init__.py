"""Calibration: compiling the usual kernels, and measuring this machine's speed for the planner.

`compilation` fills the disk cache of kernels. `measurement` then times the random calls that
`probes` draws, on data from `synthetic`, and saves a profile that corrects the planner's rates.
"""
