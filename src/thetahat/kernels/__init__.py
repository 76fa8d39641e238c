"""Expression graphs as vectorised, multi-threaded machine code. Knows no distributions."""
