"""What every HTML page shares. A page is one file, with no script and no request to anywhere."""
