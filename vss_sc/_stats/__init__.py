"""Array mathematics. Nothing here knows about AnnData or files."""
