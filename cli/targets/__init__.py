"""What is measured: a URL, a function or an application, and how to start and stop it."""
