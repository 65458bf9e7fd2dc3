"""Suite files: the sizes and dtypes that each kernel is run at."""
