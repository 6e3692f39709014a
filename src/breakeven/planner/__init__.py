"""What a call will cost on each device, which one to use, and what it did cost."""
