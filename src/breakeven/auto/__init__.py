"""From a table of numbers, text and dates to any model: what the command line adds to a fit."""
