"""Users' tables: from a file to named columns, and from those to requests."""
