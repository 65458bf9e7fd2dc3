"""Running a reference in float64, as it is or shaken, in each framework."""
