"""Records of finished measurements: plain numbers in, plain numbers out."""
