"""Tasks, their graph, plans and applies. The engine knows no service."""
