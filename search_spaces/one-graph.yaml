# Overrides the common ranges when the vertices or edges of one graph are split, so that a batch is a set of roots.
# Trees grow quickly in a large graph. A run starts from the first choice or the lower bound of each range.
depth: {low: 2, high: 4}
k: [0, 1]
batch_size: [256, 128, 512]
