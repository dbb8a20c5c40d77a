"""The arithmetic: native kernels, and their portable twin."""
