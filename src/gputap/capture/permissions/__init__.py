"""What the kernel lets this process do to others: capabilities, sysctls and perf events."""
