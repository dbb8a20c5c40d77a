"""What questions to a model need of its design: made-up rows, derivatives and inverses."""
