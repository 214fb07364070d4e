"""Apache Submarine: both of its APIs become one model, from which every child is planned."""
