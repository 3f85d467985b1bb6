"""The circuits of Search, Identify and Verify. They compute only through an `Evaluator`."""
