"""The pytest process that `ab` runs in each checkout."""
