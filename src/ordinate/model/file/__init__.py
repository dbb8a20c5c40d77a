"""The model file. `writer` and `reader` handle the whole document, which `schema` describes.

Each part has a `stored_` and a `restored_` function, side by side, or is copied by `twins`.
"""
