"""Single elements that have more than one right value, or none."""
