"""The refund graph, with its orders, limits and providers. It is a Django app; the graph is `graph.graph`."""
