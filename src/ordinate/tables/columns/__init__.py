"""What type and spelling a column has."""
