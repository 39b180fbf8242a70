"""Which sensors lead to which along the edges of a graph, worked out once for the many questions of a large plant."""

import networkx as nx
import numpy as np
from scipy.sparse.csgraph import breadth_first_order


class Routes:
    def __init__(self, graph: nx.DiGraph) -> None:
        self.graph, self.position = graph, {name: place for place, name in enumerate(graph)}
        edges = nx.to_scipy_sparse_array(graph, weight=None, dtype=float)
        self.reaches = np.zeros(edges.shape, bool)
        for start, reached in enumerate(self.reaches):
            reached[breadth_first_order(edges, start, return_predecessors=False)] = True

    def leads(self, source: str, target: str) -> bool:
        """A sensor leads to itself."""
        return bool(self.reaches[self.position[source], self.position[target]])

    def common_cause(self, source: str, target: str) -> str | None:
        """The nearest sensor that leads to both, and to the target by a route that avoids the source."""
        if not self.graph.pred[source]:
            return None
        upstream = nx.bfs_edges(nx.restricted_view(self.graph, [source], []), target, reverse=True)
        return next((cause for _, cause in upstream if self.leads(cause, source)), None)
