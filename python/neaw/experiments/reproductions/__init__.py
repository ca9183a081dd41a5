"""One module for each table or figure; `neaw.experiments.registry.Reproduction` says what it defines."""
