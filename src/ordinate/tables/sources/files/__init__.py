"""Which files a path, folder or glob names, and what their names say."""
