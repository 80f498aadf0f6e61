"""Recording: starts or reaches a program and collects its records into spools."""
