"""Where rows come from: files, frames and streams, each read as raw frames."""
