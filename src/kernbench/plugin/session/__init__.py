"""kernbench's part in a pytest run: which tests there are, and what each has while it runs."""
