"""The zoo: a card for each model or published recipe, and the weights of the bundled models."""
