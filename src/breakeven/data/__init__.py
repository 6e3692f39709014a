"""Any input as typed blocks of rows, and the way from there into host or GPU memory."""
