"""A fit for the window that ends at each row."""
