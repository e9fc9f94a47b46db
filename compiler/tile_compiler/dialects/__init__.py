"""What the names of TileLang's modules mean. `library.LIBRARY` hands them to the evaluator."""
