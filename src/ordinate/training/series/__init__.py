"""A target with a time column: reads its series, and fits their autoregression."""
