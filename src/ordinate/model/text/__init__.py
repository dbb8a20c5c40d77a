"""Results as blocks of text, and the two renderers that draw them: for a terminal, and as HTML."""
