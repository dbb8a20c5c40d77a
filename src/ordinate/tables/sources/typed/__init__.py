"""The file formats that have types of their own."""
