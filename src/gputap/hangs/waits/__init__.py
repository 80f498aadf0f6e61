"""Says what a thread waits for, from its system call and its stack."""
