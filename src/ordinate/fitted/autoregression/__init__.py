"""One autoregression for many series: how it reads their history, and how it continues them."""
