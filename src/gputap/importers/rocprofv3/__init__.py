"""What AMD's rocprofv3 writes besides rocpd: sets of CSV files, and JSON."""
