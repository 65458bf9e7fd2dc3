"""What users declare: kernels, implementations and configurations."""
