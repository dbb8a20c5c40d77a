"""The command. It turns flags into calls, and holds no mathematics."""
