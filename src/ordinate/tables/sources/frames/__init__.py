"""What is already in the process: frames, queries, streams and cursors."""
