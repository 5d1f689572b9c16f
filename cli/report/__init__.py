"""What the views of every measurement share: the terminal, files, Markdown and HTML."""
