"""Graph algorithms on a GraphSet: distances, substructure counts, subgraphs, vertex tuples and isomorphism."""
