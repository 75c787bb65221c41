# The ranges for the graph kernels and their support vector machine.
depth: {low: 1, high: 8}
c: {low: 1.0e-1, high: 1.0e+3, log: true}
normalise: [true, false]
