"""One file for each form of P(Y|X, θ). `registry` is the way in."""
