"""From users' keywords to a `Task`: a problem together with its splits of contexts."""
