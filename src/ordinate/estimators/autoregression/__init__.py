"""Chooses and fits one autoregression for many series, from backtests."""
