"""Neural network inference in numpy, and the input features of each network."""
